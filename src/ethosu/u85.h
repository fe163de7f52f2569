// The commands of Ethos-U85. Freestanding.
#pragma once

#include "ethosu/commands.h"

// The codes that U85 adds to those of U55 and U65, or gives another meaning.
// clang-format off
#define WEFT_U85_OPCODES(X) \
    X(Resize, 0x7) X(IfmBroadcast, 0x108) X(ResizeXScaleM1, 0x12A) X(ResizeYScaleM1, 0x12B) X(ResizeXOffset, 0x12C) \
    X(ResizeYOffset, 0x12D) X(WeightFormat, 0x12E) X(DmaIndexRegion, 0x134) X(IfmScale, 0x4025) X(Ifm2Scale, 0x4026) \
    X(Scalar, 0x4027) X(DmaSrcStride0, 0x4033) X(DmaSrcStride1, 0x4034) X(DmaDstStride0, 0x4035) \
    X(DmaDstStride1, 0x4036) X(DmaIndex, 0x4037) X(DmaIndexMax, 0x4038) X(DmaIndexSkip, 0x4039) \
    X(Weight2Base, 0x4092) X(Weight2Length, 0x4093) X(Weight3Base, 0x4094) X(Weight3Length, 0x4095) \
    X(ResizeXStep, 0x4096) X(ResizeYStep, 0x4097) X(Branch, 0x4100)
// clang-format on

namespace weft::ethosu::u85 {

#define WEFT_CONSTANT(name, code) inline constexpr auto k##name = static_cast<Opcode>(code);
WEFT_U85_OPCODES(WEFT_CONSTANT)
#undef WEFT_CONSTANT

/// For a code that a `Decoder` has let through.
constexpr const char* name_of(Opcode opcode) {
    switch (static_cast<uint16_t>(opcode)) {
#define WEFT_CASE(name, code) \
    case code: return #name;
        WEFT_U85_OPCODES(WEFT_CASE)
#undef WEFT_CASE
        default: return ethosu::name_of(opcode);
    }
}

}  // namespace weft::ethosu::u85
