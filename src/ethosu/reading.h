// Reads an operation off the registers: the fields that every Ethos-U has in the same place. Freestanding.
#pragma once

#include "ethosu/operation.h"
#include "ethosu/registers.h"

namespace weft::ethosu {

/// The tiles' heights follow `left_width`; the other bases and then the strides follow `base`.
struct MapRegisters {
    Opcode precision, zero_point, region, left_width, base;
    int size_bit;
};
inline constexpr MapRegisters kIfm{Opcode::IfmPrecision, Opcode::IfmZeroPoint, Opcode::IfmRegion,
                                   Opcode::IfmWidth0M1,  Opcode::IfmBase0,     2};
inline constexpr MapRegisters kIfm2{Opcode::Ifm2Precision, Opcode::Ifm2ZeroPoint, Opcode::Ifm2Region,
                                    Opcode::Ifm2Width0M1,  Opcode::Ifm2Base0,     2};
inline constexpr MapRegisters kOfm{Opcode::OfmPrecision, Opcode::OfmZeroPoint, Opcode::OfmRegion,
                                   Opcode::OfmWidth0M1,  Opcode::OfmBase0,     1};

struct Shape {
    int32_t height, width, depth;
};

constexpr int32_t widen(uint16_t value, bool is_signed) { return is_signed ? static_cast<int16_t>(value) : value; }

struct Reading {
    Config config;
    const Registers& registers;
    const Command& command;  ///< That starts the operation.
    Operation& op;
    const char* fault = nullptr;  ///< The first.

    void require(bool condition, const char* otherwise) {
        if (!condition && fault == nullptr) fault = otherwise;
    }
    /// Gives `last` for a value beyond it.
    template <typename Enum>
    Enum choice(int32_t value, Enum last, const char* otherwise) {
        require(value <= static_cast<int32_t>(last), otherwise);
        return value <= static_cast<int32_t>(last) ? static_cast<Enum>(value) : last;
    }
    /// The kind that the low `width` bits of the command choose.
    Kind kind_among(Kind first, Kind last, int width, const char* otherwise) {
        return choice(static_cast<int32_t>(first) + bits(command.parameter, 0, width), last, otherwise);
    }

    uint16_t get(Opcode opcode);
    uint32_t payload(Opcode opcode);
    uint8_t region(Opcode opcode) { return get(opcode) & 7; }
    int64_t address(Opcode opcode);
    int64_t stride(Opcode opcode);

    Shape output_shape();
    /// What lies under the kernel. No register holds the input's size.
    Shape input_shape();
    /// The output's shape, with 1 for each axis whose bit is set.
    Shape broadcast(int32_t axes) const;
    /// A map that has a type and a zero point, and lies nowhere.
    FeatureMap typed_map(const MapRegisters& names, Shape shape);
    /// Gives it a region, tiles and strides.
    void place(const MapRegisters& names, FeatureMap& map);

    void read_upscale();
    void read_kernel();
    /// The bounds, once the activation has its `clip_signed`.
    void read_clamp();
    /// `base` is followed by its length. Empty where that is zero.
    Extent constants(Opcode region_name, Opcode base, uint32_t length_mask = UINT32_MAX);
    void read_dma_size(int32_t dimensions);
    /// Without its strides.
    Dma::Side dma_side(Opcode region_name, Opcode base);
};

/// Each fills in `reading.op`, or leaves a fault.
void read_u55_or_u65(Reading& reading);
void read_u85(Reading& reading);

}  // namespace weft::ethosu
