#include "ethosu_sim/simulator.h"

#include <string.h>

#include <utility>

#include "ethosu_sim/copies.h"
#include "ethosu_sim/filter_cache.h"
#include "ethosu_sim/operations.h"
#include "ethosu_sim/rows.h"
#include "ethosu_sim/steps.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Extent;
using ethosu::Kind;
using ethosu::kShram;
using ethosu::Operation;
using enum Outcome::Status;

/// One pass through a stream. Operations run in order, each to its end, so waits have nothing to do.
struct Run {
    ethosu::Config config;
    const Job& job;
    uint8_t* work;
    FilterCache cache;
    Bases bases = {};
    int64_t* sums = nullptr;
    int64_t kept_sums = 0;  ///< How many the last operation with sums has left there.
    /// What a conditional jump tests: the low bit of the last output, where that was one element.
    enum class Flag : uint8_t { False, True, Unknown } flag = Flag::Unknown;
    PendingCopies copies = {};
    uint32_t layers = 0;

    Bytes bytes_of(const Extent& extent) const {
        if (extent.size() == 0) return {};
        return {bases[extent.region] + extent.begin, static_cast<size_t>(extent.size())};
    }

    Outcome check_bounds(const ethosu::Footprint& footprint, uint32_t offset) const {
        for (const auto& [extent, writes, what] : footprint) {
            if (extent.region >= kShram) continue;  // The decoder and `check` have seen to it.
            const Region& region = job.regions[extent.region];
            if (extent.begin < 0 || static_cast<uint64_t>(extent.end) > region.size)
                return {OutOfBounds, what, offset, extent};
            if (writes && region.constant) return {ReadOnly, what, offset, extent};
        }
        return {};
    }

    /// The same bytes in a constant region, or null.
    const uint8_t* constants_of(const Extent& extent) const {
        const auto [data, size] = bytes_of(extent);
        return extent.region < kShram && job.regions[extent.region].constant ? data : copies.source_of(data, size);
    }

    void settle(const Extent& extent) { copies.settle(bytes_of(extent).data, bytes_of(extent).size); }

    Outcome transfer(const Operation& op, const ethosu::Footprint& footprint) {
        const ethosu::Dma& dma = op.dma;
        const auto start = [&](const ethosu::Dma::Side& side, int32_t plane, int64_t row) {
            return bases[side.region] + (side.base + plane * side.plane_stride + row * side.row_stride);
        };
        const bool is_indexed = dma.from.is_indexed || dma.to.is_indexed;
        if (!is_indexed && dma.rows == 1 && dma.planes == 1) {
            if (const uint8_t* constants = constants_of({dma.from.region, dma.from.base, dma.from.base + dma.length})) {
                copies.add(start(dma.to, 0, 0), constants, dma.length);
                return {};
            }
        }
        for (const ethosu::Access& access : footprint) settle(access.extent);
        for (int32_t plane = 0; plane < dma.planes; ++plane) {
            for (int32_t row = 0; row < dma.rows; ++row) {
                int32_t index = 0;
                if (is_indexed) memcpy(&index, start(dma.indices, plane, row), sizeof index);
                if (index < 0 || index > dma.last_index) return {Stuck, "an index is out of range", op.offset};
                memmove(start(dma.to, plane, dma.to.is_indexed ? index : row),
                        start(dma.from, plane, dma.from.is_indexed ? index : row), dma.length);
            }
        }
        return {};
    }

    const LaneKernels* kernels() const {
        return job.kernels == Kernels::Plain      ? nullptr
               : job.kernels == Kernels::Portable ? &portable_kernels()
                                                  : &native_kernels();
    }

    Outcome apply_filter(const Operation& op, Band& band) {
        const FilterShape shape(config, op);
        if (op.has_weights_in_ifm2) {
            const Filter filter(shape, work + BandLayout(op).size);
            filter.take(op, bases[op.ifm2.region]);
            return outcome_of(convolve(op, filter, kernels(), band), op);
        }
        bool is_constant = true;
        const auto find = [&](const Extent& extent) {
            Bytes bytes = bytes_of(extent);
            if (bytes.size == 0) return bytes;
            if (const uint8_t* constants = constants_of(extent)) return Bytes{constants, bytes.size};
            settle(extent);
            is_constant = false;
            return bytes;
        };
        EncodedFilter encoded;
        std::ranges::transform(op.weights, encoded.weights, find);
        std::ranges::transform(op.scales, encoded.scales, find);
        uint8_t* memory = is_constant ? cache.find(shape, encoded) : nullptr;
        if (!memory) {
            uint8_t* room = is_constant ? cache.room_for(shape) : nullptr;
            memory = room ? room : work + BandLayout(op).size;
            if (const char* fault = Filter(shape, memory).decode(encoded)) return {Malformed, fault, op.offset};
            if (room) cache.keep(shape, encoded);
        }
        return outcome_of(convolve(op, {shape, memory}, kernels(), band), op);
    }

    static Outcome outcome_of(const char* unsupported, const Operation& op) {
        return unsupported ? Outcome{Unsupported, unsupported, op.offset} : Outcome{};
    }

    Outcome compute(const Operation& op) {
        if (op.initial_sums == ethosu::InitialSums::Kept && kept_sums != op.ofm.elements()) {
            return {Unsupported, "sums that no operation of the same size has left", op.offset};
        }
        Band band(op, bases, work, sums);
        if (op.is_elementwise()) return outcome_of(combine(op, bases, band), op);
        kept_sums = op.has_output ? 0 : op.ofm.elements();
        if (op.is_resize()) return outcome_of(resize(op, bases, band), op);
        return op.has_weights() ? apply_filter(op, band) : outcome_of(pool(op, bases, band), op);
    }

    /// Jumps are left to the caller.
    Outcome execute(const Step& step) {
        const auto& [op, footprint] = step;
        if (Outcome outcome = check_bounds(footprint, op.offset); !outcome.ok()) return outcome;
        if (op.kind == Kind::Dma) return transfer(op, footprint);
        if (op.kind == Kind::JumpIf && flag == Flag::Unknown) {
            return {Unsupported, "a branch on an output that is not one element", op.offset};
        }
        if (!op.is_layer()) return {};
        for (uint32_t i = 0; i < footprint.count; ++i) {
            if (i < footprint.filter_begin || i >= footprint.filter_end) settle(footprint.accesses[i].extent);
        }
        if (const Outcome outcome = compute(op); !outcome.ok() || !op.has_output) return outcome;
        const uint8_t* region = bases[op.ofm.region];
        flag = op.ofm.elements() == 1 ? static_cast<Flag>(region[op.ofm.bases[0]] & 1) : Flag::Unknown;
        if (job.on_layer) job.on_layer(job.user, {layers++, &op, region});
        return {};
    }

    Outcome follow(Steps& steps) {
        uint32_t turns = 0;
        while (const Step* step = steps.next()) {
            const Operation& op = step->operation;
            if (op.kind == Kind::Stop) break;
            if (const Outcome outcome = execute(*step); !outcome.ok()) return outcome;
            if (op.kind != Kind::Jump && (op.kind != Kind::JumpIf || flag == Flag::False)) continue;
            if (op.target <= op.offset && ++turns > job.most_turns) return {Stuck, "a loop does not end", op.offset};
            steps.jump_to(op.target);
        }
        return {};
    }
};

}  // namespace

size_t Layer::size() const {
    const ethosu::FeatureMap& map = operation->ofm;
    return size_t{map.element_size} * map.height * map.width * map.depth;
}

void Layer::copy_to(uint8_t* destination) const {
    const ethosu::FeatureMap map = operation->stored();
    for (int32_t y = 0; y < map.height; ++y) copy_row(map, region, y, destination + y * (size() / map.height));
}

Outcome Simulator::run(const Job& job) {
    if (size_ < needs_.least || needs_.least == 0)
        return {TooLittleMemory, "the simulator has too little working memory"};
    // The memory holds the NPU's own, one operation's band and filter, and then what is kept: steps and filters.
    uint8_t* shram = memory_ + -reinterpret_cast<uintptr_t>(memory_) % kAlignment;
    uint8_t* kept = shram + needs_.least - kAlignment;
    const size_t room = size_ - needs_.least;
    const bool keeps_steps = size_ >= needs_.fastest && static_cast<uint64_t>(Steps::size(needs_.operations)) <= room;
    const auto steps_size = static_cast<size_t>(keeps_steps ? Steps::size(needs_.operations) : 0);

    Run run{stream_.config, job, shram, {kept + steps_size, room - steps_size, kept_}};
    const auto take = [&](size_t bytes) { return std::exchange(run.work, run.work + bytes); };
    for (uint8_t i = 0; i < ethosu::kRegions; ++i) run.bases[i] = job.regions[i].data;
    run.bases[kShram] = take(stream_.config.shram_size());
    for (uint8_t i = 0; i < ethosu::kChains; ++i) run.bases[ethosu::kFirstChain + i] = take(needs_.chain_bytes[i]);
    run.sums = reinterpret_cast<int64_t*>(take(needs_.sum_bytes));

    Steps steps(stream_, needs_.operations, keeps_steps ? kept : nullptr);
    if (!has_run_) {
        memset(shram, 0, run.work - shram);
        steps.fill();
        has_run_ = true;
    }
    return run.follow(steps);
}

}  // namespace weft::ethosu_sim
