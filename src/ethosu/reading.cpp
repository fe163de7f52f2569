#include "ethosu/reading.h"

namespace weft::ethosu {
namespace {

using enum Opcode;

constexpr int address_bits(Config config) { return config.product() == Product::U55 ? 32 : 40; }

}  // namespace

uint16_t Reading::get(Opcode opcode) {
    require(!registers.is_unknown(opcode), "a register depends on the branches taken");
    return registers.parameter(opcode);
}

uint32_t Reading::payload(Opcode opcode) {
    get(opcode);
    return registers.payload(opcode);
}

int64_t Reading::address(Opcode opcode) {
    return (int64_t{get(opcode)} << 32 | payload(opcode)) & ((int64_t{1} << address_bits(config)) - 1);
}

int64_t Reading::stride(Opcode opcode) {
    const int spare = 64 - address_bits(config);
    return address(opcode) << spare >> spare;
}

Shape Reading::output_shape() { return {get(OfmHeightM1) + 1, get(OfmWidthM1) + 1, get(OfmDepthM1) + 1}; }

Shape Reading::input_shape() {
    const auto size = [&](const Window& window, int32_t outputs) {
        const int32_t covered = window.covered(outputs);
        require(covered > 0, "the padding leaves no input");
        return op.upscale == Upscale::None ? covered : (covered + 1) / 2;
    };
    const bool is_deep = op.kind == Kind::Convolution || op.kind == Kind::ChannelSum;
    return {size(op.y, op.ofm.height), size(op.x, op.ofm.width), is_deep ? get(IfmDepthM1) + 1 : op.ofm.depth};
}

Shape Reading::broadcast(int32_t axes) const {
    return {bits(axes, 0, 1) ? 1 : op.ofm.height, bits(axes, 1, 1) ? 1 : op.ofm.width,
            bits(axes, 2, 1) ? 1 : op.ofm.depth};
}

FeatureMap Reading::typed_map(const MapRegisters& names, Shape shape) {
    const uint16_t precision = get(names.precision);
    FeatureMap map = {.height = shape.height, .width = shape.width, .depth = shape.depth};
    map.element_size = 1 << bits(precision, names.size_bit, 2);
    map.is_signed = bits(precision, 0, 1) != 0;
    map.zero_point = widen(get(names.zero_point), map.is_signed);
    require(map.element_size < 8 || config.product() == Product::U85, "a feature map has 64-bit elements");
    require(bits(precision, 6, 2) < 2, "a feature map has an unknown layout");
    return map;
}

void Reading::place(const MapRegisters& names, FeatureMap& map) {
    map.region = region(names.region);
    map.bricked = bits(get(names.precision), 6, 1) != 0;
    map.left_width = get(names.left_width) + 1;
    map.left_height = get(names.left_width + 1) + 1;
    map.right_height = get(names.left_width + 2) + 1;
    for (int tile = 0; tile < 4; ++tile) map.bases[tile] = address(names.base + tile);
    map.stride_x = map.bricked ? 16 * map.element_size : stride(names.base + 4);
    map.stride_y = stride(names.base + 5);
    map.stride_c = stride(names.base + 6);
}

void Reading::read_upscale() {
    op.upscale = choice(bits(get(IfmUpscale), 0, 2), Upscale::Zeros, "the upscaling is unknown");
}

void Reading::read_kernel() {
    const uint16_t kernel = get(KernelStride);
    const auto window = [&](int axis, Opcode size, Opcode before, Opcode after) {
        return Window{get(size) + 1, 1 + bits(kernel, axis, 1) + 2 * bits(kernel, 6 + 3 * axis, 1),
                      1 + bits(kernel, 3 + axis, 1), bits(get(before), 0, 7), bits(get(after), 0, 8)};
    };
    op.x = window(0, KernelWidthM1, IfmPadLeft, IfmPadRight);
    op.y = window(1, KernelHeightM1, IfmPadTop, IfmPadBottom);
    op.part_kernel_first = bits(kernel, 2, 1) != 0;
    op.small_sub_kernels = bits(kernel, 5, 1) != 0;
}

void Reading::read_clamp() {
    op.activation.min = widen(get(ActivationMin), op.activation.clip_signed);
    op.activation.max = widen(get(ActivationMax), op.activation.clip_signed);
}

Extent Reading::constants(Opcode region_name, Opcode base, uint32_t length_mask) {
    const uint32_t length = payload(base + 1) & length_mask;
    return length == 0 ? Extent{} : Extent{region(region_name), address(base), address(base) + length};
}

void Reading::read_dma_size(int32_t dimensions) {
    Dma& dma = op.dma;
    require(dimensions <= 3, "a DMA has an unknown shape");
    dma.length = address(DmaLen);
    if (dimensions >= 2) dma.rows = get(DmaSize0);
    if (dimensions >= 3) dma.planes = get(DmaSize1);
    require(dma.length > 0 && dma.rows > 0 && dma.planes > 0, "a DMA is empty");
    require(dma.length * dma.rows >> 40 == 0, "a DMA is larger than the address space");
}

Dma::Side Reading::dma_side(Opcode region_name, Opcode base) {
    return {bits(get(region_name), 8, 1) != 0 ? kShram : region(region_name), address(base)};
}

}  // namespace weft::ethosu
