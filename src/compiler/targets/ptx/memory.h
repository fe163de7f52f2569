#pragma once

#include <span>

#include "compiler/targets/ptx/assembler.h"

namespace weft::ptx {

/// Where an access goes, and whether it happens.
struct Address {
    std::string_view space;  ///< "global", "shared", "local" or "const".
    std::string base;        ///< A register.
    int64_t displacement = 0;
    std::string predicate;  ///< "@%p1 ", or empty.
};

std::string bracketed(const Address& address);
/// In braces, unless there is one.
std::string listed(std::span<const Operand> operands);

/// Several values are one aligned piece, as `merge_accesses` makes them.
std::vector<Operand> emit_load(Assembler& out, const Address& address, Type type, size_t count, bool read_only);
void emit_store(Assembler& out, const Address& address, std::span<const Operand> values, bool streaming);
/// Returns the old value, if that is `wanted`.
Operand emit_atomic(Assembler& out, Op op, const Address& address, std::span<const Operand> values, bool wanted);

}  // namespace weft::ptx
