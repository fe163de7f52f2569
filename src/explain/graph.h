#pragma once

#include <string>

#include "compiler/outline.h"

namespace weft::tools {

/// The stages as an SVG element, flowing downwards. Stage N links to the element whose id is "sN".
std::string draw_graph(const Outline& outline);

}  // namespace weft::tools
