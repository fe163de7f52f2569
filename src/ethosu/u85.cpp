#include "ethosu/u85.h"

namespace weft::ethosu::u85 {
namespace {

using enum Opcode;

constexpr int64_t kTableBytes = 2048;
constexpr uint32_t kMostBranches = 1024;  // Each target costs a pass over the stream.

constexpr bool is_among(int32_t value, uint64_t set) { return (set >> value & 1U) != 0; }

bool is_known(Opcode opcode) {
    if (opcode == IfmIbEnd || opcode == ParallelMode || opcode == Ifm2Scalar || opcode == Ifm2IbStart) return false;
#define WEFT_CODE(name, code) code,
    static constexpr uint16_t kCodes[] = {WEFT_ETHOSU_OPCODES(WEFT_CODE) WEFT_U85_OPCODES(WEFT_CODE)};
#undef WEFT_CODE
    bool found = false;
    for (const uint16_t code : kCodes) found = found || code == static_cast<uint16_t>(opcode);
    return found;
}

bool sets_register(const Command& command) {
    return command.sets_register() && command.opcode != kBranch && is_known(command.opcode);
}

struct Shape {
    int32_t height, width, depth;
};

struct MapRegisters {
    Opcode precision, region, left_width, base;
    int size_bit;
};
constexpr MapRegisters kIfm{IfmPrecision, IfmRegion, IfmWidth0M1, IfmBase0, 2};
constexpr MapRegisters kIfm2{Ifm2Precision, Ifm2Region, Ifm2Width0M1, Ifm2Base0, 2};
constexpr MapRegisters kOfm{OfmPrecision, OfmRegion, OfmWidth0M1, OfmBase0, 1};

}  // namespace

struct Decoder::Reading {
    Decoder& decoder;
    Operation& op;

    void require(bool condition, const char* otherwise) const {
        if (!condition && decoder.fault_ == nullptr) decoder.fault_ = otherwise;
    }
    uint16_t get(Opcode opcode) const {
        require(decoder.states_[slot_of(opcode)] != State::Unknown, "a register depends on the branches taken");
        return decoder.parameters_[slot_of(opcode)];
    }
    int64_t address(Opcode opcode) const {
        return int64_t{bits(get(opcode), 0, 8)} << 32 | decoder.payloads_[slot_of(opcode) - kShortRegisters];
    }
    int64_t stride(Opcode opcode) const { return address(opcode) << 24 >> 24; }
    uint8_t region(Opcode opcode) const { return get(opcode) & 7; }

    void add(const Extent& extent, bool writes, const char* what) const {
        if (extent.size() > 0) op.footprint.accesses[op.footprint.count++] = {extent, writes, what};
    }

    /// One that is chained to its neighbour, a scalar or switched off has no width, and so no memory.
    FeatureMap map(const MapRegisters& names, Shape shape) const {
        const uint16_t precision = get(names.precision);
        const int32_t storage = bits(precision, 14, 2);
        require(storage != 1, "a feature map is in three tiles, which Vela never writes");
        require(bits(precision, 6, 2) < 2, "a feature map has an unknown layout");
        FeatureMap map;
        if (storage != 0) return map;
        map.region = region(names.region);
        map.element_size = 1 << bits(precision, names.size_bit, 2);
        map.is_signed = bits(precision, 0, 1) != 0;
        map.bricked = bits(precision, 6, 1) != 0;
        map.height = shape.height;
        map.width = shape.width;
        map.depth = shape.depth;
        map.left_width = get(names.left_width) + 1;
        map.left_height = get(names.left_width + 1) + 1;
        map.right_height = get(names.left_width + 2) + 1;
        for (int tile = 0; tile < 4; ++tile) map.bases[tile] = address(names.base + tile);
        map.stride_x = map.bricked ? 16 * map.element_size : stride(names.base + 4);
        map.stride_y = stride(names.base + 5);
        map.stride_c = stride(names.base + 6);
        return map;
    }

    Shape broadcast(Opcode name, Shape shape) const {
        const int32_t mode = bits(get(name), 0, 4);
        require(mode <= 8, "the broadcast is unknown");
        if (mode == 8) return {};
        return {bits(mode, 0, 1) ? 1 : shape.height, bits(mode, 1, 1) ? 1 : shape.width,
                bits(mode, 2, 1) ? 1 : shape.depth};
    }

    Shape transposed(Shape shape) const {
        const auto [h, w, c] = shape;
        switch (bits(get(OfmPrecision), 11, 3)) {
            case 0: return shape;
            case 1: return {w, h, c};
            case 2: return {h, c, w};
            case 3: return {w, c, h};
            case 6: return {c, h, w};
            case 7: return {c, w, h};
            default: require(false, "the transposition is unknown"); return {};
        }
    }

    /// What lies under the windows along one axis: 0 for x.
    int32_t input_size(int axis, int32_t outputs, Opcode size, Opcode before, Opcode after) const {
        const uint16_t kernel = get(KernelStride);
        const Window window = {get(size) + 1, 1 + bits(kernel, axis, 1) + 2 * bits(kernel, 6 + 3 * axis, 1)};
        const int32_t span = window.span(outputs) - bits(get(before), 0, 7) - bits(get(after), 0, 8);
        require(span > 0, "the padding leaves no input");
        return span;
    }

    void read_inputs(Shape output, Shape& first, Shape& second) const {
        constexpr uint64_t kUnary = 1U << 5 | 1U << 6 | 1U << 7 | uint64_t{1} << 36;
        constexpr uint64_t kElementwise = 0xFFF | 0xF << 16 | uint64_t{0xF} << 33 | uint64_t{1} << 42;
        constexpr int32_t kChannelSum = 2, kAccumulateIfm2 = 2;
        const auto [offset, opcode, mode, payload] = op.command;
        if (opcode == Elementwise) {
            require(is_among(bits(mode, 0, 6), kElementwise), "the elementwise operation is unknown");
            first = broadcast(kIfmBroadcast, output);
            if (!is_among(bits(mode, 0, 6), kUnary)) second = broadcast(Ifm2Broadcast, output);
        } else if (opcode == kResize) {
            require(bits(mode, 0, 2) < 3, "the resizing is unknown");
            first = {get(KernelHeightM1) + 1, get(KernelWidthM1) + 1, output.depth};
        } else {
            const bool is_deep = opcode == Conv || (opcode == Pool && bits(mode, 0, 3) == kChannelSum);
            first = {input_size(1, output.height, KernelHeightM1, IfmPadTop, IfmPadBottom),
                     input_size(0, output.width, KernelWidthM1, IfmPadLeft, IfmPadRight),
                     is_deep ? get(IfmDepthM1) + 1 : output.depth};
            if (bits(get(AccFormat), 4, 2) == kAccumulateIfm2) second = output;
            if (has_weights_in_ifm2()) second = {get(Ifm2Height0M1) + 1, output.depth, first.depth};
        }
        const int32_t upscale = bits(get(IfmUpscale), 0, 2);
        require(upscale < 3, "the upscaling is unknown");
        if (upscale != 0) first = {(first.height + 1) / 2, (first.width + 1) / 2, first.depth};
    }

    bool has_weights_in_ifm2() const { return op.command.opcode == Conv && bits(op.command.parameter, 0, 1) != 0; }

    void add_constants(Opcode region_name, Opcode base, const char* what) const {
        const int64_t length = address(base + 1) & UINT32_MAX;
        if (length != 0) add({region(region_name), address(base), address(base) + length}, false, what);
    }

    void read_layer() const {
        constexpr uint64_t kActivations = 0xFB3;
        require(is_among(bits(get(Opcode::Activation), 0, 5), kActivations), "the activation is unknown");
        const Shape output = {get(OfmHeightM1) + 1, get(OfmWidthM1) + 1, get(OfmDepthM1) + 1};
        Shape first = {}, second = {};
        read_inputs(output, first, second);
        ethosu::Operation maps = {.kind = Kind::Add};  // Any kind with two inputs has the same footprint.
        if (first.width != 0) maps.ifm = map(kIfm, first);
        if (second.width != 0) maps.ifm2 = map(kIfm2, second);
        op.ofm = maps.ofm = map(kOfm, transposed(output));
        op.footprint = footprint_of(maps);
        if ((op.command.opcode == Conv || op.command.opcode == Depthwise) && !has_weights_in_ifm2()) {
            const Opcode streams[] = {WeightBase, Weight1Base, kWeight2Base, kWeight3Base};
            for (const Opcode base : streams) add_constants(WeightRegion, base, "the weights");
        }
        if (bits(get(OfmPrecision), 8, 1) == 0) add_constants(ScaleRegion, ScaleBase, "the scales");
    }

    static void repeat(Extent& extent, int64_t count, int64_t step) {
        (step < 0 ? extent.begin : extent.end) += (count - 1) * step;
    }

    void read_dma() const {
        const int32_t mode = bits(get(DmaSrcRegion), 9, 2);
        const int64_t length = address(DmaLen), rows = mode >= 1 ? get(DmaSize0) : 1,
                      planes = mode >= 2 ? get(DmaSize1) : 1;
        require(mode < 3, "a DMA has an unknown shape");
        require(length > 0 && rows > 0 && planes > 0, "a DMA is empty");
        bool has_indices = false;
        for (int side = 0; side < 2; ++side) {
            const uint16_t place = get(DmaSrcRegion + side);
            const bool is_indexed = bits(place, 11, 1) != 0;
            const int64_t base = address(DmaSrc + side);
            Extent extent = {bits(place, 8, 1) != 0 ? kShram : region(DmaSrcRegion + side), base, base + length};
            const int64_t row_stride = mode >= 1 || is_indexed ? stride(kDmaSrcStride0 + 2 * side) : 0;
            require(row_stride == static_cast<int32_t>(row_stride), "a DMA is larger than the address space");
            repeat(extent, is_indexed ? (address(kDmaIndexMax) & INT32_MAX) + 1 : rows,
                   static_cast<int32_t>(row_stride));
            if (mode >= 2) repeat(extent, planes, stride(kDmaSrcStride1 + 2 * side));
            require(extent.region != kShram || (extent.begin >= 0 && extent.end <= kTableBytes),
                    "an access lies outside the NPU's table memory");
            add(extent, side == 1, side == 1 ? "the destination of a DMA" : "the source of a DMA");
            has_indices = has_indices || is_indexed;
        }
        if (!has_indices) return;
        Extent indices = {region(kDmaIndexRegion), address(kDmaIndex), address(kDmaIndex) + 4 * rows};
        if (mode >= 2) repeat(indices, planes, stride(kDmaIndexStride));
        add(indices, false, "the indices of a DMA");
    }
};

Decoder::Decoder(const uint8_t* commands, size_t size) : start_(commands, size), reader_(start_) {
    uint32_t branches = 0;
    CommandReader reader = start_;
    for (Command command; reader.next(command);) {
        if (command.opcode == kBranch && (++branches > kMostBranches || command.payload >= size)) {
            fault_ = "a branch leaves the stream, or is one of too many";
            command_ = command;
        }
        if (sets_register(command)) states_[slot_of(command.opcode)] = State::Known;
    }
    find_target(0);
}

int Decoder::slot_of(Opcode opcode) {
    return (opcode >= IfmBase0 ? kShortRegisters : 0) + (static_cast<int>(opcode) & 0xFF);
}

void Decoder::find_target(uint32_t from) {
    next_target_ = kNoTarget;
    CommandReader reader = start_;
    for (Command command; reader.next(command);) {
        if (command.opcode == kBranch && command.payload >= from && command.payload < next_target_)
            next_target_ = command.payload;
    }
}

/// Reads one command, and keeps its value if it sets a register.
bool Decoder::step() {
    if (!reader_.next(command_)) {
        fault_ = reader_.at_end() ? "the stream has no Stop" : "the last command is cut short";
    } else if (!is_known(command_.opcode)) {
        fault_ = "the opcode is unknown";
    } else if (command_.offset > next_target_) {
        fault_ = "a branch leads into the middle of a command";
    }
    if (fault_ != nullptr) return false;
    if (command_.offset == next_target_) {
        for (State& state : states_) state = state == State::NeverSet ? state : State::Unknown;
        find_target(command_.offset + 1);
    }
    if (sets_register(command_)) {
        const int slot = slot_of(command_.opcode);
        states_[slot] = State::Known;
        parameters_[slot] = command_.parameter;
        if (slot >= kShortRegisters) payloads_[slot - kShortRegisters] = command_.payload;
    }
    return true;
}

bool Decoder::next(Operation& operation) {
    while (fault_ == nullptr && step()) {
        const Opcode opcode = command_.opcode;
        if (opcode == Stop && next_target_ == kNoTarget) return false;
        if (opcode < Conv || opcode > DmaStart) continue;
        operation = {.command = command_};
        const Reading reading = {*this, operation};
        opcode == DmaStart ? reading.read_dma() : reading.read_layer();
        return fault_ == nullptr;
    }
    return false;
}

}  // namespace weft::ethosu::u85
