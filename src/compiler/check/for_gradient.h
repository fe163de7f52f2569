// The front end's door for the gradient, which needs what an ordinary check leaves out.
#pragma once

#include <map>

#include "compiler/graph/entry.h"

namespace weft {

constexpr const char* kBackwardSuffix = "_backward";
/// A derived entry's text has the path of the main file, then this, and then the entry's name.
constexpr std::string_view kDerivedMark = ", derived as ";

/// A pipeline's call of a kernel, as it was written.
struct KernelCall {
    struct Argument {
        graph::Role role = graph::Role::Scalar;
        uint32_t given = 0;         ///< A scalar's expression, or the stage that an input or an `inout` array is.
        graph::StageId result = 0;  ///< The stage that it leaves in an output or an `inout` array.
    };

    std::string name;
    Location declaration;
    Location location;
    bool has_backward = false;  ///< Whether a backward entry is visible where the kernel is declared.
    std::vector<Argument> arguments;
};

struct PlainEntry {
    graph::Entry entry;
    std::map<uint32_t, KernelCall> calls;  ///< By launch.
};

/// Checks an entry again, with each turn of a loop by itself, and with a median as the mean of the terms that equal it.
Result<PlainEntry> check_for_gradient(const Sources& sources, const std::string& entry);

/// Adds a derived entry to a program, from a text that holds only that and can import the program's files.
Result<graph::Program> check_beside(graph::Program program, const std::string& entry, const std::string& text);

}  // namespace weft
