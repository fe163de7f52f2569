#pragma once

#include <nanobind/nanobind.h>

namespace weft::python {

/// Adds `Source`: a checked program, from which bundles are built.
void bind_source(nanobind::module_& module);

}  // namespace weft::python
