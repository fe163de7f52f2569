// Packed weights are bound by their unpacking. A few bits of a loaded word become a float in two instructions, by
// being put under the exponent that gives their place the value 1.
#pragma once

#include <unordered_map>

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

/// `f32(bits + addend)`.
struct BitField {
    ir::Value element = 0;  ///< Of a wide load.
    int first = 0;          ///< In the element's word.
    int width = 0;
    int64_t addend = 0;
};

/// By the result of the conversion.
std::unordered_map<ir::Value, BitField> find_bit_fields(const ir::Kernel& kernel);
Operand emit_bit_field(Assembler& out, const BitField& field, const std::string& word);

}  // namespace weft::ptx
