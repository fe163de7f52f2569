#include "ethosu_sim/simulator.h"

#include <string.h>

#include "ethosu/decoder.h"
#include "ethosu_sim/filter_cache.h"
#include "ethosu_sim/operations.h"
#include "ethosu_sim/rows.h"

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
    Copies copies = {};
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
    const uint8_t* original_of(const Extent& extent) const {
        if (extent.region == kShram) return nullptr;
        return job.regions[extent.region].constant ? bytes_of(extent).data : copies.original_of(bytes_of(extent));
    }

    void forget_outputs(const ethosu::Footprint& footprint) {
        for (const ethosu::Access& access : footprint) {
            if (access.writes) copies.forget(bytes_of(access.extent));
        }
    }

    void transfer(const ethosu::Dma& dma, const ethosu::Footprint& footprint) {
        const Extent source{dma.from.region, dma.from.base, dma.from.base + dma.length};
        const uint8_t* original = dma.rows == 1 && dma.planes == 1 ? original_of(source) : nullptr;
        for (int32_t plane = 0; plane < dma.planes; ++plane) {
            for (int32_t row = 0; row < dma.rows; ++row) {
                const auto start = [&](const ethosu::Dma::Side& side) {
                    return bases[side.region] + (side.base + plane * side.plane_stride + row * side.row_stride);
                };
                memmove(start(dma.to), start(dma.from), dma.length);
            }
        }
        forget_outputs(footprint);
        if (original) copies.add({bases[dma.to.region] + dma.to.base, static_cast<size_t>(dma.length)}, original);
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
            const uint8_t* original = original_of(extent);
            if (original) bytes.data = original;
            is_constant &= original != nullptr;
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

    Outcome execute(const Operation& op) {
        const ethosu::Footprint footprint = footprint_of(op);
        if (Outcome outcome = check_bounds(footprint, op.offset); !outcome.ok()) return outcome;
        if (op.kind == ethosu::Kind::Dma) {
            transfer(op.dma, footprint);
            return {};
        }
        Band band(op, bases, work);
        const Outcome outcome = op.has_weights()
                                    ? apply_filter(op, band)
                                    : outcome_of(op.is_elementwise() ? combine(op, bases, band) : pool(op, band), op);
        forget_outputs(footprint);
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
    // The memory holds the shared RAM, one operation's band and filter, and then the kept filters.
    uint8_t* shram = memory_ + -reinterpret_cast<uintptr_t>(memory_) % kAlignment;
    uint8_t* kept = shram + needs_.least - kAlignment;
    const size_t shram_size = stream_.config.shram_size();
    memset(shram, 0, shram_size);

    Run run{stream_.config, job, shram + shram_size, {kept, size_ - needs_.least, kept_}};
    for (uint8_t i = 0; i < ethosu::kRegions; ++i) run.bases[i] = job.regions[i].data;
    run.bases[kShram] = shram;
    ethosu::Decoder decoder(stream_.config, stream_.commands, stream_.size);
    for (Operation op; decoder.next(op);) {
        if (Outcome outcome = run.execute(op); !outcome.ok()) return outcome;
    }
    return decoder.fault() ? Outcome{Malformed, decoder.fault(), decoder.offset()} : Outcome{};
}

}  // namespace weft::ethosu_sim
