// Reductions of different stages that would each make a pass over the same large array.
#include <algorithm>
#include <set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

constexpr size_t kMostSiblings = 4;
constexpr double kLeastShrinking = 16;  // Storing the results must cost little beside reading the array.

struct Sibling {
    StageId stage = 0;
    Expr reduce = 0;
    Expr renamed = 0;  ///< In the variables of its family's first.
};

using Family = std::vector<Sibling>;

class Joiner {
  public:
    Joiner(Pipeline& pipeline, const Machine& machine)
        : pipeline_(pipeline), machine_(machine), positions_(pipeline.entry.stages.size()) {}

    void run() {
        for (size_t i = 0; i < pipeline_.order.size(); ++i) positions_[pipeline_.order[i]] = i;
        std::vector<Family> families;
        for (const StageId id : pipeline_.order) {
            const Stage& stage = pipeline_.stage(id);
            if (is_fence(stage)) fence_ = positions_[id];
            if (stage.kind != StageKind::Pure || stage.rank >= 8 || find_large_product(pipeline_, id, stage)) continue;
            for (const Expr reduce : outer_reductions(pipeline_, {stage.value})) {
                if (large_reads(id, reduce).empty() || stays_in_tile(id, reduce) || pipeline_.riders.contains(id))
                    continue;
                if (std::ranges::none_of(families, [&](Family& family) { return admit(family, id, reduce); }))
                    families.push_back({{id, reduce, reduce}});
            }
        }
        for (const Family& family : families) {
            if (family.front().stage != family.back().stage) join(family);
        }
        if (!emptied_.empty()) remove_emptied();
    }

  private:
    double points_of(StageId id) { return pipeline_.estimate_points(pipeline_.region(id).box); }

    ExprList large_reads(StageId id, Expr reduce) {
        ExprList reads;
        for (const Access& access : accesses_in(pipeline_, {reduce})) {
            const graph::Node& read = pipeline_[access.read];
            const double points = points_of(read.stage());
            if (points * bytes_of(read.type) > static_cast<double>(machine_.cache_bytes) &&
                points >= kLeastShrinking * points_of(id))
                reads.push_back(access.read);
        }
        return reads;
    }

    /// A short row is still in the cache when its reader's tile makes the next pass.
    bool stays_in_tile(StageId id, Expr reduce) {
        const auto is_result = [&](const graph::Parameter& parameter) { return parameter.result == id; };
        if (pipeline_.always_stored.contains(id) || std::ranges::any_of(pipeline_.entry.parameters, is_result))
            return false;
        constexpr double kShortRow = 32768;
        return reads_along_reduction(pipeline_, machine_, id, reduce) &&
               estimate_trips(pipeline_, id, pipeline_[reduce].ranges()) <= kShortRow;
    }

    /// Nothing unless its ranges are then those of `first`.
    std::optional<Expr> in_variables_of(const Sibling& first, StageId id, Expr reduce) {
        const std::vector<graph::Range> wanted = pipeline_[first.reduce].ranges();
        const std::vector<graph::Range> ranges = pipeline_[reduce].ranges();
        if (ranges.size() != wanted.size()) return std::nullopt;
        index::Substitution renamed;
        const Stage& stage = pipeline_.stage(id);
        for (size_t axis = 0; axis < stage.rank; ++axis)
            renamed[stage.variables[axis]] = pipeline_.stage(first.stage).variables[axis];
        for (size_t i = 0; i < ranges.size(); ++i) renamed[ranges[i].variable] = wanted[i].variable;
        const auto rename = [&](Expr expr) { return pipeline_.algebra.substitute(expr, renamed); };
        for (size_t i = 0; i < ranges.size(); ++i) {
            if (rename(ranges[i].begin) != wanted[i].begin || rename(ranges[i].end) != wanted[i].end)
                return std::nullopt;
        }
        const graph::Node& node = pipeline_[reduce];
        return pipeline_.entry.exprs.reduce(node.reduction(), rename(node.operands[0]), wanted, node.location);
    }

    bool fits_together(Expr a, Expr b) const {
        const auto [one, other] = std::pair(pipeline_[a].type, pipeline_[b].type);
        return one == other || (bytes_of(one) == 4 && bytes_of(other) == 4);
    }

    Expr as(Type type, Expr value) {
        return pipeline_[value].type == type ? value : pipeline_.entry.exprs.make({Op::Bitcast, type, 0, {value}});
    }

    bool admit(Family& family, StageId id, Expr reduce) {
        const Sibling first = family.front();
        const Region& region = pipeline_.region(id);
        const Region& wanted = pipeline_.region(first.stage);
        if (family.size() == kMostSiblings || positions_[first.stage] < fence_ ||
            !fits_together(reduce, first.reduce) || region.box != wanted.box || region.conditions != wanted.conditions)
            return false;
        const auto is_ready = [&](const Access& access) {
            return positions_[pipeline_[access.read].stage()] < positions_[first.stage];
        };
        if (!std::ranges::all_of(accesses_in(pipeline_, {reduce}), is_ready)) return false;
        const auto renamed = in_variables_of(first, id, reduce);
        if (!renamed) return false;
        const ExprList reads = large_reads(first.stage, first.reduce);
        if (std::ranges::find_first_of(reads, large_reads(id, *renamed)) == reads.end()) return false;
        family.push_back({id, reduce, *renamed});
        return true;
    }

    /// One stage has a plane for each. A block of all the planes shares its loops and its loads.
    void join(const Family& family) {
        index::Algebra& algebra = pipeline_.algebra;
        const Stage first = pipeline_.stage(family.front().stage);
        const int64_t last = std::ssize(family) - 1;
        const Sym plane = algebra.variable("plane", {0, last});
        Type type = pipeline_[family.front().reduce].type;
        for (const Sibling& sibling : family) type = pipeline_[sibling.reduce].type == type ? type : Type::U32;
        Stage joint{.name = first.name + ".joint",
                    .type = type,
                    .rank = first.rank + 1,
                    .location = first.location,
                    .variables = first.variables,
                    .value = as(type, family.back().renamed)};
        joint.variables.insert(joint.variables.begin(), plane.expr);
        for (int64_t i = last; i-- > 0;)
            joint.value =
                algebra.op(Op::Select, {at_most(plane, pipeline_.number(i)), as(type, family[i].renamed), joint.value});
        Region region = pipeline_.region(family.front().stage);
        region.box.insert(region.box.begin(), {pipeline_.number(0), pipeline_.number(last)});
        const StageId added = pipeline_.add(std::move(joint), std::move(region), family.front().stage);
        pipeline_.always_stored.insert(added);

        for (int64_t i = 0; i <= last; ++i) {
            Stage& stage = pipeline_.stage(family[i].stage);
            Syms at = pipeline_.syms(stage.variables);
            at.insert(at.begin(), pipeline_.number(i));
            const Expr result = as(pipeline_[family[i].reduce].type, pipeline_.read(added, at));
            stage.value = replace_in(pipeline_, stage.value, {{family[i].reduce, result}});
            if (pipeline_.always_stored.erase(family[i].stage) > 0) emptied_.insert(family[i].stage);
        }
    }

    /// Stages of partial results that are now only planes of others would be stored as copies.
    void remove_emptied() {
        std::erase_if(pipeline_.order, [&](StageId id) { return emptied_.contains(id); });
        const auto see_through = [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            if (node.op != Op::Read || !emptied_.contains(node.stage())) return expr;
            const Stage& stage = pipeline_.stage(node.stage());
            return at_point(pipeline_, stage, stage.value, pipeline_.syms(node.operands));
        };
        index::Substitution memo;
        for (const StageId id : pipeline_.order) {
            for (Expr* expr : expressions_of(pipeline_.stage(id)))
                *expr = transform(pipeline_, *expr, memo, see_through);
        }
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    std::vector<size_t> positions_;  ///< In the order of the stages.
    size_t fence_ = 0;               ///< The position of the latest stage that no work may pass.
    std::set<StageId> emptied_;
};

}  // namespace

void join_sibling_reductions(Pipeline& pipeline, const Machine& machine) { Joiner(pipeline, machine).run(); }

}  // namespace weft::transforms
