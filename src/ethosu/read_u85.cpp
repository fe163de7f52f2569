// What the registers mean on U85.
#include "ethosu/reading.h"
#include "ethosu/u85.h"

namespace weft::ethosu {
namespace {

using enum Opcode;
using namespace u85;

enum class Storage : uint8_t { FourTiles, ThreeTiles, Chained, None };

/// A chained map is given a dense layout in its buffer.
FeatureMap read_map(Reading& in, const MapRegisters& names, Shape shape) {
    FeatureMap map = in.typed_map(names, shape);
    const auto storage = static_cast<Storage>(bits(in.get(names.precision), 14, 2));
    in.require(storage != Storage::ThreeTiles, "a feature map is in three tiles, which Vela never writes");
    if (storage == Storage::FourTiles) in.place(names, map);
    if (storage != Storage::Chained) return map;
    map.region = kFirstChain + in.region(names.region);
    map.left_width = shape.width;
    map.left_height = map.right_height = shape.height;
    map.stride_x = int64_t{shape.depth} * map.element_size;
    map.stride_y = shape.width * map.stride_x;
    return map;
}

Scale read_scale(Reading& in, Opcode opcode) {
    const uint16_t word = in.get(opcode);
    return {in.payload(opcode) & INT32_MAX, static_cast<uint8_t>(bits(word, 0, 6)),
            static_cast<uint8_t>(31 - bits(word, 6, 5))};
}

void read_activation(Reading& in) {
    struct Lookup {
        Function function;
        uint8_t index_size, entry_size;
    };
    using enum Function;
    // By code. Only code 1 has unsigned indices.
    constexpr Lookup kTables[] = {{},
                                  {Table, 1, 1},
                                  {},
                                  {},
                                  {Table, 1, 1},
                                  {Table, 1, 2},
                                  {},
                                  {Table, 1, 4},
                                  {Table, 2, 2},
                                  {Table, 2, 4},
                                  {Tanh, 2, 2},
                                  {Sigmoid, 2, 2}};
    const FeatureMap& ofm = in.op.ofm;
    auto& activation = in.op.activation;
    const uint16_t word = in.get(Opcode::Activation);
    const uint32_t code = bits(word, 0, 5);
    const Lookup table = code < sizeof kTables / sizeof *kTables ? kTables[code] : Lookup{};
    in.require(code == 0 || table.function != None, "the activation is unknown");
    activation.function = table.function;
    activation.clamps = bits(word, 12, 1) == 0;
    activation.clip_size = code != 0 ? table.index_size : ofm.element_size == 1 ? 1 : 2;
    activation.clip_signed = code != 0 ? code != 1 : ofm.is_signed;
    activation.entry_size = table.entry_size;
    in.read_clamp();
    const int64_t size = table.index_size == 2 ? kTableSpace : 256 * table.entry_size;
    activation.table = {kShram, bits(word, 5, 3) * size, (bits(word, 5, 3) + 1) * size};
}

void read_output(Reading& in) {
    using enum Axis;
    constexpr Axis kOrders[8][3] = {
        {Height, Width, Depth}, {Width, Height, Depth}, {Height, Depth, Width}, {Width, Depth, Height}, {}, {},
        {Depth, Height, Width}, {Depth, Width, Height}};
    Operation& op = in.op;
    const uint16_t precision = in.get(OfmPrecision);
    op.ofm = read_map(in, kOfm, in.output_shape());
    for (int i = 0; i < 3; ++i) op.order[i] = kOrders[bits(precision, 11, 3)][i];
    in.require(op.order[0] != op.order[1], "the transposition is unknown");
    if (bits(precision, 9, 2) != 0) op.reversed = static_cast<Axis>(bits(precision, 9, 2) - 1);
    op.has_output = op.ofm.region != kNowhere;
    op.has_global_scale = bits(precision, 8, 1) != 0;
    op.global_scale = read_scale(in, OfmScale);
    op.rounding = in.choice(bits(in.get(OfmScale), 13, 3), Rounding::Down, "the rounding is unknown");
    read_activation(in);
}

Kind elementwise_kind(Reading& in) {
    struct Run {
        int32_t code;
        Kind first, last;
    };
    constexpr Run kRuns[] = {{0, Kind::Multiply, Kind::Divide},
                             {16, Kind::Equal, Kind::Greater},
                             {33, Kind::And, Kind::Not},
                             {42, Kind::AndNot, Kind::AndNot}};
    for (const auto& [code, first, last] : kRuns) {
        const int32_t kind = static_cast<int32_t>(first) + bits(in.command.parameter, 0, 6) - code;
        if (kind >= static_cast<int32_t>(first) && kind <= static_cast<int32_t>(last)) return static_cast<Kind>(kind);
    }
    in.require(false, "the elementwise operation is unknown");
    return Kind::Add;
}

void read_elementwise(Reading& in) {
    Operation& op = in.op;
    const auto operand = [&](const MapRegisters& names, Opcode broadcast) {
        constexpr int32_t kScalarMode = 8;
        const int32_t mode = bits(in.get(broadcast), 0, 4);
        in.require(mode <= kScalarMode, "the broadcast is unknown");
        const FeatureMap map =
            mode == kScalarMode ? in.typed_map(names, {1, 1, 1}) : read_map(in, names, in.broadcast(mode));
        if (map.region == kNowhere) op.scalar = static_cast<int32_t>(in.payload(kScalar));
        return map;
    };
    const auto scale = [&](Opcode opcode) {
        return OperandScale{read_scale(in, opcode), static_cast<Rounding>(bits(in.get(opcode), 13, 1))};
    };
    op.ifm = operand(kIfm, kIfmBroadcast);
    op.first = scale(kIfmScale);
    if (op.is_binary()) op.ifm2 = operand(kIfm2, Ifm2Broadcast);
    if (op.is_binary() || op.kind == Kind::LeakyRelu) op.second = scale(kIfm2Scale);
    if (op.kind == Kind::Multiply && op.ifm.element_size == 4) op.global_scale.factor = 1;  // As on U55.
    op.wraps = !op.activation.clamps;
}

void read_resize(Reading& in) {
    const auto sampling = [&](int axis) {
        const int32_t unit = bits(in.get(kResizeXScaleM1 + axis), 0, 11) + 1;
        const Opcode step = kResizeXStep + axis;
        return Sampling{unit, bits(in.get(step), 0, 4) * unit + bits(in.payload(step), 0, 11),
                        bits(in.get(kResizeXOffset + axis), 0, 12) << 20 >> 20};
    };
    in.op.accumulator = Accumulator::Int48;
    in.op.sampling_x = sampling(0);
    in.op.sampling_y = sampling(1);
    in.op.ifm = read_map(in, kIfm, {in.get(KernelHeightM1) + 1, in.get(KernelWidthM1) + 1, in.op.ofm.depth});
}

void read_weights(Reading& in) {
    // The pixels of a micro-block, by code. Its channels take the rest of the multipliers, at eight inputs each.
    constexpr uint8_t kPixels[8] = {1, 2, 4, 4, 8, 16};
    Operation& op = in.op;
    const int32_t pixels = kPixels[bits(in.get(AccFormat), 8, 3)];
    in.require(pixels != 0, "the micro-block is unknown");
    op.micro_block_depth = pixels != 0 ? static_cast<int32_t>(in.config.macs()) / 8 / pixels : 0;
    op.block_depth = bits(in.get(OfmBlockDepthM1), 0, 10) + 1;
    op.cores = in.config.cores();
    op.has_fast_weights = bits(in.get(kWeightFormat), 0, 1) != 0;
    op.has_sparse_weights = bits(in.get(kWeightFormat), 4, 1) != 0;
    constexpr Opcode kStreams[] = {WeightBase, Weight1Base, kWeight2Base, kWeight3Base};
    for (int core = 0; core < op.cores; ++core) op.weights[core] = in.constants(WeightRegion, kStreams[core]);
}

/// Of a convolution or a pool.
void read_windows(Reading& in) {
    Operation& op = in.op;
    const uint16_t format = in.get(AccFormat);
    in.require(bits(format, 0, 2) < 2, "the accumulator format is unknown");
    op.accumulator = bits(format, 0, 2) == 0 ? Accumulator::Int32 : Accumulator::Int48;
    op.scale_format = op.accumulator == Accumulator::Int32 ? ScaleFormat::Bias32 : ScaleFormat::Bias48;
    op.initial_sums = in.choice(bits(format, 4, 2), InitialSums::SecondInput, "the accumulators' source is unknown");
    op.has_output = op.has_output && bits(format, 6, 1) == 0;
    in.read_kernel();
    op.divides = op.kind == Kind::AveragePool;
    op.ifm = read_map(in, kIfm, in.input_shape());
    op.has_weights_in_ifm2 = op.kind == Kind::Convolution && bits(in.command.parameter, 0, 1) != 0;
    if (op.has_weights_in_ifm2) {
        op.ifm2 = read_map(in, kIfm2, {in.get(Ifm2Height0M1) + 1, op.ofm.depth, op.ifm.depth});
    } else {
        if (op.initial_sums == InitialSums::SecondInput) op.ifm2 = read_map(in, kIfm2, in.broadcast(0));
        if (op.has_weights()) read_weights(in);
    }
    if (op.has_global_scale) return;
    op.scales[0] = in.constants(ScaleRegion, ScaleBase, 0xFFFFF);
    in.require(op.scales[0].size() >= op.ofm.depth * kScaleRecord, "there are fewer scales than channels");
}

void read_layer(Reading& in, Kind kind) {
    in.op.kind = kind;
    read_output(in);
    in.read_upscale();
    (in.op.is_elementwise() ? read_elementwise : in.op.is_resize() ? read_resize : read_windows)(in);
}

void read_dma(Reading& in) {
    Dma& dma = in.op.dma;
    const int32_t dimensions = bits(in.get(DmaSrcRegion), 9, 2) + 1;
    in.read_dma_size(dimensions);
    const auto side = [&](int which) {
        Dma::Side side = in.dma_side(DmaSrcRegion + which, DmaSrc + which);
        side.is_indexed = bits(in.get(DmaSrcRegion + which), 11, 1) != 0;
        if (dimensions >= 2 || side.is_indexed) side.row_stride = in.stride(kDmaSrcStride0 + 2 * which);
        if (dimensions >= 3) side.plane_stride = in.stride(kDmaSrcStride1 + 2 * which);
        in.require(side.row_stride == static_cast<int32_t>(side.row_stride), "a DMA is larger than the address space");
        return side;
    };
    dma.from = side(0);
    dma.to = side(1);
    if (!dma.from.is_indexed && !dma.to.is_indexed) return;
    constexpr int64_t kIndex = sizeof(int32_t);
    dma.last_index = static_cast<int32_t>(in.payload(kDmaIndexMax) & INT32_MAX);
    dma.indices = {in.region(kDmaIndexRegion), in.address(kDmaIndex), kIndex,
                   dimensions >= 3 ? kIndex * dma.rows + in.stride(kDmaIndexSkip) : 0};
}

}  // namespace

void read_u85(Reading& reading) {
    const Command& command = reading.command;
    if (command.opcode == kBranch) {
        reading.op.kind = bits(command.parameter, 0, 1) != 0 ? Kind::JumpIf : Kind::Jump;
        reading.op.target = command.payload;
        return;
    }
    if (command.opcode == kResize) {
        return read_layer(reading, reading.kind_among(Kind::Bilinear, Kind::Nearest, 2, "the resizing is unknown"));
    }
    switch (command.opcode) {
        case Conv: return read_layer(reading, Kind::Convolution);
        case Depthwise: return read_layer(reading, Kind::Depthwise);
        case Pool: return read_layer(reading, reading.kind_among(Kind::MaxPool, Kind::ArgMaxY, 3, ""));
        case Elementwise: return read_layer(reading, elementwise_kind(reading));
        case DmaStart: return read_dma(reading);
        default: reading.require(false, "the opcode is unknown");
    }
}

}  // namespace weft::ethosu
