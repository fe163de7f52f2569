// What one U55 or U65 operation does, read off the registers, and the memory that it touches. Freestanding.
#pragma once

#include <stdint.h>

namespace weft::ethosu {

/// Streams address memory as offsets into eight regions. The NPU's shared RAM is numbered after them.
constexpr uint8_t kRegions = 8;
constexpr uint8_t kShram = kRegions;

/// The bytes of one channel's bias and scale.
constexpr int64_t kScaleRecord = 10;

/// The bytes from `begin` up to `end` of a region. `begin` is negative where a stream reaches before the region.
struct Extent {
    uint8_t region = 0;
    int64_t begin = 0;
    int64_t end = 0;

    constexpr int64_t size() const { return end - begin; }
};

/// A height x width x depth tensor, in up to four tiles.
struct FeatureMap {
    uint8_t region = 0;
    uint8_t element_size = 1;
    bool is_signed = false;
    bool bricked = false;  ///< NHCWB16: channels lie in bricks of 16, `stride_c` apart. Otherwise they are dense.
    int32_t zero_point = 0;
    int32_t height = 0, width = 0, depth = 0;
    int32_t left_width = 0, left_height = 0, right_height = 0;  ///< Of the upper tiles.
    int64_t bases[4] = {};
    int64_t stride_y = 0, stride_x = 0, stride_c = 0;

    constexpr int64_t pixel_offset(int32_t y, int32_t x) const {
        const bool right = x >= left_width;
        const int32_t upper_height = right ? right_height : left_height;
        const bool lower = y >= upper_height;
        return bases[right + 2 * lower] + (lower ? y - upper_height : y) * stride_y +
               (right ? x - left_width : x) * stride_x;
    }
    constexpr int64_t channel_offset(int32_t c) const {
        return bricked ? c / 16 * stride_c + c % 16 * element_size : int64_t{c} * element_size;
    }
};

enum class Kind : uint8_t {
    Convolution,
    Depthwise,
    MaxPool,
    AveragePool,
    ChannelSum,
    Multiply,
    Add,
    Subtract,
    Minimum,
    Maximum,
    LeakyRelu,
    Absolute,
    LeadingZeros,
    ShiftRight,
    ShiftLeft,
    Dma,
};

constexpr const char* name_of(Kind kind) {
    constexpr const char* kNames[] = {"conv", "depthwise", "max_pool", "average_pool", "channel_sum", "mul",
                                      "add",  "sub",       "min",      "max",          "leaky_relu",  "abs",
                                      "clz",  "shr",       "shl",      "dma"};
    return kNames[static_cast<uint8_t>(kind)];
}

enum class Rounding : uint8_t { Double, Truncate, Natural };
enum class Upscale : uint8_t { None, Nearest, Zeros };
enum class Accumulator : uint8_t { Int32, Int40, Float16 };
enum class Function : uint8_t { None, Tanh, Sigmoid, Table };
/// Which operands of an addition are scaled: both by 16-bit factors, or one by a factor and a shift.
enum class OperandScaling : uint8_t { Both, First, Second };

struct Scale {
    uint32_t factor = 1;
    uint8_t shift = 0;
};

/// How a kernel moves along one axis of the upscaled input.
struct Window {
    int32_t size = 1;  ///< With the gaps of dilation.
    int32_t stride = 1;
    int32_t dilation = 1;
    int32_t pad_before = 0;
    int32_t pad_after = 0;

    constexpr int32_t taps() const { return (size - 1) / dilation + 1; }
    /// The positions under `outputs` windows, padding included.
    constexpr int32_t span(int32_t outputs) const { return (outputs - 1) * stride + size; }
    /// Those of them that are not padding.
    constexpr int32_t covered(int32_t outputs) const { return span(outputs) - pad_before - pad_after; }
};

struct Activation {
    Function function = Function::None;
    bool clamps = true;  ///< False for plain 32-bit results.
    int32_t min = 0, max = 0;
    uint8_t clip_size = 1;  ///< The bytes of a clamped value, which is what indexes a table.
    bool clip_signed = false;
    Extent table;
};

/// Planes of rows of `length` bytes.
struct Dma {
    struct Side {
        uint8_t region = 0;
        int64_t base = 0, row_stride = 0, plane_stride = 0;
    };

    Side from, to;
    int64_t length = 0;
    int32_t rows = 1, planes = 1;
};

struct Operation {
    uint32_t offset = 0;  ///< Of the command that starts it.
    Kind kind = Kind::Dma;
    Dma dma;  ///< A DMA has nothing else.

    FeatureMap ifm, ofm;
    Upscale upscale = Upscale::None;
    Window y, x;
    Accumulator accumulator = Accumulator::Int32;
    Rounding rounding = Rounding::Double;
    bool has_global_scale = false;
    Scale global_scale;
    Activation activation;

    /// For each core. Channel `c` belongs to core `c % cores`.
    Extent weights[2], scales[2];
    uint8_t cores = 1;
    int32_t block_depth = 0;
    bool part_kernel_first = false;
    bool small_sub_kernels = false;  ///< Kernels are split into parts of 4x4 instead of 8x8.

    /// A broadcast axis of `ifm2` has size 1. With a scalar, only its type and zero point count.
    FeatureMap ifm2;
    bool has_scalar = false;
    int32_t scalar = 0;
    bool swaps_operands = false;
    OperandScaling operand_scaling = OperandScaling::Both;
    Rounding operand_rounding = Rounding::Double;
    Scale first_scale, second_scale;

    constexpr bool has_weights() const { return kind <= Kind::Depthwise; }
    constexpr bool is_padded() const { return y.pad_before + y.pad_after + x.pad_before + x.pad_after > 0; }
    constexpr bool is_elementwise() const { return kind >= Kind::Multiply && kind <= Kind::ShiftLeft; }
    constexpr bool is_binary() const {
        return is_elementwise() && (kind < Kind::LeakyRelu || kind > Kind::LeadingZeros);
    }
};

struct Access {
    Extent extent;
    bool writes = false;
    const char* what = "";  ///< Such as "the input" or "the weights".
};

/// Holds every byte that an operation touches. Each extent is tight: its first and last bytes are touched.
struct Footprint {
    Footprint() {}  // Clearing every slot would take longer than filling the few that are used.

    union {
        Access accesses[17];  // Three maps of four tiles, two cores' weights and scales, and a table.
    };
    uint32_t count = 0;
    uint32_t filter_begin = 0, filter_end = 0;  ///< Which of the accesses are to weights and scales.

    const Access* begin() const { return accesses; }
    const Access* end() const { return accesses + count; }
};

Footprint footprint_of(const Operation& operation);

}  // namespace weft::ethosu
