// What the simulator refuses from the stream alone: whatever no public source settles to the last bit.
#include "ethosu/decoder.h"
#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/band.h"
#include "ethosu_sim/filter_cache.h"
#include "ethosu_sim/simulator.h"
#include "ethosu_sim/step.h"

namespace weft::ethosu_sim {
namespace {

using ethosu::Kind;
using ethosu::Operation;
using enum Outcome::Status;

/// Of working memory for one operation, and of what is kept. Indices within an operation therefore fit in 32 bits.
constexpr int64_t kMostBytes = int64_t{1} << 30;

bool is_one(ethosu::Scale scale) { return scale.factor == uint64_t{1} << scale.shift; }

const char* unsupported(ethosu::Config config) {
    for (const ethosu::NamedConfig& known : ethosu::kU55AndU65) {
        if (known.config.word == config.word) return nullptr;
    }
    return config.product() == ethosu::Product::U85 ? "Ethos-U85" : "an unknown Ethos-U configuration";
}

const char* unsupported_dma(const ethosu::Dma& dma) {
    // Vela and Linux's driver disagree on whether the step between planes counts the gaps between rows.
    const bool has_gaps = dma.from.row_stride != dma.length || dma.to.row_stride != dma.length;
    return dma.planes > 1 && has_gaps ? "a 3D DMA with gaps between its rows" : nullptr;
}

const char* unsupported_output(const Operation& op) {
    const ethosu::Activation& activation = op.activation;
    if (activation.function == ethosu::Function::Tanh) return "the hardware's built-in tanh";
    if (activation.function == ethosu::Function::Sigmoid) return "the hardware's built-in sigmoid";
    if (op.rounding == ethosu::Rounding::Truncate) return "rounding by truncation";
    if (op.ofm.element_size == 4 && !op.ofm.is_signed) return "an unsigned 32-bit output";
    if (activation.function != ethosu::Function::Table) {
        return activation.clip_size > op.ofm.element_size ? "a clipping range wider than the output" : nullptr;
    }
    const bool is_direct = activation.clip_size == 1 && op.ofm.element_size != 2;
    const bool interpolates = activation.clip_size == 2 && activation.clip_signed && op.ofm.element_size == 2;
    return is_direct || interpolates ? nullptr : "a table between these types";
}

const char* unsupported_input(const ethosu::FeatureMap& map) {
    if (map.element_size < 4) return nullptr;
    if (!map.is_signed) return "an unsigned 32-bit input";
    return map.zero_point != 0 ? "a 32-bit input with a zero point" : nullptr;
}

const char* unsupported_convolution(const Operation& op) {
    if (op.ifm.element_size == 4) return "a convolution of 32-bit values";
    if (op.small_sub_kernels) return "4x4 kernel decomposition";
    if (op.has_global_scale) return "a convolution with a global scale";
    return op.block_depth < op.cores ? "a block too shallow for two cores" : nullptr;
}

const char* unsupported_pool(const Operation& op) {
    if (op.y.dilation > 1 || op.x.dilation > 1) return "a dilated pool";
    for (const ethosu::Window& window : {op.y, op.x}) {
        if (std::max(window.pad_before, window.pad_after) >= window.size) return "a pool over padding alone";
    }
    if (op.kind == Kind::ChannelSum && op.ofm.depth > 1) return "a sum of channels with several results";
    if (op.kind == Kind::MaxPool || (op.kind == Kind::AveragePool && op.is_padded())) {
        return op.has_global_scale && !is_one(op.global_scale) ? "a scaled max pool or padded average pool" : nullptr;
    }
    return op.has_global_scale ? nullptr : "a pool with a scale for each channel";
}

const char* unsupported_elementwise(const Operation& op) {
    if (op.upscale != ethosu::Upscale::None) return "an upscaled elementwise operation";
    if (op.kind == Kind::LeadingZeros && op.ifm.element_size < 4) return "leading zeros of 8- or 16-bit values";
    if (op.kind == Kind::Add || op.kind == Kind::Subtract) {
        const bool has_shift = op.operand_scaling != ethosu::OperandScaling::Both;
        if (has_shift && op.operand_rounding == ethosu::Rounding::Truncate) return "rounding by truncation";
        if (op.ifm.element_size == 4 && (has_shift || op.first_scale.factor != 1 || op.second_scale.factor != 1)) {
            return "a sum of scaled 32-bit operands";
        }
    }
    return op.is_binary() ? unsupported_input(op.ifm2) : nullptr;
}

const char* unsupported(const Operation& op) {
    if (op.kind == Kind::Dma) return unsupported_dma(op.dma);
    if (const char* what = unsupported_output(op)) return what;
    if (const char* what = unsupported_input(op.ifm)) return what;
    if (op.is_elementwise()) return unsupported_elementwise(op);
    if (op.accumulator == ethosu::Accumulator::Float16) return "the 16-bit floating-point accumulator";
    return op.has_weights() ? unsupported_convolution(op) : unsupported_pool(op);
}

}  // namespace

Outcome check(const Stream& stream, Needs& needs) {
    if (const char* what = unsupported(stream.config)) return {Unsupported, what};
    int64_t work = 0, filters = 0;
    uint32_t operations = 0;
    ethosu::Decoder decoder(stream.config, stream.commands, stream.size);
    for (Operation op; decoder.next(op); ++operations) {
        if (const char* what = unsupported(op)) return {Unsupported, what, op.offset};
        if (op.kind == Kind::Dma) continue;
        int64_t size = BandLayout(op).size;
        if (op.has_weights() && size <= kMostBytes) {  // The band holds a window, so the filter's size cannot overflow.
            const int64_t filter = FilterCache::entry_size({stream.config, op});
            size += filter;
            filters = std::min(filters + filter, kMostBytes);
        }
        if (size > kMostBytes) return {Unsupported, "an operation that needs over 1 GiB of working memory", op.offset};
        work = std::max(work, size);
    }
    if (decoder.fault()) return {Malformed, decoder.fault(), decoder.offset()};
    needs.least = static_cast<size_t>(kAlignment + stream.config.shram_size() + work);
    needs.fastest = needs.least + static_cast<size_t>(std::min(Step::size(operations) + filters, kMostBytes));
    needs.operations = operations;
    return {};
}

}  // namespace weft::ethosu_sim
