// Targets and shape profiles, as the command line and compiler.h spell them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/compile.h"

namespace weft {

/// Splits at commas. A list may end in one.
std::vector<std::string_view> items_of(std::string_view list);

/// "canny,blur<u8,1>". An empty list has none.
std::vector<std::string_view> entry_names_in(std::string_view list);

/// "cpu,cuda:sm_80".
Result<std::vector<Target>> parse_targets(std::string_view list);

/// "H=1080,W=64..4096". A range holds both its ends.
Result<ShapeProfile> parse_profile(std::string_view list);

/// Refuses a name that is no dimension or integer scalar of any of `entries`, and a value that it cannot take.
Status check_profile(const ShapeProfile& profile, const std::vector<const graph::Entry*>& entries);

Status check_shape_name(const std::string& name, const std::vector<std::string>& known);

/// "a, b, c".
std::string comma_separated(const std::vector<std::string>& words);

}  // namespace weft
