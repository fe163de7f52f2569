// A window may be written by its places, as in `for k in max(i - 3, 0)..i + 1`. Written by its offsets, it has one
// range for all elements, so lanes share a loop and the later passes see a window.
#include <algorithm>

#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

/// An end of a range: a fixed distance from a variable, unless it is held at a fixed limit.
struct End {
    Sym offset;
    std::optional<Sym> limit;
};

class Centrer {
  public:
    Centrer(Pipeline& pipeline, StageId id) : pipeline_(pipeline), algebra_(pipeline.algebra), id_(id) {}

    Expr centre(Expr reduce) {
        const graph::Node node = pipeline_[reduce];
        term_ = node.operands[0];
        std::vector<graph::Range> ranges = node.ranges();
        if (node.reduction() >= graph::Reduction::ArgMin || (pipeline_.strict_float && is_float(node.type)) ||
            pipeline_[term_].type != node.type || !outer_reductions(pipeline_, {term_}).empty())
            return reduce;
        bool is_changed = false;
        for (graph::Range& range : ranges) {
            const auto follows = [&](const graph::Range& other) {
                return algebra_.depends_on(other.begin, range.variable) ||
                       algebra_.depends_on(other.end, range.variable);
            };
            if (std::ranges::any_of(ranges, follows)) continue;
            for (size_t axis = 0; axis < pipeline_.stage(id_).rank; ++axis)
                is_changed = centre_on(range, axis) || is_changed;
        }
        if (!is_changed) return reduce;
        if (!inside_.empty())
            term_ = only_where(pipeline_, inside_, algebra_.exprs.unfused(term_),
                               algebra_.exprs.constant(graph::identity_of(node.reduction(), node.type)));
        return algebra_.exprs.reduce(node.reduction(), term_, ranges, node.location);
    }

  private:
    /// `holds` is the operation that would hold it at a limit.
    std::optional<End> as_end(Expr end, Sym variable, Op holds) const {
        const Sym whole = pipeline_.sym(end);
        if (algebra_.is_fixed((whole - variable).expr)) return End{whole - variable};
        for (const index::Term& term : std::vector(whole.linear().terms)) {
            const graph::Node node = pipeline_[term.atom];
            const Sym rest = whole - pipeline_.sym(term.atom);
            if (node.op != holds || !algebra_.is_fixed(rest.expr)) continue;
            const size_t side = algebra_.is_fixed(node.operands[0]) ? 0 : 1;
            const End found{pipeline_.sym(node.operands[1 - side]) - variable + rest,
                            pipeline_.sym(node.operands[side]) + rest};
            if (algebra_.is_fixed(node.operands[side]) && algebra_.is_fixed(found.offset.expr)) return found;
        }
        return std::nullopt;
    }

    /// Whether a read has the two on different axes, as a band of a matrix does.
    bool reads_band(Expr own, Expr step) const {
        return std::ranges::any_of(accesses_in(pipeline_, {term_}), [&](const Access& access) {
            return algebra_.depends_on(access.read, step) &&
                   std::ranges::any_of(pipeline_[access.read].operands, [&](Expr subscript) {
                       return algebra_.depends_on(subscript, own) && !algebra_.depends_on(subscript, step);
                   });
        });
    }

    /// Returns false if the range does not move with the axis.
    bool centre_on(graph::Range& range, size_t axis) {
        const Sym own = pipeline_.sym(pipeline_.stage(id_).variables[axis]);
        const auto first = as_end(range.begin, own, Op::Max);
        const auto last = as_end(range.end, own, Op::Min);
        if (!first || !last || reads_band(own.expr, range.variable)) return false;
        // A window may be far longer than its limits allow. No element needs the offsets beyond these.
        const Bounds places = pipeline_.region(id_).box[axis];
        const Sym begin = first->limit ? max(first->offset, *first->limit - places.high) : first->offset;
        const Sym end = last->limit ? min(last->offset, *last->limit - places.low) : last->offset;
        const Expr offset = pipeline_.variables_over({{begin, end - 1}}, {range.variable})[0];
        const Sym place = own + pipeline_.sym(offset);
        if (first->limit) inside_.push_back(place - *first->limit);
        if (last->limit) inside_.push_back(*last->limit - 1 - place);
        index::Substitution moved = {{range.variable, place.expr}};
        term_ = algebra_.substitute(term_, moved);
        range = {offset, begin.expr, end.expr};
        return true;
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    Expr term_ = 0;
    Syms inside_;  ///< The term counts where each of these is at least 0.
};

}  // namespace

void centre_ranges(Pipeline& pipeline) {
    for (const StageId id : pipeline.order) {
        if (pipeline.stage(id).kind != StageKind::Pure) continue;
        replace_reductions(pipeline, id, [&](Expr reduce) { return Centrer(pipeline, id).centre(reduce); });
    }
}

}  // namespace weft::transforms
