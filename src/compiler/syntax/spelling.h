#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::syntax {

/// The candidate that `name` is most likely a slip for; empty if none is close.
std::string_view closest_name(std::string_view name, const std::vector<std::string_view>& candidates);

/// "did you mean 'x'?", or else `otherwise`.
std::string did_you_mean(std::string_view name, const std::vector<std::string_view>& candidates,
                         std::string otherwise = {});

}  // namespace weft::syntax
