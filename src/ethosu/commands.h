// The words of an Ethos-U command stream. Freestanding.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The opcodes of U55 and U65. Those below 0x100 act; the others set the register of that name, and those from 0x4000
// carry a second word. A name that ends in M1 holds its value less one.
// clang-format off
#define WEFT_ETHOSU_OPCODES(X) \
    X(Stop, 0x0) X(Irq, 0x1) X(Conv, 0x2) X(Depthwise, 0x3) X(Pool, 0x5) X(Elementwise, 0x6) X(DmaStart, 0x10) \
    X(DmaWait, 0x11) X(KernelWait, 0x12) X(PmuMask, 0x13) \
    X(IfmPadTop, 0x100) X(IfmPadLeft, 0x101) X(IfmPadRight, 0x102) X(IfmPadBottom, 0x103) X(IfmDepthM1, 0x104) \
    X(IfmPrecision, 0x105) X(IfmUpscale, 0x107) X(IfmZeroPoint, 0x109) X(IfmWidth0M1, 0x10A) X(IfmHeight0M1, 0x10B) \
    X(IfmHeight1M1, 0x10C) X(IfmIbEnd, 0x10D) X(IfmRegion, 0x10F) \
    X(OfmWidthM1, 0x111) X(OfmHeightM1, 0x112) X(OfmDepthM1, 0x113) X(OfmPrecision, 0x114) X(OfmBlockWidthM1, 0x115) \
    X(OfmBlockHeightM1, 0x116) X(OfmBlockDepthM1, 0x117) X(OfmZeroPoint, 0x118) X(OfmWidth0M1, 0x11A) \
    X(OfmHeight0M1, 0x11B) X(OfmHeight1M1, 0x11C) X(OfmRegion, 0x11F) \
    X(KernelWidthM1, 0x120) X(KernelHeightM1, 0x121) X(KernelStride, 0x122) X(ParallelMode, 0x123) \
    X(AccFormat, 0x124) X(Activation, 0x125) X(ActivationMin, 0x126) X(ActivationMax, 0x127) X(WeightRegion, 0x128) \
    X(ScaleRegion, 0x129) X(AbStart, 0x12D) X(BlockDep, 0x12F) \
    X(DmaSrcRegion, 0x130) X(DmaDstRegion, 0x131) X(DmaSize0, 0x132) X(DmaSize1, 0x133) \
    X(Ifm2Broadcast, 0x180) X(Ifm2Scalar, 0x181) X(Ifm2Precision, 0x185) X(Ifm2ZeroPoint, 0x189) \
    X(Ifm2Width0M1, 0x18A) X(Ifm2Height0M1, 0x18B) X(Ifm2Height1M1, 0x18C) X(Ifm2IbStart, 0x18D) X(Ifm2Region, 0x18F) \
    X(IfmBase0, 0x4000) X(IfmBase1, 0x4001) X(IfmBase2, 0x4002) X(IfmBase3, 0x4003) X(IfmStrideX, 0x4004) \
    X(IfmStrideY, 0x4005) X(IfmStrideC, 0x4006) \
    X(OfmBase0, 0x4010) X(OfmBase1, 0x4011) X(OfmBase2, 0x4012) X(OfmBase3, 0x4013) X(OfmStrideX, 0x4014) \
    X(OfmStrideY, 0x4015) X(OfmStrideC, 0x4016) \
    X(WeightBase, 0x4020) X(WeightLength, 0x4021) X(ScaleBase, 0x4022) X(ScaleLength, 0x4023) X(OfmScale, 0x4024) \
    X(OpaScale, 0x4025) X(OpbScale, 0x4026) \
    X(DmaSrc, 0x4030) X(DmaDst, 0x4031) X(DmaLen, 0x4032) X(DmaSkip0, 0x4033) X(DmaSkip1, 0x4034) \
    X(Ifm2Base0, 0x4080) X(Ifm2Base1, 0x4081) X(Ifm2Base2, 0x4082) X(Ifm2Base3, 0x4083) X(Ifm2StrideX, 0x4084) \
    X(Ifm2StrideY, 0x4085) X(Ifm2StrideC, 0x4086) \
    X(Weight1Base, 0x4090) X(Weight1Length, 0x4091) X(Scale1Base, 0x4092) X(Scale1Length, 0x4093)
// clang-format on

namespace weft::ethosu {

enum class Opcode : uint16_t {
#define WEFT_ENUMERATOR(name, code) name = (code),
    WEFT_ETHOSU_OPCODES(WEFT_ENUMERATOR)
#undef WEFT_ENUMERATOR
};

/// Null for a code that U55 and U65 lack.
constexpr const char* name_of(Opcode opcode) {
    switch (opcode) {
#define WEFT_CASE(name, code) \
    case Opcode::name: return #name;
        WEFT_ETHOSU_OPCODES(WEFT_CASE)
#undef WEFT_CASE
    }
    return nullptr;
}

/// The register that lies this far behind another.
constexpr Opcode operator+(Opcode opcode, int distance) {
    return static_cast<Opcode>(static_cast<int>(opcode) + distance);
}

/// A field of a command or of a register.
constexpr int32_t bits(uint32_t word, int first, int count) { return word >> first & ((1U << count) - 1); }

struct Command {
    uint32_t offset = 0;  ///< In bytes, from the start of the stream.
    Opcode opcode = Opcode::Stop;
    uint16_t parameter = 0;
    uint32_t payload = 0;

    constexpr bool has_payload() const { return (static_cast<uint16_t>(opcode) & 0x4000) != 0; }
    constexpr bool sets_register() const { return static_cast<uint16_t>(opcode) >= 0x100; }
};

/// Splits a stream into commands. U85 frames its commands in the same way, but gives the codes other meanings.
class CommandReader {
  public:
    /// `bytes` are bare commands with no driver header, at any alignment.
    constexpr CommandReader(const uint8_t* bytes, size_t size) : bytes_(bytes), size_(size) {}

    /// False when no whole command is left; `at_end` then tells the end from a command that was cut short.
    constexpr bool next(Command& command) {
        if (size_ - at_ < 4) return false;
        const uint32_t first = word(at_);
        command = {static_cast<uint32_t>(at_), static_cast<Opcode>(first & 0xFFFF), static_cast<uint16_t>(first >> 16)};
        if (command.has_payload()) {
            if (size_ - at_ < 8) return false;
            at_ += 4;
            command.payload = word(at_);
        }
        at_ += 4;
        return true;
    }

    constexpr bool at_end() const { return at_ == size_; }

  private:
    constexpr uint32_t word(size_t at) const {
        const uint8_t* bytes = bytes_ + at;
        return bytes[0] | uint32_t{bytes[1]} << 8 | uint32_t{bytes[2]} << 16 | uint32_t{bytes[3]} << 24;
    }

    const uint8_t* bytes_;
    size_t size_;
    size_t at_ = 0;
};

}  // namespace weft::ethosu
