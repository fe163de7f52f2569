// How a program reaches the interpreter: as its own source, in a bundle like any other.
#pragma once

#include <span>

#include "bundle/description.h"
#include "compiler/graph/entry.h"

namespace weft::interpreter {

/// One `Format::Source` module with the program's files, and one dispatch of a function named as the entry, which
/// takes every array, dense. The driver finds the scalars and dimensions among the call's arguments. The function
/// has driver data only if floats are strict.
bundle::Variant make_variant(const graph::Program& program, const graph::Entry& entry, bool strict_float = false);

/// The files in such a module.
Result<Sources> unpack_sources(std::span<const uint8_t> module);

}  // namespace weft::interpreter
