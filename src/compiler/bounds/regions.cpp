#include "compiler/bounds/regions.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"

namespace weft {
namespace {

using index::Span;
using index::Spans;

void add_condition(Syms& conditions, Sym condition) {
    if (!implies(conditions, condition)) conditions.push_back(condition);
}

bool contains(const Region& outer, const Region& inner) {
    Syms known = inner.conditions;
    for (size_t axis = 0; axis < outer.box.size(); ++axis) {
        const Bounds& wide = outer.box[axis];
        const Bounds& narrow = inner.box[axis];
        if (!implies(known, narrow.low - wide.low) || !implies(known, wide.high - narrow.high)) return false;
        known.push_back(wide.high - wide.low);
    }
    return std::all_of(outer.conditions.begin(), outer.conditions.end(), [&](Sym c) { return implies(known, c); });
}

/// The least of the conditions of `own` that `other` does not imply.
Sym further_condition(Pipeline& pipeline, const Region& own, const Region& other) {
    Sym least = pipeline.number(0);
    for (const Sym condition : own.conditions) {
        if (!implies(other.conditions, condition)) least = least.number() == 0 ? condition : min(least, condition);
    }
    return least;
}

Region unite(Pipeline& pipeline, const Region& a, const Region& b) {
    if (contains(a, b)) return a;
    if (contains(b, a)) return b;
    Region both;
    for (const auto& [own, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
        for (const Sym condition : own->conditions) {
            if (implies(other->conditions, condition)) add_condition(both.conditions, condition);
        }
    }
    const Sym only_a = further_condition(pipeline, a, b);
    const Sym only_b = further_condition(pipeline, b, a);
    add_condition(both.conditions, max(only_a, only_b));
    const Expr has_a = all_hold(pipeline, {only_a});
    const Expr has_b = all_hold(pipeline, {only_b});
    for (size_t axis = 0; axis < a.box.size(); ++axis) {
        const auto choose = [&](Sym of_a, Sym of_b, Sym of_both) {
            return select(has_a, select(has_b, of_both, of_a), of_b);
        };
        const Bounds& x = a.box[axis];
        const Bounds& y = b.box[axis];
        both.box.push_back({choose(x.low, y.low, min(x.low, y.low)), choose(x.high, y.high, max(x.high, y.high))});
    }
    return both;
}

class Inference {
  public:
    explicit Inference(Pipeline& pipeline) : pipeline_(pipeline), algebra_(pipeline.algebra) {}

    std::vector<Obligation> run(FunctionRef<void(StageId)> prepare) {
        pipeline_.order.clear();
        pipeline_.regions.assign(pipeline_.entry.stages.size(), std::nullopt);
        std::vector<StageId> all(pipeline_.entry.stages.size());
        std::iota(all.begin(), all.end(), 0);
        nests_ = nests_of(pipeline_.entry, all);
        for (const graph::Parameter& parameter : pipeline_.entry.parameters) {
            if (!parameter.result) continue;
            Box box;
            for (const graph::Extent& extent : parameter.shape)
                box.push_back({pipeline_.number(0), pipeline_.sym(extent.value) - 1});
            demand(*parameter.result, region_over(box));
        }
        for (auto id = static_cast<StageId>(pipeline_.entry.stages.size()); id-- > 0;) {
            nest_ = nests_[id];
            if (pipeline_.stage(id).kind == StageKind::Launched) {
                visit_launched(id);
            } else if (is_fence(pipeline_.stage(id))) {
                visit_loop_end(id);
            }
            if (!pipeline_.regions[id]) continue;
            pipeline_.order.push_back(id);
            if (expressions_of(pipeline_.stage(id)).empty()) continue;
            prepare(id);
            visit(id);
        }
        for (const Obligation& assumption : pipeline_.assumptions) {
            nest_ = nests_[assumption.stage];
            oblige(assumption);
        }
        std::reverse(pipeline_.order.begin(), pipeline_.order.end());
        return std::move(obligations_);
    }

  private:
    bool is_never(const Syms& conditions) {
        return std::any_of(conditions.begin(), conditions.end(), [&](Sym c) { return algebra_.upper_bound(c) < 0; });
    }

    /// Returns what covers a region in each turn of the loops that the present stage is in, but `outer` is not.
    Region in_all_turns(const Region& region, Nest outer, StageId id) {
        if (const auto wide = over_turns(pipeline_, region, nest_, outer)) return *wide;
        throw Error{fmt::format("an index of '{}' has no known range over this loop's turns", pipeline_.stage(id).name),
                    pipeline_.entry.loops[nest_.value_or(0)].location, "clamp it, as in clamp(i, 0, N - 1)"};
    }

    void demand(StageId id, Region region) {
        if (nest_ && nest_ != nests_[id]) region = in_all_turns(region, nests_[id], id);
        // A union with choices in it is not seen to contain its own parts, and would double with each repeat.
        ExprList key = {id};
        for (const Bounds& bounds : region.box) key.insert(key.end(), {bounds.low.expr, bounds.high.expr});
        for (const Sym condition : region.conditions) key.push_back(condition.expr);
        if (!demanded_.insert(std::move(key)).second) return;
        auto& held = pipeline_.regions[id];
        if (!held || is_never(held->conditions)) {
            held = region;
        } else if (!is_never(region.conditions)) {
            held = unite(pipeline_, *held, region);
        }
    }

    /// A kernel sees its arrays whole, and runs whether or not they are read.
    void visit_launched(StageId id) {
        pipeline_.regions[id] = region_over(pipeline_.whole(id));
        for (const graph::Binding& binding : pipeline_.entry.launches[pipeline_.stage(id).launch].bindings) {
            if (binding.before) demand(*binding.before, region_over(pipeline_.whole(*binding.before)));
        }
    }

    /// What a loop carries is whole, and it runs whether or not that is read.
    void visit_loop_end(StageId id) {
        const Stage& stage = pipeline_.stage(id);
        const graph::Loop& loop = pipeline_.entry.loops[stage.loop];
        const Sym zero = pipeline_.number(0);
        nest_ = loop.parent;
        if (!loop.name.empty())
            oblige({Obligation::Kind::Steps,
                    id,
                    0,
                    {zero, pipeline_.sym(loop.count)},
                    {zero, zero + INT32_MAX},
                    {},
                    loop.location});
        if (stage.kind == StageKind::Looped) nest_ = stage.loop;
        const auto window = pipeline_.stored_regions.find(id);  // Only a region's code has one.
        pipeline_.regions[id] =
            window != pipeline_.stored_regions.end() ? window->second : region_over(pipeline_.whole(id));
        demand(stage.source, pipeline_.region(id));
    }

    void visit(StageId id) {
        Stage& stage = pipeline_.stage(id);
        Region region = pipeline_.region(id);
        Box box;
        for (const Expr variable : stage.variables) box.push_back(region.box[axis_of(stage, variable)]);
        Spans spans(algebra_, stage.variables, box);

        oblige_countable(id, region.conditions);
        std::vector<Access> accesses = accesses_of(pipeline_, stage);
        if (stage.kind == StageKind::Update) {
            accesses.insert(accesses.begin(),
                            {pipeline_.read(id, pipeline_.syms(stage.site), stage.location), stage.loops});
        }
        std::vector<Region> touched;
        for (const Access& access : accesses) {
            const StageId target = pipeline_[access.read].stage();
            const Region used = region_of(access, region, spans);
            if (target == id) {
                if (stage.shape) oblige_inside(Obligation::Kind::Update, id, used, pipeline_[access.read].location);
                const auto same = std::ranges::find(touched, used.conditions, &Region::conditions);
                same == touched.end() ? touched.push_back(used) : void(same->box = hull(same->box, used.box));
            } else {
                if (pipeline_.stage(target).bounded)
                    oblige_inside(Obligation::Kind::Read, target, used, pipeline_[access.read].location);
                demand(target, used);
            }
        }
        if (stage.kind == StageKind::Update) {
            for (const Region& used : touched) region = grow_for_update(id, region, used);
            pipeline_.regions[id] = region;
            demand(stage.source, region);
        }
    }

    /// An update needs room for all that it touches, on the axes that are not free.
    Region grow_for_update(StageId id, Region region, const Region& used) {
        const Stage& stage = pipeline_.stage(id);
        const Box whole = pipeline_.whole(id);
        for (size_t axis = 0; axis < stage.rank; ++axis) {
            if (is_free(stage, axis)) continue;
            Bounds& bounds = region.box[axis];
            if (stage.shape && bounds == whole[axis]) continue;
            const Region before{{bounds}, region.conditions};
            bounds = unite(pipeline_, before, {{used.box[axis]}, used.conditions}).box[0];
        }
        return region;
    }

    Region region_of(const Access& access, const Region& reader, Spans& spans) {
        Region used{.conditions = reader.conditions};
        for (const Sym condition : access.conditions) add_condition(used.conditions, condition);
        for (auto range = access.ranges.begin(); range != access.ranges.end(); ++range) {
            const Sym length = pipeline_.sym(range->end) - pipeline_.sym(range->begin);
            const Span span = spans.over(length.expr, {access.ranges.begin(), range});
            if (span.high) add_condition(used.conditions, *span.high - 1);
        }
        const graph::Node& read = pipeline_[access.read];
        for (size_t axis = 0; axis < read.operands.size(); ++axis) {
            const Span span = spans.over(read.operands[axis], access.ranges);
            if (!span.low || !span.high) {
                throw Error{fmt::format("the index on axis {} of '{}' has no known range", axis,
                                        pipeline_.stage(read.stage()).name),
                            read.location, "clamp it, as in clamp(i, 0, N - 1), or read through extend_edge"};
            }
            used.box.push_back({*span.low, *span.high});
            oblige_fits(read.operands[axis], access, used.conditions, spans);
        }
        for (const graph::Range& range : access.ranges) {
            for (const Expr end : {range.begin, range.end}) oblige_fits(end, access, reader.conditions, spans);
        }
        return used;
    }

    void oblige_fits(Expr expr, const Access& access, const Syms& conditions, Spans& spans) {
        std::unordered_set<Expr> seen;
        oblige_parts_fit(expr, access, conditions, spans, seen);
    }

    /// Sums wrap harmlessly, so only a subscript itself and the operands of its atoms must fit i32.
    void oblige_parts_fit(Expr expr, const Access& access, const Syms& conditions, Spans& spans,
                          std::unordered_set<Expr>& seen) {
        if (!seen.insert(expr).second) return;
        const index::Interval limits = index::Interval::of(Type::I32);
        if (!algebra_.range(expr).within(limits)) {
            const Span span = spans.over(expr, access.ranges);
            const graph::Node& read = pipeline_[access.read];
            if (span.low && span.high) {
                oblige({Obligation::Kind::Arithmetic,
                        read.stage(),
                        0,
                        {*span.low, *span.high},
                        {pipeline_.number(limits.low), pipeline_.number(limits.high)},
                        conditions,
                        read.location});
            }
        }
        for (const index::Term& term : algebra_.linear(expr).terms) {
            ExprList operands = pipeline_[term.atom].operands;
            if (pipeline_[term.atom].op == Op::Select) {
                const ExprList& compared = pipeline_[operands[0]].operands;
                operands.insert(operands.end(), compared.begin(), compared.end());
            }
            for (const Expr operand : operands) {
                if (pipeline_[operand].type == Type::Index) oblige_parts_fit(operand, access, conditions, spans, seen);
            }
        }
    }

    /// A range that starts below zero can have more steps than `i32` counts. Those that the plan knows are cut into
    /// parts and runs by their length.
    void oblige_countable(StageId id, const Syms& conditions) {
        Stage& stage = pipeline_.stage(id);
        std::vector<graph::Range> ranges = stage.loops;
        for_each_node(pipeline_, roots_of(stage), [&](Expr expr) {
            if (pipeline_[expr].op == Op::Reduce)
                std::ranges::copy(pipeline_[expr].ranges(), std::back_inserter(ranges));
        });
        const Sym zero = pipeline_.number(0);
        for (const graph::Range& range : ranges) {
            const Sym steps = pipeline_.sym(range.end) - pipeline_.sym(range.begin);
            if (algebra_.range(range.begin).low >= 0 || !algebra_.is_fixed(steps.expr)) continue;
            oblige(
                {Obligation::Kind::Steps, id, 0, {zero, steps}, {zero, zero + INT32_MAX}, conditions, stage.location});
        }
    }

    void oblige_inside(Obligation::Kind kind, StageId id, const Region& used, Location location) {
        const Stage& stage = pipeline_.stage(id);
        const Box whole = pipeline_.whole(id);
        for (size_t axis = 0; axis < whole.size(); ++axis) {
            if (kind == Obligation::Kind::Update && is_free(stage, axis)) continue;
            oblige({kind, id, axis, used.box[axis], whole[axis], used.conditions, location});
        }
    }

    bool is_met(const Obligation& obligation) {
        const Syms& known = obligation.conditions;
        return (implies(known, obligation.used.low - obligation.allowed.low) &&
                implies(known, obligation.allowed.high - obligation.used.high)) ||
               is_never(known);
    }

    void oblige(Obligation obligation) {
        if (is_met(obligation)) return;
        if (nest_) {
            const Region wide = in_all_turns({{obligation.used}, obligation.conditions}, {}, obligation.stage);
            obligation.used = wide.box[0];
            obligation.conditions = wide.conditions;
            if (is_met(obligation)) return;
        }
        obligations_.push_back(std::move(obligation));
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    std::vector<Obligation> obligations_;
    std::set<ExprList> demanded_;  ///< Each stage and region so far.
    std::vector<Nest> nests_;
    Nest nest_;  ///< Of the stage being visited.
};

}  // namespace

bool implies(const Syms& known, Sym condition) {
    return proves_at_most(condition.algebra->number(0), condition) ||
           std::any_of(known.begin(), known.end(), [&](Sym fact) { return proves_at_most(fact, condition); });
}

Region region_over(Box box) {
    Region region{std::move(box)};
    for (const Bounds& bounds : region.box) add_condition(region.conditions, bounds.high - bounds.low);
    return region;
}

Expr all_hold(Pipeline& pipeline, const Syms& conditions) {
    Expr all = pipeline.algebra.boolean(true);
    for (const Sym condition : conditions)
        all = pipeline.algebra.op(Op::And, {all, at_most(pipeline.number(0), condition)});
    return all;
}

std::vector<Obligation> infer_regions(Pipeline& pipeline, FunctionRef<void(StageId)> prepare) {
    return Inference(pipeline).run(prepare);
}

std::vector<Obligation> infer_regions(Pipeline& pipeline) {
    return infer_regions(pipeline, [](StageId) {});
}

Syms facts_of(Pipeline& pipeline, Expr condition) {
    const graph::Node& node = pipeline[condition];
    Syms facts;
    if (node.op == Op::And) {
        for (const Expr operand : node.operands)
            std::ranges::copy(facts_of(pipeline, operand), std::back_inserter(facts));
    } else if ((node.op == Op::Le || node.op == Op::Lt) && pipeline[node.operands[0]].type == Type::Index) {
        facts.push_back(pipeline.sym(node.operands[1]) - pipeline.sym(node.operands[0]) - (node.op == Op::Lt ? 1 : 0));
    }
    return facts;
}

}  // namespace weft
