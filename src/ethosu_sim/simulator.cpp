#include "ethosu_sim/simulator.h"

#include <string.h>

#include <new>

#include "ethosu/decoder.h"
#include "ethosu_sim/copies.h"
#include "ethosu_sim/filter_cache.h"
#include "ethosu_sim/operations.h"
#include "ethosu_sim/rows.h"
#include "ethosu_sim/step.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Extent;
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
    PendingCopies copies = {};
    uint32_t layers = 0;

    Bytes bytes_of(const Extent& extent) const {
        if (extent.size() == 0) return {};
        return {bases[extent.region] + extent.begin, static_cast<size_t>(extent.size())};
    }

    Outcome check_bounds(const ethosu::Footprint& footprint, uint32_t offset) const {
        for (const auto& [extent, writes, what] : footprint) {
            if (extent.region == kShram) continue;  // The decoder has seen to it.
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
        return extent.region != kShram && job.regions[extent.region].constant ? data : copies.source_of(data, size);
    }

    void settle(const Extent& extent) { copies.settle(bytes_of(extent).data, bytes_of(extent).size); }

    void transfer(const ethosu::Dma& dma, const ethosu::Footprint& footprint) {
        const auto start = [&](const ethosu::Dma::Side& side, int32_t plane, int32_t row) {
            return bases[side.region] + (side.base + plane * side.plane_stride + row * side.row_stride);
        };
        const uint8_t* constants = constants_of({dma.from.region, dma.from.base, dma.from.base + dma.length});
        if (constants && dma.rows == 1 && dma.planes == 1)
            return copies.add(start(dma.to, 0, 0), constants, dma.length);
        for (const ethosu::Access& access : footprint) settle(access.extent);
        for (int32_t plane = 0; plane < dma.planes; ++plane) {
            for (int32_t row = 0; row < dma.rows; ++row) {
                memmove(start(dma.to, plane, row), start(dma.from, plane, row), dma.length);
            }
        }
    }

    const LaneKernels* kernels() const {
        return job.kernels == Kernels::Plain      ? nullptr
               : job.kernels == Kernels::Portable ? &portable_kernels()
                                                  : &native_kernels();
    }

    Outcome apply_filter(const Operation& op, Band& band) {
        bool is_constant = true;
        const auto find = [&](const Extent& extent) {
            Bytes bytes = bytes_of(extent);
            if (bytes.size == 0) return bytes;
            if (const uint8_t* constants = constants_of(extent)) return Bytes{constants, bytes.size};
            settle(extent);
            is_constant = false;
            return bytes;
        };
        const EncodedFilter encoded{{find(op.weights[0]), find(op.weights[1])},
                                    {find(op.scales[0]), find(op.scales[1])}};
        const FilterShape shape(config, op);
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

    Outcome execute(const Step& step) {
        const auto& [op, footprint] = step;
        if (Outcome outcome = check_bounds(footprint, op.offset); !outcome.ok()) return outcome;
        if (op.kind == ethosu::Kind::Dma) {
            transfer(op.dma, footprint);
            return {};
        }
        for (uint32_t i = 0; i < footprint.count; ++i) {
            if (i < footprint.filter_begin || i >= footprint.filter_end) settle(footprint.accesses[i].extent);
        }
        Band band(op, bases, work);
        const Outcome outcome = op.has_weights()
                                    ? apply_filter(op, band)
                                    : outcome_of(op.is_elementwise() ? combine(op, bases, band) : pool(op, band), op);
        if (outcome.ok() && job.on_layer) job.on_layer(job.user, {layers++, &op, bases[op.ofm.region]});
        return outcome;
    }
};

}  // namespace

size_t Layer::size() const {
    const ethosu::FeatureMap& map = operation->ofm;
    return size_t{map.element_size} * map.height * map.width * map.depth;
}

void Layer::copy_to(uint8_t* destination) const {
    const ethosu::FeatureMap& map = operation->ofm;
    for (int32_t y = 0; y < map.height; ++y) copy_row(map, region, y, destination + y * (size() / map.height));
}

Outcome Simulator::run(const Job& job) {
    if (size_ < needs_.least || needs_.least == 0)
        return {TooLittleMemory, "the simulator has too little working memory"};
    // The memory holds the shared RAM, one operation's band and filter, and then what is kept: steps and filters.
    uint8_t* shram = memory_ + -reinterpret_cast<uintptr_t>(memory_) % kAlignment;
    uint8_t* kept = shram + needs_.least - kAlignment;
    const size_t shram_size = stream_.config.shram_size(), room = size_ - needs_.least;
    const bool keeps_steps = size_ >= needs_.fastest && static_cast<uint64_t>(Step::size(needs_.operations)) <= room;
    const auto steps_size = static_cast<size_t>(keeps_steps ? Step::size(needs_.operations) : 0);
    auto* steps = reinterpret_cast<Step*>(kept);

    ethosu::Decoder decoder(stream_.config, stream_.commands, stream_.size);
    Operation op;
    if (!has_run_) {
        memset(shram, 0, shram_size);
        for (uint32_t i = 0; keeps_steps && i < needs_.operations && decoder.next(op); ++i) new (steps + i) Step(op);
        has_run_ = true;
    }

    Run run{stream_.config, job, shram + shram_size, {kept + steps_size, room - steps_size, kept_}};
    for (uint8_t i = 0; i < ethosu::kRegions; ++i) run.bases[i] = job.regions[i].data;
    run.bases[kShram] = shram;
    for (uint32_t i = 0; i < needs_.operations; ++i) {
        if (!keeps_steps) decoder.next(op);
        const Outcome outcome = keeps_steps ? run.execute(steps[i]) : run.execute(Step(op));
        if (!outcome.ok()) return outcome;
    }
    return {};
}

}  // namespace weft::ethosu_sim
