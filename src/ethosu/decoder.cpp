#include "ethosu/decoder.h"

namespace weft::ethosu {
namespace {

using enum Opcode;

constexpr Opcode kOpcodes[] = {
#define WEFT_ELEMENT(name, code) name,
    WEFT_ETHOSU_OPCODES(WEFT_ELEMENT)
#undef WEFT_ELEMENT
};

/// Opcodes are sparse, and registers are stored densely: in the slot of their place in `kOpcodes`.
struct Slots {
    uint8_t by_key[512] = {};

    /// Differs between any two registers.
    static constexpr uint32_t key(Opcode opcode) { return static_cast<uint32_t>(opcode) & 0x1FF; }

    constexpr Slots() {
        for (uint8_t slot = 0; const Opcode opcode : kOpcodes) by_key[key(opcode)] = slot++;
    }
    constexpr uint8_t operator[](Opcode opcode) const { return by_key[key(opcode)]; }
};
constexpr Slots kSlots;

constexpr int32_t widen(uint16_t value, bool is_signed) { return is_signed ? static_cast<int16_t>(value) : value; }

constexpr int64_t kTableSpace = 2048;  // At the end of the shared RAM.
constexpr int64_t kTableSlot = 256;

/// The tiles' heights follow `left_width`; the other bases and then the strides follow `base`.
struct MapRegisters {
    Opcode precision, zero_point, region, left_width, base;
    int size_bit;
};
constexpr MapRegisters kIfm{IfmPrecision, IfmZeroPoint, IfmRegion, IfmWidth0M1, IfmBase0, 2};
constexpr MapRegisters kIfm2{Ifm2Precision, Ifm2ZeroPoint, Ifm2Region, Ifm2Width0M1, Ifm2Base0, 2};
constexpr MapRegisters kOfm{OfmPrecision, OfmZeroPoint, OfmRegion, OfmWidth0M1, OfmBase0, 1};

struct Reading {
    Config config;
    const Registers& registers;
    Operation& op;
    const char* fault = nullptr;

    void require(bool condition, const char* otherwise) {
        if (!condition && !fault) fault = otherwise;
    }
    uint16_t get(Opcode opcode) const { return registers.parameter(opcode); }
    uint8_t region(Opcode opcode) const { return get(opcode) & 7; }

    template <typename Enum>
    Enum choice(int32_t value, Enum last, const char* otherwise) {
        require(value <= static_cast<int32_t>(last), otherwise);
        return static_cast<Enum>(value);
    }

    int address_bits() const { return config.product() == Product::U55 ? 32 : 40; }
    int64_t address(Opcode opcode) const {
        return (int64_t{get(opcode)} << 32 | registers.payload(opcode)) & ((int64_t{1} << address_bits()) - 1);
    }
    int64_t stride(Opcode opcode) const { return address(opcode) << (64 - address_bits()) >> (64 - address_bits()); }
    Scale scale(Opcode opcode) const { return {registers.payload(opcode), static_cast<uint8_t>(get(opcode) & 63)}; }

    FeatureMap map(const MapRegisters& names) {
        const uint16_t precision = get(names.precision);
        require(bits(precision, names.size_bit, 2) < 3, "a feature map has 64-bit elements");
        require(bits(precision, 6, 2) < 2, "a feature map has an unknown layout");
        FeatureMap map;
        map.region = region(names.region);
        map.element_size = 1 << bits(precision, names.size_bit, 2);
        map.is_signed = bits(precision, 0, 1);
        map.bricked = bits(precision, 6, 1);
        map.zero_point = widen(get(names.zero_point), map.is_signed);
        map.left_width = get(names.left_width) + 1;
        map.left_height = get(names.left_width + 1) + 1;
        map.right_height = get(names.left_width + 2) + 1;
        for (int tile = 0; tile < 4; ++tile) map.bases[tile] = address(names.base + tile);
        map.stride_x = map.bricked ? 16 * map.element_size : stride(names.base + 4);
        map.stride_y = stride(names.base + 5);
        map.stride_c = stride(names.base + 6);
        return map;
    }

    /// No register holds the input's size.
    int32_t input_size(const Window& window, int32_t outputs) {
        const int32_t size = window.covered(outputs);
        require(size > 0, "the padding leaves no input");
        return op.upscale == Upscale::None ? size : (size + 1) / 2;
    }

    void read_kernel() {
        const uint16_t kernel = get(KernelStride);
        const auto window = [&](int axis, Opcode size, Opcode before, Opcode after) {
            return Window{get(size) + 1, 1 + bits(kernel, axis, 1) + 2 * bits(kernel, 6 + 3 * axis, 1),
                          1 + bits(kernel, 3 + axis, 1), bits(get(before), 0, 7), bits(get(after), 0, 8)};
        };
        op.x = window(0, KernelWidthM1, IfmPadLeft, IfmPadRight);
        op.y = window(1, KernelHeightM1, IfmPadTop, IfmPadBottom);
        op.part_kernel_first = bits(kernel, 2, 1);
        op.small_sub_kernels = bits(kernel, 5, 1);
        op.block_depth = bits(get(OfmBlockDepthM1), 0, 7) + 1;
        op.accumulator = choice(bits(get(AccFormat), 0, 2), Accumulator::Float16, "the accumulator format is unknown");
    }

    void read_weights() {
        op.cores = 1 + bits(get(ParallelMode), 0, 1);
        require(op.cores <= config.cores(), "the stream uses a second core, which this NPU lacks");
        for (int core = 0; core < op.cores && core < op.ofm.depth; ++core) {
            const Opcode first = core ? Weight1Base : WeightBase;
            const int64_t weights = address(first), scales = address(first + 2);
            op.weights[core] = {region(WeightRegion), weights, weights + registers.payload(first + 1)};
            op.scales[core] = {region(ScaleRegion), scales, scales + bits(registers.payload(first + 3), 0, 20)};
            const int32_t channels = (op.ofm.depth + op.cores - 1 - core) / op.cores;
            require(op.weights[core].size() > 0, "a convolution has no weights");
            require(op.scales[core].size() >= channels * kScaleRecord, "there are fewer scales than channels");
        }
    }

    void read_second_operand() {
        const uint16_t broadcast = get(Ifm2Broadcast);
        op.ifm2 = map(kIfm2);
        op.ifm2.height = bits(broadcast, 0, 1) ? 1 : op.ofm.height;
        op.ifm2.width = bits(broadcast, 1, 1) ? 1 : op.ofm.width;
        op.ifm2.depth = bits(broadcast, 2, 1) ? 1 : op.ofm.depth;
        op.swaps_operands = bits(broadcast, 6, 1);
        op.has_scalar = bits(broadcast, 7, 1);
        op.scalar = widen(get(Ifm2Scalar), op.ifm2.is_signed);
        op.operand_scaling =
            choice(bits(get(IfmPrecision), 8, 2), OperandScaling::Second, "the scaling of the operands is unknown");
        op.operand_rounding = choice(bits(get(IfmPrecision), 14, 2), Rounding::Natural, "the rounding is unknown");
        op.first_scale = scale(OpaScale);
        op.second_scale = {registers.payload(OpbScale) & 0xFFFF, 0};
    }

    void read_activation() {
        auto& activation = op.activation;
        const uint16_t word = get(Opcode::Activation);
        const int32_t function = bits(word, 0, 5), range = bits(word, 12, 3);
        require(range == 0 || range == 2 || range == 3 || range == 5, "the range of the activation is unknown");
        activation.clip_size = range == 0 ? op.ofm.element_size : range == 5 ? 2 : 1;
        activation.clip_signed = range == 0 ? op.ofm.is_signed : range != 2;
        activation.clamps = activation.clip_size < 4;
        activation.min = widen(get(ActivationMin), activation.clip_signed);
        activation.max = widen(get(ActivationMax), activation.clip_signed);
        if (function == 3 || function == 4) {
            activation.function = function == 3 ? Function::Tanh : Function::Sigmoid;
        } else if (function >= 16 && function < 24) {
            activation.function = Function::Table;
            const int64_t begin = config.shram_size() - kTableSpace + (function - 16) * kTableSlot;
            const int64_t size = activation.clip_size == 1 ? 256 * op.ofm.element_size : kTableSpace;
            activation.table = {kShram, begin, begin + size};
        } else {
            require(function == 0, "the activation is unknown");
        }
    }

    void read_layer(Kind kind) {
        op.kind = kind;
        op.ofm = map(kOfm);
        op.ofm.height = get(OfmHeightM1) + 1;
        op.ofm.width = get(OfmWidthM1) + 1;
        op.ofm.depth = get(OfmDepthM1) + 1;
        op.has_global_scale = bits(get(OfmPrecision), 8, 1);
        op.global_scale = scale(OfmScale);
        op.rounding = choice(bits(get(OfmPrecision), 14, 2), Rounding::Natural, "the rounding is unknown");
        op.upscale = choice(bits(get(IfmUpscale), 0, 2), Upscale::Zeros, "the upscaling is unknown");
        read_activation();
        if (!op.is_elementwise()) read_kernel();
        if (op.has_weights()) read_weights();
        if (op.is_binary()) read_second_operand();
        op.ifm = map(kIfm);
        op.ifm.height = input_size(op.y, op.ofm.height);
        op.ifm.width = input_size(op.x, op.ofm.width);
        op.ifm.depth = kind == Kind::Convolution || kind == Kind::ChannelSum ? get(IfmDepthM1) + 1 : op.ofm.depth;
    }

    Dma::Side dma_side(Opcode region_name, Opcode base) const {
        const int32_t mode = bits(get(region_name), 9, 2);
        const int64_t row = op.dma.length, plane = row * op.dma.rows;
        return {bits(get(region_name), 8, 1) ? kShram : region(region_name), address(base),
                row + (mode >= 1 ? stride(DmaSkip0) : 0), plane + (mode >= 1 ? stride(DmaSkip1) : 0)};
    }

    void read_dma() {
        Dma& dma = op.dma;
        const int32_t from_mode = bits(get(DmaSrcRegion), 9, 2), to_mode = bits(get(DmaDstRegion), 9, 2);
        const int32_t mode = from_mode > to_mode ? from_mode : to_mode;
        require(mode < 3, "a DMA has an unknown shape");
        require(mode == 0 || config.product() != Product::U55, "Ethos-U55 has no strided DMA");
        dma.length = address(DmaLen);
        if (mode >= 1) dma.rows = get(DmaSize0);
        if (mode >= 2) dma.planes = get(DmaSize1);
        require(dma.length > 0 && dma.rows > 0 && dma.planes > 0, "a DMA is empty");
        require(dma.length * dma.rows >> 40 == 0, "a DMA is larger than the address space");
        dma.from = dma_side(DmaSrcRegion, DmaSrc);
        dma.to = dma_side(DmaDstRegion, DmaDst);
    }

    void read(const Command& command) {
        const auto kind_after = [&](Kind first, Kind last, int width, const char* otherwise) {
            return choice(static_cast<int32_t>(first) + bits(command.parameter, 0, width), last, otherwise);
        };
        op = {.offset = command.offset};
        switch (command.opcode) {
            case Conv: read_layer(Kind::Convolution); break;
            case Depthwise: read_layer(Kind::Depthwise); break;
            case Pool: read_layer(kind_after(Kind::MaxPool, Kind::ChannelSum, 3, "the pooling is unknown")); break;
            case Elementwise:
                read_layer(kind_after(Kind::Multiply, Kind::ShiftLeft, 6, "the elementwise operation is unknown"));
                break;
            default: read_dma();
        }
        if (fault || (op.kind != Kind::Dma && op.activation.function != Function::Table)) return;
        for (const Access& access : footprint_of(op)) {
            if (access.extent.region != kShram) continue;
            require(access.extent.begin >= 0 && access.extent.end <= config.shram_size(),
                    "an access lies outside the NPU's shared RAM");
        }
    }
};

}  // namespace

bool Registers::set(const Command& command) {
    const uint8_t slot = kSlots[command.opcode];
    if (kOpcodes[slot] != command.opcode || !command.sets_register()) return false;
    parameters_[slot] = command.parameter;
    payloads_[slot] = command.payload;
    return true;
}

uint16_t Registers::parameter(Opcode opcode) const { return parameters_[kSlots[opcode]]; }
uint32_t Registers::payload(Opcode opcode) const { return payloads_[kSlots[opcode]]; }

bool Decoder::next(Operation& operation) {
    while (reader_.next(command_)) {
        if (registers_.set(command_)) continue;
        switch (command_.opcode) {
            case Stop: return false;
            case Irq:
            case DmaWait:
            case KernelWait:
            case PmuMask: continue;
            case Conv:
            case Depthwise:
            case Pool:
            case Elementwise:
            case DmaStart: {
                Reading reading{config_, registers_, operation};
                reading.read(command_);
                fault_ = reading.fault;
                return !fault_;
            }
            default: fault_ = "the opcode is unknown"; return false;
        }
    }
    fault_ = reader_.at_end() ? "the stream has no Stop" : "the last command is cut short";
    return false;
}

}  // namespace weft::ethosu
