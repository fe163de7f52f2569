#include "compiler/bounds/loops.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/index/conditional_spans.h"

namespace weft {
namespace {

/// Guards give a few facts. More come from bounds on bounds, and take minutes to use. Without them a region is only
/// wider.
constexpr size_t kMostFacts = 32;

/// Bounds values over the turns of one loop.
class TurnSpans {
  public:
    TurnSpans(Pipeline& pipeline, uint32_t loop)
        : algebra_(pipeline.algebra),
          turn_(turn_of(pipeline, loop)),
          variable_(algebra_.variable("turn", algebra_.range(turn_)).expr),
          spans_(algebra_),
          turns_({{variable_, pipeline.number(0).expr, pipeline.entry.loops[loop].count}}) {
        spans_.settles_choices = true;
    }

    /// Returns the value with a variable in place of the turn.
    Sym opened(Sym value) { return algebra_.substitute(value, {{turn_, algebra_.cast(Type::I32, variable_)}}); }

    index::Span of(Sym value, const Syms& facts) {
        const Sym open = opened(value);
        if (open == value) return {value, value};
        return facts.empty() ? spans_.over(open.expr, turns_)
                             : index::ConditionalSpans(algebra_, spans_, turns_).where(open, facts);
    }

  private:
    index::Algebra& algebra_;
    Expr turn_;
    Expr variable_;
    index::Spans spans_;
    std::vector<graph::Range> turns_;
};

/// Adds the fact that `condition` is at least 0. If it is a minimum, so is each operand.
void add_fact(Pipeline& pipeline, Sym condition, Syms& facts) {
    const index::Linear& form = condition.linear();
    const bool is_minimum =
        form.terms.size() == 1 && form.terms[0].factor > 0 && pipeline[form.terms[0].atom].op == Op::Min;
    if (!is_minimum) return facts.push_back(condition);
    const index::Term term = form.terms[0];
    const int64_t constant = form.constant;
    for (const Expr operand : pipeline[term.atom].operands)
        add_fact(pipeline, pipeline.sym(operand) * term.factor + constant, facts);
}

}  // namespace

std::vector<Nest> nests_of(const graph::Entry& entry, const std::vector<StageId>& order) {
    std::vector<Nest> nests(entry.stages.size());
    std::vector<size_t> carried(entry.loops.size());
    Nest nest;
    for (const StageId id : order) {
        const Stage& stage = entry.stages[id];
        if (stage.kind == StageKind::Looped) nest = entry.loops[stage.loop].parent;
        nests[id] = stage.kind == StageKind::Carried ? stage.loop : nest;
        // A table is made where it is first read, and serves all that follows.
        if (stage.kind == StageKind::Table) nests[id].reset();
        // What is added between two `Carried` stages is still outside.
        if (stage.kind == StageKind::Carried && ++carried[stage.loop] == entry.loops[stage.loop].results.size())
            nest = stage.loop;
    }
    return nests;
}

bool lies_within(const graph::Entry& entry, Nest inner, Nest outer) {
    while (inner && inner != outer) inner = entry.loops[*inner].parent;
    return inner == outer;
}

Expr turn_of(Pipeline& pipeline, uint32_t loop) { return pipeline.entry.exprs.make({Op::Turn, Type::I32, loop}); }

std::optional<Region> over_turns(Pipeline& pipeline, Region region, Nest inner, Nest outer) {
    for (; inner && inner != outer; inner = pipeline.entry.loops[*inner].parent) {
        const graph::Loop& loop = pipeline.entry.loops[*inner];
        TurnSpans turns(pipeline, *inner);
        Syms facts;
        for (const Sym condition : region.conditions) {
            if (turns.opened(condition) != condition) add_fact(pipeline, turns.opened(condition), facts);
        }
        if (facts.size() > kMostFacts) facts.clear();
        for (Bounds& bounds : region.box) {
            const auto [low, high] = std::pair(turns.of(bounds.low, facts).low, turns.of(bounds.high, facts).high);
            if (!low || !high) return std::nullopt;
            bounds = {*low, *high};
        }
        Syms conditions = {pipeline.sym(loop.count) - 1};
        if (loop.condition) {
            index::Spans spans(pipeline.algebra);
            index::ConditionalSpans conditional(pipeline.algebra, spans, {});
            conditional.least_in_any_turn = [&](Sym value) { return least_in_any_turn(pipeline, value); };
            conditional.add_facts(*loop.condition, true, conditions);
        }
        for (const Sym condition : region.conditions) {
            if (const auto most = turns.of(condition, facts).high) conditions.push_back(*most);
        }
        region.conditions.clear();
        for (const Sym condition : conditions) {
            if (!implies(region.conditions, condition)) region.conditions.push_back(condition);
        }
    }
    return region;
}

std::optional<Sym> least_in_any_turn(Pipeline& pipeline, Sym value) {
    std::optional<Sym> least = value;
    for (auto loop = static_cast<uint32_t>(pipeline.entry.loops.size()); least && loop-- > 0;)
        least = TurnSpans(pipeline, loop).of(*least, {}).low;
    return least;
}

Sym most_in_any_turn(Pipeline& pipeline, Sym value) {
    // A loop's count can hold only the turns of earlier ones.
    for (auto loop = static_cast<uint32_t>(pipeline.entry.loops.size()); loop-- > 0;) {
        const auto most = TurnSpans(pipeline, loop).of(value, {}).high;
        if (!most)
            throw Error{"the memory that this loop needs has no known bound", pipeline.entry.loops[loop].location};
        value = *most;
    }
    return value;
}

}  // namespace weft
