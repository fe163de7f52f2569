#include "bundler/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace weft {
namespace {

std::string_view trimmed(std::string_view text) {
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    return text;
}

bool parse_integer(std::string_view text, int64_t& value) {
    text = trimmed(text);
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
    return failure == std::errc() && end == text.data() + text.size();
}

Result<ShapeLimit> parse_limit(std::string_view item) {
    const size_t equals = item.find('=');
    ShapeLimit limit{std::string(trimmed(item.substr(0, equals)))};
    const std::string_view range = equals == std::string_view::npos ? "" : item.substr(equals + 1);
    const size_t dots = range.find("..");
    if (limit.name.empty() || !parse_integer(range.substr(0, dots), limit.low) ||
        !parse_integer(dots == std::string_view::npos ? range : range.substr(dots + 2), limit.high)) {
        return Error{
            fmt::format("'{}' is no shape; write NAME=VALUE or NAME=LOW..HIGH, as in H=1080,W=64..4096", item)};
    }
    if (limit.low > limit.high) return Error{fmt::format("the range in '{}' is empty", item)};
    return limit;
}

/// The values that each dimension and integer scalar can take.
std::vector<ShapeLimit> limitable(const std::vector<const graph::Entry*>& entries) {
    std::vector<ShapeLimit> found;
    for (const graph::Entry* entry : entries) {
        for (const graph::Dimension& dimension : entry->dimensions) found.push_back({dimension.name, 0, INT32_MAX});
        for (const graph::Parameter& parameter : entry->parameters) {
            if (parameter.role != graph::Role::Scalar || !is_integer(parameter.type)) continue;
            const int64_t highest = parameter.type == Type::U64 ? INT64_MAX : Scalar::highest(parameter.type).as_int();
            found.push_back({parameter.name, Scalar::lowest(parameter.type).as_int(), highest});
        }
    }
    return found;
}

}  // namespace

std::vector<std::string_view> items_of(std::string_view list) {
    std::vector<std::string_view> items;
    do {
        const size_t end = std::min(list.find(','), list.size());
        items.push_back(trimmed(list.substr(0, end)));
        list = trimmed(list.substr(std::min(end + 1, list.size())));
    } while (!list.empty());
    return items;
}

std::vector<std::string_view> entry_names_in(std::string_view list) {
    std::vector<std::string_view> names;
    for (size_t start = 0, at = 0, depth = 0; at <= list.size() && !list.empty(); ++at) {
        const char next = at < list.size() ? list[at] : '\0';
        depth += next == '<' ? 1 : next == '>' ? -1 : 0;
        if (next != '\0' && (next != ',' || depth != 0)) continue;
        names.push_back(trimmed(list.substr(start, at - start)));
        start = at + 1;
    }
    return names;
}

Result<std::vector<Target>> parse_targets(std::string_view list) {
    std::vector<Target> targets;
    for (const std::string_view name : items_of(list)) {
        for (const Target& target : WEFT_TRY(targets_named(name))) {
            const auto same = [&](const Target& other) {
                return other.name == target.name && other.level == target.level;
            };
            if (std::none_of(targets.begin(), targets.end(), same)) targets.push_back(target);
        }
    }
    return targets;
}

Result<ShapeProfile> parse_profile(std::string_view list) {
    ShapeProfile profile;
    for (const std::string_view item : items_of(list)) {
        const ShapeLimit limit = WEFT_TRY(parse_limit(item));
        for (const ShapeLimit& earlier : profile) {
            if (earlier.name == limit.name) return Error{fmt::format("'{}' names {} twice", list, limit.name)};
        }
        profile.push_back(limit);
    }
    return profile;
}

Status check_profile(const ShapeProfile& profile, const std::vector<const graph::Entry*>& entries) {
    const std::vector<ShapeLimit> known = limitable(entries);
    for (const ShapeLimit& limit : profile) {
        std::vector<std::string> names;
        for (const ShapeLimit& possible : known) {
            if (std::find(names.begin(), names.end(), possible.name) == names.end()) names.push_back(possible.name);
            if (possible.name == limit.name && (limit.low < possible.low || limit.high > possible.high)) {
                return Error{fmt::format("the shape's {} must lie in {}..{}", limit.name, possible.low, possible.high)};
            }
        }
        WEFT_TRY(check_shape_name(limit.name, names));
    }
    return Ok{};
}

Status check_shape_name(const std::string& name, const std::vector<std::string>& known) {
    if (std::find(known.begin(), known.end(), name) != known.end()) return Ok{};
    return Error{fmt::format("the shape names '{}', which is no dimension or integer scalar; there are: {}", name,
                             known.empty() ? "none" : comma_separated(known))};
}

std::string comma_separated(const std::vector<std::string>& words) {
    std::string text;
    for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
    return text;
}

}  // namespace weft
