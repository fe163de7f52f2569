// What the page's parts share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/outline.h"

namespace weft::tools {

/// Safe between tags and in a quoted attribute.
std::string escaped(std::string_view text);

/// All that comes before a page's body.
std::string page_head(std::string_view entry, std::string_view device);

/// The class that gives a dispatch its colour.
std::string colour_of(size_t dispatch);

/// Where a stage is computed. It may be kept by some dispatches and inlined in others.
struct Placement {
    std::vector<size_t> stored;
    std::vector<size_t> kept;
    std::vector<size_t> inlined;

    /// "given", "stored", "kept" or "inlined", and a colour if one dispatch has it to itself.
    std::string classes() const;
};

std::vector<Placement> placements_of(const Outline& outline);

}  // namespace weft::tools
