// The stage graph as text, for people and for tests of transforms.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "compiler/bounds/pipeline.h"

namespace weft {

/// Returns the parameters, and then the stages that a run needs, each with its region. docs/architecture.md describes
/// the form.
std::string print(Pipeline& pipeline);

/// Reads a graph as the transforms receive it: inputs, tables, pure stages and updates. The text holds no locations and
/// no checks, so the result can be transformed and printed, but not compiled.
Result<std::unique_ptr<Pipeline>> parse_graph(std::string_view text);

/// Returns one expression on one line, cut short if it is long.
std::string spell(Pipeline& pipeline, Expr expr);

// The words of the text, each in the order of its enumeration.
constexpr std::array<std::string_view, 4> kRoleNames = {"scalar", "in", "out", "inout"};
constexpr std::array<std::string_view, 6> kReductionNames = {"sum", "product", "min", "max", "argmin", "argmax"};
constexpr std::array<std::string_view, 10> kStageKindNames = {"input",    "table",   "pure",   "update",  "extend",
                                                              "launched", "carried", "looped", "stepped", "blank"};
/// Returns null for an operation that is written as a function.
const char* infix_of(Op op);

}  // namespace weft
