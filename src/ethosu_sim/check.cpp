// What the simulator refuses from the stream alone: whatever no public source settles to the last bit.
#include <numeric>

#include "ethosu/decoder.h"
#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/band.h"
#include "ethosu_sim/filter_cache.h"
#include "ethosu_sim/operations.h"
#include "ethosu_sim/simulator.h"
#include "ethosu_sim/steps.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Kind;
using ethosu::Operation;
using enum Outcome::Status;

/// Of working memory for one operation, and of what is kept. Indices within an operation therefore fit in 32 bits.
constexpr int64_t kMostBytes = int64_t{1} << 30;

const char* unsupported_function(const Operation& op) {
    const ethosu::Activation& activation = op.activation;
    if (activation.function == ethosu::Function::None) {
        return activation.clip_size > op.ofm.element_size ? "a clipping range wider than the output" : nullptr;
    }
    if (activation.entry_size != op.ofm.element_size) return "a table of another type than the output";
    if (activation.function != ethosu::Function::Table) {
        return op.ofm.element_size == 2 && op.ofm.is_signed ? nullptr : "a built-in tanh or sigmoid that is not int16";
    }
    if (op.product == ethosu::Product::U85) return nullptr;  // It names both types.
    const bool is_direct = activation.clip_size == 1 && op.ofm.element_size != 2;
    const bool interpolates = activation.clip_size == 2 && activation.clip_signed && op.ofm.element_size == 2;
    return is_direct || interpolates ? nullptr : "a table between these types";
}

const char* unsupported_output(const Operation& op) {
    if (op.rounding == ethosu::Rounding::Truncate) return "rounding by truncation";
    if (op.ofm.element_size >= 4 && !op.ofm.is_signed) return "an unsigned 32-bit output";
    if (keeps_sums(op) && op.is_elementwise()) return "an elementwise operation with no output, or one of 64 bits";
    if (op.ofm.element_size == 8 && (op.activation.clamps || op.ofm.zero_point != 0)) {
        return "a 64-bit output with a clamp or a zero point";
    }
    if (op.is_rearranged() && op.ofm.region >= ethosu::kFirstChain && op.has_output)
        return "a rearranged chained output";
    return unsupported_function(op);
}

const char* unsupported_input(const ethosu::FeatureMap& map) {
    if (map.element_size < 4) return nullptr;
    if (map.element_size == 8) return "a 64-bit input";
    if (!map.is_signed) return "an unsigned 32-bit input";
    return map.zero_point != 0 ? "a 32-bit input with a zero point" : nullptr;
}

const char* unsupported_product(const Operation& op) {
    const ethosu::FeatureMap& weights = op.ifm2;
    if (op.y.size * op.x.size != 1 || weights.height != 1) return "a kernel of several taps in the second input";
    if (!op.has_global_scale || op.initial_sums == ethosu::InitialSums::SecondInput)
        return "a matrix product with a bias";
    const bool fits = weights.element_size == 1
                          ? weights.zero_point == static_cast<int16_t>(weights.zero_point << 1) >> 1
                          : weights.element_size == 2 && weights.is_signed && weights.zero_point == 0;
    return fits ? nullptr : "weights of more than 16 bits";
}

const char* unsupported_convolution(const Operation& op) {
    if (op.ifm.element_size == 4) return "a convolution of 32-bit values";
    if (op.global_scale.first_shift != 31) return "a convolution with an early first rounding";
    if (op.has_weights_in_ifm2) return unsupported_product(op);
    if (op.small_sub_kernels) return "4x4 kernel decomposition";
    if (op.has_global_scale) return "a convolution with a global scale";
    if (op.kind == Kind::Depthwise && (op.has_fast_weights || op.has_sparse_weights))
        return "fast or sparse depthwise weights";
    if (op.product != ethosu::Product::U85)
        return op.block_depth < op.cores ? "a block too shallow for two cores" : nullptr;
    const bool is_whole = op.block_depth % op.micro_block_depth == 0 || op.block_depth >= op.ofm.depth;
    return op.micro_block_depth >= 8 && is_whole ? nullptr : "a block that is not whole micro-blocks";
}

const char* unsupported_pool(const Operation& op) {
    const bool is_whole = op.initial_sums == ethosu::InitialSums::None && op.has_output;
    if (op.y.dilation > 1 || op.x.dilation > 1) return "a dilated pool";
    for (const ethosu::Window& window : {op.y, op.x}) {
        if (is_whole && std::max(window.pad_before, window.pad_after) >= window.size)
            return "a pool over padding alone";
    }
    if (op.kind == Kind::ChannelSum && op.ofm.depth > 1) return "a sum of channels with several results";
    if (op.divides && !is_whole) return "an average in several parts";
    if (op.kind == Kind::ArgMaxX || op.kind == Kind::ArgMaxY) {
        const bool is_plain = is_whole && !op.is_padded() && op.has_global_scale && op.global_scale.factor == 1 &&
                              op.global_scale.shift == 16 && op.rounding == ethosu::Rounding::Down;
        return is_plain ? nullptr : "an arg-max that gives more than its index";
    }
    if (op.product == ethosu::Product::U85) return nullptr;
    if (op.kind == Kind::MaxPool || op.divides) {
        return op.has_global_scale && !op.global_scale.is_one() ? "a scaled max pool or padded average pool" : nullptr;
    }
    return op.has_global_scale ? nullptr : "a pool with a scale for each channel";
}

const char* unsupported_elementwise(const Operation& op) {
    if (op.kind == Kind::LeadingZeros && op.ifm.element_size < 4) return "leading zeros of 8- or 16-bit values";
    if (op.first.rounding == ethosu::Rounding::Truncate || op.second.rounding == ethosu::Rounding::Truncate) {
        return "rounding by truncation";
    }
    if (!op.first.scale.is_one() || !op.second.scale.is_one()) {
        if (op.is_binary() && std::max(op.ifm.element_size, op.ifm2.element_size) == 4) return "scaled 32-bit operands";
        if (op.kind == Kind::Multiply || op.kind == Kind::Divide) return "a product or a quotient of scaled operands";
    }
    return op.is_binary() ? unsupported_input(op.ifm2) : nullptr;
}

const char* unsupported_resize(const Operation& op) {
    const ethosu::Scale scale = op.global_scale;
    if (op.kind == Kind::Replicate) return "resizing by replication";
    if (op.kind == Kind::Bilinear && op.ifm.element_size == 4) return "bilinear resizing of 32-bit values";
    const bool is_shift = scale.factor == 1 && scale.shift >= kResizeFraction && scale.first_shift == 31;
    return is_shift && op.has_output ? nullptr : "a resize that is not scaled by a shift";
}

const char* unsupported(const Operation& op) {
    if (!op.is_layer()) return op.dma.has_unsettled_planes ? "a 3D DMA with gaps between its rows" : nullptr;
    if (const char* what = unsupported_output(op)) return what;
    if (const char* what = unsupported_input(op.ifm)) return what;
    if (op.is_elementwise() || op.is_resize()) {
        if (op.upscale != ethosu::Upscale::None) return "an upscaled elementwise operation or resize";
        if (!op.has_global_scale) return "an elementwise operation or a resize with a scale for each channel";
    }
    if (op.is_elementwise()) return unsupported_elementwise(op);
    if (op.ifm.region == ethosu::kNowhere || (op.ifm2.width != 0 && op.ifm2.region == ethosu::kNowhere)) {
        return "a convolution, a pool or a resize without its input";
    }
    if (op.is_resize()) return unsupported_resize(op);
    if (op.accumulator == ethosu::Accumulator::Float16) return "the 16-bit floating-point accumulator";
    return op.has_weights() ? unsupported_convolution(op) : unsupported_pool(op);
}

/// The working memory of a stream, in bytes. No part is counted beyond `kMostBytes + 1`.
struct Sizes {
    int64_t work = 0, filters = 0, sums = 0;
    int64_t chains[ethosu::kChains] = {}, last_chained[ethosu::kChains] = {};

    static void grow(int64_t& size, int64_t wanted) {
        size = std::max(size, std::min(round_up(wanted, kAlignment), kMostBytes + 1));
    }

    /// False if the operation reads a chain that does not hold what it reads.
    bool take_chains(const Operation& op) {
        for (const auto& [extent, writes, what] : footprint_of(op)) {
            if (extent.region < ethosu::kFirstChain) continue;
            const int chain = extent.region - ethosu::kFirstChain;
            if (writes) last_chained[chain] = extent.end;
            if (last_chained[chain] != extent.end) return false;
            grow(chains[chain], extent.end);
        }
        return true;
    }

    void take(ethosu::Config config, const Operation& op) {
        int64_t size = BandLayout(op).size;
        if (op.has_weights() && size <= kMostBytes) {  // The band holds a window, so the filter's size cannot overflow.
            const int64_t filter = FilterCache::entry_size({config, op});
            size += filter;
            if (!op.has_weights_in_ifm2) filters = std::min(filters + filter, kMostBytes);
        }
        grow(work, size);
        if (keeps_sums(op)) grow(sums, op.ofm.elements() * int64_t{sizeof(int64_t)});
    }

    int64_t least() const { return std::accumulate(chains, chains + ethosu::kChains, work + sums); }
};

}  // namespace

Outcome check(const Stream& stream, Needs& needs) {
    if (!is_known(stream.config)) return {Unsupported, "an unknown Ethos-U configuration"};
    Sizes sizes;
    Needs found;
    ethosu::Decoder decoder(stream.config, stream.commands, stream.size);
    for (Operation op; decoder.next(op); ++found.operations) {
        if (const char* what = unsupported(op)) return {Unsupported, what, op.offset};
        if (!op.is_layer()) continue;
        if (!sizes.take_chains(op)) return {Unsupported, "a chain whose operations differ in size", op.offset};
        sizes.take(stream.config, op);
        if (sizes.least() > kMostBytes)
            return {Unsupported, "an operation that needs over 1 GiB of working memory", op.offset};
        if (op.activation.function == ethosu::Function::Tanh || op.activation.function == ethosu::Function::Sigmoid) {
            found.approximated = "the NPU's built-in int16 tanh or sigmoid";
        }
    }
    if (decoder.fault()) return {Malformed, decoder.fault(), decoder.offset()};
    found.least = static_cast<size_t>(kAlignment + stream.config.shram_size() + sizes.least());
    found.fastest =
        found.least + static_cast<size_t>(std::min(Steps::size(found.operations) + sizes.filters, kMostBytes));
    std::ranges::copy(sizes.chains, found.chain_bytes);
    found.sum_bytes = static_cast<size_t>(sizes.sums);
    needs = found;
    return {};
}

}  // namespace weft::ethosu_sim
