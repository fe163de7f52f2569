// What the registers mean on U55 and U65.
#include "ethosu/reading.h"

namespace weft::ethosu {
namespace {

using enum Opcode;

constexpr int64_t kTableSlot = 256;

Scale read_scale(Reading& in, Opcode opcode) { return {in.payload(opcode), static_cast<uint8_t>(in.get(opcode) & 63)}; }

Rounding read_rounding(Reading& in, Opcode precision) {
    const int32_t code = bits(in.get(precision), 14, 2);
    in.require(code < 3, "the rounding is unknown");
    return code == 0 ? Rounding::Double : code == 1 ? Rounding::Truncate : Rounding::Natural;
}

void read_weights(Reading& in) {
    Operation& op = in.op;
    op.block_depth = bits(in.get(OfmBlockDepthM1), 0, 7) + 1;
    op.micro_block_depth = in.config.macs() == 32 ? 4 : 8;
    op.cores = 1 + bits(in.get(ParallelMode), 0, 1);
    in.require(op.cores <= in.config.cores(), "the stream uses a second core, which this NPU lacks");
    for (int core = 0; core < op.cores && core < op.ofm.depth; ++core) {
        const Opcode first = core != 0 ? Weight1Base : WeightBase;
        op.weights[core] = in.constants(WeightRegion, first);
        op.scales[core] = in.constants(ScaleRegion, first + 2, 0xFFFFF);
        const int32_t channels = (op.ofm.depth + op.cores - 1 - core) / op.cores;
        in.require(op.weights[core].size() > 0, "a convolution has no weights");
        in.require(op.scales[core].size() >= channels * kScaleRecord, "there are fewer scales than channels");
    }
}

/// Either both operands of a sum have 16-bit factors, or one has a full scale. The other is then taken to have been
/// shifted left by a headroom, and halved.
void read_operand_scales(Reading& in) {
    Operation& op = in.op;
    const int32_t fully_scaled = bits(in.get(IfmPrecision), 8, 2);
    const Rounding rounding = read_rounding(in, IfmPrecision);
    in.require(fully_scaled < 3, "the scaling of the operands is unknown");
    if (op.kind != Kind::Add && op.kind != Kind::Subtract) return;
    if (fully_scaled == 0) {
        op.first.scale.factor = in.payload(OpaScale) & 0xFFFF;
        op.second.scale.factor = in.payload(OpbScale) & 0xFFFF;
        return;
    }
    const int headroom = op.ifm.element_size == 1 ? 20 : 15;
    OperandScale full = {read_scale(in, OpaScale), rounding};
    full.scale.first_shift = 31 - headroom;
    const OperandScale shifted = {{1U << (headroom - 1)}};
    op.first = fully_scaled == 1 ? full : shifted;
    op.second = fully_scaled == 1 ? shifted : full;
}

void read_elementwise(Reading& in) {
    Operation& op = in.op;
    if (op.is_binary()) {
        const uint16_t broadcast = in.get(Ifm2Broadcast);
        op.ifm2 = in.typed_map(kIfm2, in.broadcast(broadcast));
        if (bits(broadcast, 7, 1) == 0) in.place(kIfm2, op.ifm2);
        op.scalar = widen(in.get(Ifm2Scalar), op.ifm2.is_signed);
        op.swaps_operands = bits(broadcast, 6, 1) != 0;
        read_operand_scales(in);
    }
    Scale scale = op.has_global_scale ? op.global_scale : Scale{};
    if (op.ifm.element_size == 4) scale.factor = 1;  // The multiplier is too narrow; the shift still applies.
    if (op.kind == Kind::LeakyRelu) op.second = {scale, op.rounding};
    op.global_scale = op.kind <= Kind::Subtract || op.kind == Kind::Absolute ? scale : Scale{};
    op.has_global_scale = true;
}

void read_activation(Reading& in) {
    const FeatureMap& ofm = in.op.ofm;
    auto& activation = in.op.activation;
    const uint16_t word = in.get(Opcode::Activation);
    const int32_t function = bits(word, 0, 5), range = bits(word, 12, 3);
    in.require(range == 0 || range == 2 || range == 3 || range == 5, "the range of the activation is unknown");
    activation.clip_size = range == 0 ? ofm.element_size : range == 5 ? 2 : 1;
    activation.clip_signed = range == 0 ? ofm.is_signed : range != 2;
    activation.clamps = activation.clip_size < 4;
    activation.entry_size = ofm.element_size;
    in.read_clamp();
    if (function == 3 || function == 4) {
        activation.function = function == 3 ? Function::Tanh : Function::Sigmoid;
    } else if (function >= 16 && function < 24) {
        activation.function = Function::Table;
        const int64_t begin = in.config.shram_size() - kTableSpace + (function - 16) * kTableSlot;
        const int64_t size = activation.clip_size == 1 ? 256 * ofm.element_size : kTableSpace;
        activation.table = {kShram, begin, begin + size};
    } else {
        in.require(function == 0, "the activation is unknown");
    }
    activation.has_zero_point = ofm.element_size < 4 || activation.function == Function::Table;
}

void read_layer(Reading& in, Kind kind) {
    Operation& op = in.op;
    op.kind = kind;
    op.ofm = in.typed_map(kOfm, in.output_shape());
    in.place(kOfm, op.ofm);
    op.has_global_scale = bits(in.get(OfmPrecision), 8, 1) != 0;
    op.global_scale = read_scale(in, OfmScale);
    op.rounding = read_rounding(in, OfmPrecision);
    in.read_upscale();
    read_activation(in);
    if (!op.is_elementwise()) {
        in.read_kernel();
        op.divides = kind == Kind::AveragePool && op.is_padded();
        op.accumulator =
            in.choice(bits(in.get(AccFormat), 0, 2), Accumulator::Float16, "the accumulator format is unknown");
    }
    if (op.has_weights()) read_weights(in);
    op.ifm = in.typed_map(kIfm, in.input_shape());
    in.place(kIfm, op.ifm);
    if (op.is_elementwise()) read_elementwise(in);
}

void read_dma(Reading& in) {
    Dma& dma = in.op.dma;
    const int32_t from_mode = bits(in.get(DmaSrcRegion), 9, 2), to_mode = bits(in.get(DmaDstRegion), 9, 2);
    const int32_t mode = from_mode > to_mode ? from_mode : to_mode;
    in.read_dma_size(mode + 1);
    in.require(mode == 0 || in.config.product() != Product::U55, "Ethos-U55 has no strided DMA");
    const auto side = [&](Opcode region_name, Opcode base, bool skips) {
        Dma::Side side = in.dma_side(region_name, base);
        side.row_stride = dma.length + (skips ? in.stride(DmaSkip0) : 0);
        side.plane_stride = dma.length * dma.rows + (skips ? in.stride(DmaSkip1) : 0);
        return side;
    };
    dma.from = side(DmaSrcRegion, DmaSrc, from_mode != 0);
    dma.to = side(DmaDstRegion, DmaDst, to_mode != 0);
    dma.has_unsettled_planes = dma.planes > 1 && in.stride(DmaSkip0) != 0;
}

}  // namespace

void read_u55_or_u65(Reading& reading) {
    switch (reading.command.opcode) {
        case Conv: return read_layer(reading, Kind::Convolution);
        case Depthwise: return read_layer(reading, Kind::Depthwise);
        case Pool:
            return read_layer(reading,
                              reading.kind_among(Kind::MaxPool, Kind::ChannelSum, 3, "the pooling is unknown"));
        case Elementwise:
            return read_layer(reading, reading.kind_among(Kind::Multiply, Kind::ShiftLeft, 6,
                                                          "the elementwise operation is unknown"));
        case DmaStart: return read_dma(reading);
        default: reading.require(false, "the opcode is unknown");
    }
}

}  // namespace weft::ethosu
