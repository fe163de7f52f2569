#pragma once

#include <string>

#include "compiler/index/algebra.h"

namespace weft::index {

/// An exact expression as a user would write it, for messages.
std::string describe(const graph::Entry& entry, Sym value);

}  // namespace weft::index
