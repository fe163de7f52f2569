// What one operation does, read off the registers, and the memory that it touches. Freestanding.
#pragma once

#include <stdint.h>

#include "ethosu/config.h"

namespace weft::ethosu {

/// Streams address memory as offsets into eight regions. The NPU's shared RAM is numbered after them, and then the
/// buffers through which U85 chains one operation to the next.
constexpr uint8_t kRegions = 8;
constexpr uint8_t kShram = kRegions;
constexpr uint8_t kFirstChain = kShram + 1, kChains = 8;
/// The region of a scalar, and of an input or output that the operation lacks.
constexpr uint8_t kNowhere = kFirstChain + kChains;

constexpr int32_t kMostCores = 4;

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
    uint8_t region = kNowhere;
    uint8_t element_size = 1;
    bool is_signed = false;
    bool bricked = false;  ///< NHCWB16: channels lie in bricks of 16, `stride_c` apart. Otherwise they are dense.
    int32_t zero_point = 0;
    int32_t height = 0, width = 0, depth = 0;
    int32_t left_width = 0, left_height = 0, right_height = 0;  ///< Of the upper tiles.
    int64_t bases[4] = {};
    int64_t stride_y = 0, stride_x = 0, stride_c = 0;

    constexpr int64_t elements() const { return int64_t{height} * width * depth; }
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

// clang-format off
/// The pools, and the elementwise operations up to `Divide`, are in the order of their codes.
enum class Kind : uint8_t {
    Convolution, Depthwise,
    MaxPool, AveragePool, ChannelSum, SumPool, Accumulators, MinPool, ArgMaxX, ArgMaxY,
    Multiply, Add, Subtract, Minimum, Maximum, LeakyRelu, Absolute, LeadingZeros, ShiftRight, ShiftLeft,
    LogicalShiftRight, Divide, Equal, NotEqual, GreaterEqual, Greater, And, Or, Xor, Not, AndNot,
    Bilinear, Replicate, Nearest,
    Dma, Jump, JumpIf, Stop,
};

constexpr const char* name_of(Kind kind) {
    constexpr const char* kNames[] = {
        "conv", "depthwise",
        "max_pool", "average_pool", "channel_sum", "sum_pool", "accumulators", "min_pool", "arg_max_x", "arg_max_y",
        "mul", "add", "sub", "min", "max", "leaky_relu", "abs", "clz", "shr", "shl",
        "lsr", "div", "equal", "not_equal", "greater_equal", "greater", "and", "or", "xor", "not", "and_not",
        "bilinear", "replicate", "nearest",
        "dma", "jump", "jump_if", "stop"};
    return kNames[static_cast<uint8_t>(kind)];
}
// clang-format on

/// In the order of U85's codes. `Truncate` is that of U55 and U65, whose direction is not documented.
enum class Rounding : uint8_t { Double, Natural, DoubleUpwards, Symmetric, TowardsZero, Down, Truncate };
enum class Upscale : uint8_t { None, Nearest, Zeros };
enum class Accumulator : uint8_t { Int32, Int40, Float16, Int48 };
/// What the accumulators hold when an operation starts.
enum class InitialSums : uint8_t { None, Kept, SecondInput };
enum class Function : uint8_t { None, Tanh, Sigmoid, Table };
/// How a channel's bias, factor and shift share its `kScaleRecord` bytes.
enum class ScaleFormat : uint8_t { Bias40, Bias32, Bias48 };
enum class Axis : uint8_t { Height, Width, Depth, None };

struct Scale {
    uint32_t factor = 1;
    uint8_t shift = 0;
    uint8_t first_shift = 31;  ///< Of the first of two roundings.

    constexpr bool is_one() const { return factor == uint64_t{1} << shift; }
};

/// Of one operand of an elementwise operation.
struct OperandScale {
    Scale scale;
    Rounding rounding = Rounding::Double;
};

/// Output `i` of a resize lies at `(i * step + offset) / unit` in the input.
struct Sampling {
    int32_t unit = 1, step = 1, offset = 0;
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
    bool clamps = true;  ///< Otherwise a result keeps its low bits.
    bool has_zero_point = true;
    int32_t min = 0, max = 0;
    uint8_t clip_size = 1;  ///< The bytes of a clamped value, which is what indexes a table.
    bool clip_signed = false;
    uint8_t entry_size = 1;  ///< The bytes of a value that the table gives.
    Extent table;
};

/// Planes of rows of `length` bytes.
struct Dma {
    struct Side {
        uint8_t region = 0;
        int64_t base = 0, row_stride = 0, plane_stride = 0;
        bool is_indexed = false;  ///< The number of each row comes from `indices`.
    };

    Side from, to;
    int64_t length = 0;
    int32_t rows = 1, planes = 1;
    Side indices;  ///< Of 32 bits each.
    int32_t last_index = 0;
    bool has_unsettled_planes = false;  ///< Vela and Linux disagree on how U65 steps between planes with gaps.
};

struct Operation {
    uint32_t offset = 0;  ///< Of the command that starts it.
    Product product = Product::U55;
    Kind kind = Kind::Dma;
    Dma dma;              ///< A DMA has nothing else.
    uint32_t target = 0;  ///< Nor has a jump.

    /// A broadcast axis of an input has size 1. Of a scalar, only the type and the zero point count.
    FeatureMap ifm, ifm2;
    int32_t scalar = 0;
    /// Its sizes are those before `order` is applied; its tiles and strides are those of memory.
    FeatureMap ofm;
    Axis order[3] = {Axis::Height, Axis::Width, Axis::Depth};  ///< The axes of the result, as they lie in memory.
    Axis reversed = Axis::None;

    Upscale upscale = Upscale::None;
    Window y, x;
    bool divides = false;  ///< By the size of the window. Without padding, U55 and U65 leave that to the scale.
    Sampling sampling_y, sampling_x;
    Accumulator accumulator = Accumulator::Int32;
    InitialSums initial_sums = InitialSums::None;
    bool has_output = true;  ///< Otherwise the sums stay in the accumulators.
    Rounding rounding = Rounding::Double;
    bool has_global_scale = false;
    Scale global_scale;
    Activation activation;

    /// For each core. U85 has one stream of scales, and in the fast format one of weights.
    Extent weights[kMostCores], scales[2];
    ScaleFormat scale_format = ScaleFormat::Bias40;
    uint8_t cores = 1;
    int32_t block_depth = 0, micro_block_depth = 0;
    bool part_kernel_first = false;
    bool small_sub_kernels = false;  ///< Kernels are split into parts of 4x4 instead of 8x8.
    bool has_fast_weights = false, has_sparse_weights = false;
    bool has_weights_in_ifm2 = false;  ///< As 1 x outputs x inputs.

    bool swaps_operands = false;
    bool wraps = false;  ///< An elementwise result that overflows 32 bits keeps its low bits.
    /// After any swap. A leaky ReLU gives the first to positive values and the second to negative ones.
    OperandScale first, second;

    constexpr bool is_layer() const { return kind < Kind::Dma; }
    constexpr bool has_weights() const { return kind <= Kind::Depthwise; }
    constexpr bool is_padded() const { return y.pad_before + y.pad_after + x.pad_before + x.pad_after > 0; }
    constexpr bool is_elementwise() const { return kind >= Kind::Multiply && kind <= Kind::AndNot; }
    constexpr bool is_resize() const { return kind >= Kind::Bilinear && kind <= Kind::Nearest; }
    constexpr bool is_binary() const {
        return is_elementwise() && (kind < Kind::LeakyRelu || kind > Kind::LeadingZeros) && kind != Kind::Not;
    }
    constexpr bool is_rearranged() const {
        return order[0] != Axis::Height || order[1] != Axis::Width || reversed != Axis::None;
    }

    /// The output with the sizes that it has in memory.
    constexpr FeatureMap stored() const {
        const int32_t sizes[] = {ofm.height, ofm.width, ofm.depth};
        FeatureMap map = ofm;
        map.height = sizes[static_cast<int>(order[0])];
        map.width = sizes[static_cast<int>(order[1])];
        map.depth = sizes[static_cast<int>(order[2])];
        return map;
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
        Access accesses[19];  // Three maps of four tiles, six streams of weights and scales, and a table.
    };
    uint32_t count = 0;
    uint32_t filter_begin = 0, filter_end = 0;  ///< Which of the accesses are to a convolution's weights and scales.

    const Access* begin() const { return accesses; }
    const Access* end() const { return accesses + count; }
};

Footprint footprint_of(const Operation& operation);

}  // namespace weft::ethosu
