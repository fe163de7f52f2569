#include "compiler/analysis/dependences.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/bounds/text.h"

namespace weft {

Dependences::Dependences(Pipeline& pipeline, StageId update)
    : pipeline_(pipeline), id_(update), update_(pipeline.stage(update)), reads_(own_accesses(pipeline, update)) {
    constexpr size_t kMostReads = 128;
    index::Algebra& algebra = pipeline.algebra;
    ExprList geometry = update_.site;
    for (const graph::Range& loop : update_.loops) {
        geometry.insert(geometry.end(), {loop.begin, loop.end});
        writer_[loop.variable] = algebra.variable("other", algebra.range(loop.variable)).expr;
    }
    ExprList places;
    for (const Access& access : reads_) {
        std::ranges::copy(pipeline[access.read].operands, std::back_inserter(places));
        for (const graph::Range& range : access.ranges) places.insert(places.end(), {range.begin, range.end});
    }
    are_known_ = reads_.size() <= kMostReads && !reads_stage(pipeline, places, update) &&
                 std::ranges::all_of(geometry, [&](Expr expr) { return algebra.is_exact(expr); });
}

index::Constraints Dependences::meeting(const Access& access, const Syms& site) const {
    index::Constraints constraints{.margins = margins_of(pipeline_, access.ranges)};
    for (size_t axis = 0; axis < site.size(); ++axis)
        constraints.zeros.push_back(pipeline_.sym(pipeline_[access.read].operands[axis]) - site[axis]);
    return constraints;
}

bool Dependences::is_broken(const Access& access, bool writes_first, const Syms& time, bool counts_equal_times) const {
    Syms site;
    for (const Expr place : update_.site) site.push_back(of_writer(pipeline_.sym(place)));
    index::Constraints both = meeting(access, site);
    for (const Sym margin : margins_of(pipeline_, update_.loops)) both.margins.push_back(of_writer(margin));
    const auto lead_of_second = [&](Sym value) { return (value - of_writer(value)) * (writes_first ? 1 : -1); };

    for (const graph::Range& loop : update_.loops) {
        // This is the outermost loop in which the two differ.
        index::Constraints ordered = both;
        ordered.margins.push_back(lead_of_second(time_of(pipeline_, loop)) - 1);
        both.zeros.push_back(lead_of_second(pipeline_.sym(loop.variable)));
        for (const Sym part : time) {
            index::Constraints swapped = ordered;
            swapped.margins.push_back(-lead_of_second(part) - 1);
            if (may_hold(pipeline_.algebra, swapped)) return true;
            ordered.zeros.push_back(lead_of_second(part));
        }
        if (counts_equal_times && may_hold(pipeline_.algebra, ordered)) return true;
    }
    return false;
}

Dependences::Verdict Dependences::judge(const Syms& time) const {
    const auto any_broken = [&](bool writes_first, bool counts_equal_times) {
        return std::ranges::any_of(
            reads_, [&](const Access& read) { return is_broken(read, writes_first, time, counts_equal_times); });
    };
    const Access write{pipeline_.read(id_, pipeline_.syms(update_.site)), update_.loops};
    if (is_broken(write, true, time, true) || any_broken(true, true)) return Verdict::Breaks;
    if (!any_broken(false, true)) return Verdict::Keeps;
    return any_broken(false, false) ? Verdict::Breaks : Verdict::KeepsIfBuffered;
}

bool Dependences::may_read_own_element(Expr value) const {
    return std::ranges::any_of(accesses_in(pipeline_, {value}, update_.loops), [&](const Access& access) {
        return pipeline_[access.read].stage() == id_ &&
               may_hold(pipeline_.algebra, meeting(access, pipeline_.syms(update_.site)));
    });
}

Syms margins_of(Pipeline& pipeline, const std::vector<graph::Range>& ranges) {
    Syms margins;
    for (const graph::Range& range : ranges) {
        const Sym variable = pipeline.sym(range.variable);
        margins.insert(margins.end(), {variable - pipeline.sym(range.begin), pipeline.sym(range.end) - 1 - variable});
    }
    return margins;
}

Sym time_of(Pipeline& pipeline, const graph::Range& loop) {
    return pipeline.sym(loop.variable) * (loop.reversed ? -1 : 1);
}

std::string describe_dependence(Pipeline& pipeline, StageId update) {
    const Expr own = pipeline.read(update, pipeline.syms(pipeline.stage(update).site));
    for (const Access& access : own_accesses(pipeline, update)) {
        if (access.read != own)
            return fmt::format("each step reads {}, which another may write", spell(pipeline, access.read));
    }
    return fmt::format("several steps may write {}", spell(pipeline, own));
}

}  // namespace weft
