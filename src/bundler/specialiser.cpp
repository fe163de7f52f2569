#include "bundler/specialiser.h"

#include <algorithm>

namespace weft {
namespace {

using graph::Expr;
using graph::ExprList;

/// Returns, for each expression, whether it helps to work out a size or a subscript.
std::vector<bool> find_sizing(const graph::Entry& entry) {
    std::vector<bool> is_sizing(entry.exprs.size());
    const auto mark = [&](const ExprList& exprs) {
        for (const Expr expr : exprs) is_sizing[expr] = true;
    };
    for (const graph::Parameter& parameter : entry.parameters) {
        for (const graph::Extent& extent : parameter.shape) mark({extent.value});
    }
    for (const graph::Launch& launch : entry.launches) {
        mark({launch.grid.begin(), launch.grid.end()});
        for (const graph::Binding& binding : launch.bindings)
            mark(binding.elements ? ExprList{*binding.elements} : ExprList{});
    }
    for (const graph::Stage& stage : entry.stages) {
        mark(stage.site);
        mark(stage.shape.value_or(ExprList{}));
        for (const graph::Range& loop : stage.loops) mark({loop.begin, loop.end});
    }
    // An operand comes before its users, and a pure stage's value before its reads.
    for (auto expr = static_cast<Expr>(entry.exprs.size()); expr-- > 0;) {
        const graph::Node& node = entry.exprs[expr];
        const bool passes_on = is_sizing[expr] && is_integer(node.type);
        if (node.op == Op::Reduce) mark({node.operands.begin() + 1, node.operands.end()});
        if (node.op == Op::Read || passes_on) mark(node.operands);
        if (node.op == Op::Read && passes_on && entry.stages[node.stage()].kind == graph::StageKind::Pure)
            mark({entry.stages[node.stage()].value});
    }
    return is_sizing;
}

/// The scheduler takes a dimension for large unless its range rules that out.
std::optional<ShapeLimit> class_of(const SizeSource& source, int64_t value) {
    constexpr int64_t kLeastSmall = 8;
    constexpr int64_t kLeastLarge = 128;
    if (!source.axis) return std::nullopt;
    return value < kLeastSmall   ? ShapeLimit{source.name, 0, kLeastSmall - 1}
           : value < kLeastLarge ? ShapeLimit{source.name, kLeastSmall, kLeastLarge - 1}
                                 : ShapeLimit{source.name, kLeastLarge, INT32_MAX};
}

}  // namespace

std::vector<SizeSource> sizes_of(const graph::Entry& entry) {
    std::vector<SizeSource> sources;
    for (const graph::Dimension& dimension : entry.dimensions)
        sources.push_back({dimension.name, dimension.parameter, dimension.axis});
    const std::vector<bool> is_sizing = find_sizing(entry);
    for (Expr expr = 0; expr < is_sizing.size(); ++expr) {
        const graph::Node& node = entry.exprs[expr];
        if (is_sizing[expr] && node.op == Op::Parameter && is_integer(node.type) && bytes_of(node.type) <= 4)
            sources.push_back({entry.parameters[node.immediate].name, static_cast<uint32_t>(node.immediate)});
    }
    return sources;
}

size_t Specialiser::choose(std::span<const int64_t> values) {
    const auto holds = [](const std::optional<ShapeLimit>& limit, int64_t value) {
        return !limit || (limit->low <= value && value <= limit->high);
    };
    const auto found = std::ranges::find_if(
        profiles_, [&](const Limits& limits) { return std::ranges::equal(limits, values, holds); });
    if (found != profiles_.end()) return found - profiles_.begin();

    Limits limits(sources.size());
    for (size_t i = 0; i < sources.size() && profiles_.size() < kMostProfiles; ++i) {
        const auto is_same = [&](const Limits& earlier) {
            return earlier[i] && earlier[i]->low == values[i] && earlier[i]->high == values[i];
        };
        const bool is_fixed = profiles_.size() < kMostExact || std::ranges::all_of(profiles_, is_same);
        limits[i] = is_fixed ? ShapeLimit{sources[i].name, values[i], values[i]} : class_of(sources[i], values[i]);
    }
    profiles_.push_back(std::move(limits));
    return profiles_.size() - 1;
}

ShapeProfile Specialiser::profile(size_t number) const {
    ShapeProfile profile;
    for (const auto& limit : profiles_[number]) {
        if (limit) profile.push_back(*limit);
    }
    return profile;
}

}  // namespace weft
