#include "compiler/bounds/pipeline.h"

#include <algorithm>

#include "support/check.h"

namespace weft {

const Region& Pipeline::region(StageId id) const {
    const auto& region = regions[id];
    if (!region) WEFT_UNREACHABLE("a stage that nothing needs has no region");
    return *region;
}

Syms Pipeline::syms(const ExprList& exprs) {
    Syms result;
    for (const Expr expr : exprs) result.push_back(sym(expr));
    return result;
}

Expr Pipeline::read(StageId id, const Syms& subscripts, Location location) {
    ExprList operands;
    for (const Sym subscript : subscripts) operands.push_back(subscript.expr);
    return algebra.rebuild({Op::Read, stage(id).type, id, {}, location}, std::move(operands));
}

const Region& Pipeline::stored_region(StageId id) const {
    const auto stored = stored_regions.find(id);
    return stored == stored_regions.end() ? region(id) : stored->second;
}

Box Pipeline::whole(StageId id) {
    Box box;
    for (const Expr extent : stage(id).shape.value_or(ExprList{})) box.push_back({number(0), sym(extent) - 1});
    return box;
}

int64_t Pipeline::estimate(Sym value) {
    constexpr int64_t kUnknown = 16;
    if (const auto known = value.number()) return *known;
    try {
        return sym(algebra.substitute(value.expr, guesses)).number().value_or(kUnknown);
    } catch (const Error&) {
        return INT32_MAX;  // The guesses overflow, which the real sizes need not.
    }
}

double Pipeline::estimate_points(const Box& box) {
    double points = 1;
    for (const Bounds& bounds : box) {
        const auto [low, high] = std::pair(bounds.low.number(), bounds.high.number());
        points *= std::max(low && high ? static_cast<double>(*high) - static_cast<double>(*low) + 1
                                       : static_cast<double>(estimate(bounds.extent())),
                           1.0);
    }
    return points;
}

StageId Pipeline::owner_of(StageId id) {
    if (const auto step = steps.find(id); step != steps.end() && step->second.is_in_place) id = step->second.stepped;
    while (is_in_place(stage(id))) id = stage(id).kind == StageKind::Looped ? stage(id).carried : stage(id).source;
    return overwrites.contains(id) ? owner_of(overwrites.at(id)) : id;
}

StageId Pipeline::add(Stage stage, Region region, std::optional<StageId> consumer) {
    const auto id = static_cast<StageId>(entry.stages.size());
    entry.stages.push_back(std::move(stage));
    regions.emplace_back(std::move(region));
    order.insert(consumer ? std::find(order.begin(), order.end(), *consumer) : order.end(), id);
    return id;
}

StageId Pipeline::add_pure(StageId served, const std::string& suffix, Region region, ExprList variables, Expr value) {
    Stage made{.name = stage(served).name + suffix,
               .type = entry.exprs.type_of(value),
               .rank = static_cast<uint32_t>(variables.size()),
               .location = stage(served).location,
               .variables = std::move(variables),
               .value = value};
    const StageId id = add(std::move(made), std::move(region), served);
    optional_stages.insert(id);
    return id;
}

StageId Pipeline::add_copy(StageId id, Region region, std::optional<StageId> consumer) {
    const Stage& original = stage(id);
    Stage made{.name = original.name,
               .type = original.type,
               .rank = original.rank,
               .location = original.location,
               .shape = original.shape};
    made.variables = variables_over(region.box, original.variables);
    made.value = read(id, syms(made.variables));
    return add(std::move(made), std::move(region), consumer);
}

ExprList Pipeline::variables_over(const Box& box, const ExprList& named_like) {
    ExprList variables;
    for (size_t axis = 0; axis < box.size(); ++axis) {
        std::string name =
            named_like.size() == box.size() ? entry.exprs.name_of(named_like[axis]) : "i" + std::to_string(axis);
        const int64_t low = std::max<int64_t>(algebra.range(box[axis].low.expr).low, INT32_MIN);
        const int64_t high = std::min<int64_t>(algebra.range(box[axis].high.expr).high, INT32_MAX);
        variables.push_back(algebra.variable(std::move(name), {low, std::max(low, high)}).expr);
    }
    return variables;
}

std::vector<Expr*> expressions_of(Stage& stage) {
    if (stage.kind != StageKind::Pure && stage.kind != StageKind::Update) return {};
    std::vector<Expr*> all = {&stage.value};
    for (Expr& subscript : stage.site) all.push_back(&subscript);
    for (graph::Range& loop : stage.loops) all.insert(all.end(), {&loop.begin, &loop.end});
    return all;
}

ExprList roots_of(Stage& stage) {
    ExprList roots;
    for (const Expr* root : expressions_of(stage)) roots.push_back(*root);
    return roots;
}

size_t axis_of(const Stage& stage, Expr variable) {
    const ExprList& places = places_of(stage);
    size_t axis = 0;
    while (axis < places.size() && (places[axis] != variable || (stage.computed_axes >> axis & 1U) != 0)) ++axis;
    return axis;
}

bool is_free(const Stage& stage, size_t axis) {
    const Expr place = places_of(stage)[axis];
    return std::find(stage.variables.begin(), stage.variables.end(), place) != stage.variables.end() &&
           axis_of(stage, place) == axis;
}

void make_pure(Stage& stage, ExprList variables, Expr value) {
    stage.kind = StageKind::Pure;
    stage.variables = std::move(variables);
    stage.value = value;
    stage.site.clear();
    stage.loops.clear();
    stage.computed_axes = 0;
}

}  // namespace weft
