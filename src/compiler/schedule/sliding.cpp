#include "compiler/schedule/sliding.h"

#include <algorithm>

namespace weft {
namespace {

constexpr int64_t kMostRows = 1024;

/// A reader's view of the step: the rows of its own that it computes.
struct Reader {
    const Stage* stage = nullptr;
    Box rows;  ///< Its box, narrowed to one step on a sliding axis.
    std::vector<Access> accesses;
};

class Planner {
  public:
    Planner(Pipeline& pipeline, Layout& layout) : pipeline_(pipeline), algebra_(pipeline.algebra), layout_(layout) {}

    void run(const Group& group) {
        const size_t axis = group.slide_axis.value_or(0);
        Box rows = layout_.tiling.box;
        slack_ = pipeline_.region(group.head.stage).box[axis].high - rows[axis].low;
        rows[axis] = layout_.head_rows(group);
        readers_.push_back({&layout_.head, rows, accesses_of(pipeline_, layout_.head)});
        for (auto kept = layout_.members.rbegin(); kept != layout_.members.rend(); ++kept) {
            rows = kept->box;
            kept->ring = find_ring(*kept);
            if (const auto& ring = kept->ring) {
                rows[ring->axis] = {layout_.at_step(ring->lead, layout_.step - 1) + 1, ring->lead};
                kept->extents[ring->axis] = pipeline_.number(ring->rows);
            }
            readers_.push_back({&pipeline_.stage(kept->loops.stage), rows, accesses_in(pipeline_, {kept->value})});
        }
    }

  private:
    bool moves(Sym value) { return algebra_.depends_on(value.expr, layout_.step.expr); }

    /// Whether it grows with the step, and has no floor or ceiling.
    bool rises(Sym value) {
        const auto& terms = value.linear().terms;
        return moves(value) && std::all_of(terms.begin(), terms.end(), [&](const index::Term& term) {
                   const graph::Node& node = pipeline_[term.atom];
                   if (!moves({&algebra_, term.atom})) return true;
                   if (term.factor < 0 || node.op == Op::Variable) return term.factor > 0;
                   if (node.op != Op::Div && node.op != Op::Min && node.op != Op::Max) return false;
                   const Op op = node.op;
                   const Syms sides = pipeline_.syms(ExprList(node.operands));
                   return rises(sides[0]) && (op == Op::Div ? sides[1].number() > 0 : rises(sides[1]));
               });
    }

    /// A remainder falls as well as rises, so it stands at whichever end widens the rows.
    Sym without_remainders(Sym subscript, bool is_lead) {
        for (const index::Term& term : std::vector(subscript.linear().terms)) {
            const index::Interval range = algebra_.range(term.atom);
            if (pipeline_[term.atom].op != Op::Rem || !range.within({0, kMostRows})) continue;
            subscript = subscript + (pipeline_.number(is_lead == (term.factor > 0) ? range.high : range.low) -
                                     Sym{&algebra_, term.atom}) *
                                        term.factor;
        }
        return subscript;
    }

    /// Takes a border's clamp off a subscript, leaving one that is no lower (for a lead), or that is lower only where
    /// the producer has no more rows to make (for a trail).
    Sym unclamp(Sym subscript, Sym last_row, bool is_lead) {
        const graph::Node& node = pipeline_[subscript.expr];
        if (node.op != Op::Min && node.op != Op::Max) return without_remainders(subscript, is_lead);
        const bool first_is_limit = algebra_.variables_of(node.operands[0]).empty();
        const Sym limit = pipeline_.sym(node.operands[first_is_limit ? 0 : 1]);
        const Sym inner = pipeline_.sym(node.operands[first_is_limit ? 1 : 0]);
        if (!algebra_.is_fixed(limit.expr)) return subscript;
        if (node.op == Op::Min)
            return is_lead || proves_at_most(last_row, limit) ? unclamp(inner, last_row, is_lead) : subscript;
        const int64_t lift = is_lead ? std::max<int64_t>(algebra_.upper_bound(limit - inner), 0) : 0;
        return lift < kMostRows ? unclamp(inner, last_row, is_lead) + lift : subscript;
    }

    /// The rows of a member that one step reads, if they all move with the step.
    std::optional<Bounds> rows_read(StageId id, size_t axis) {
        const Sym last_row = pipeline_.region(id).box[axis].high;
        Box read;
        for (const Reader& reader : readers_) {
            index::Spans spans(algebra_, reader.stage->variables, reader.rows);
            for (const Access& access : reader.accesses) {
                if (pipeline_[access.read].stage() != id) continue;
                const Sym subscript = pipeline_.sym(pipeline_[access.read].operands[axis]);
                const auto trail = spans.over(unclamp(subscript, last_row, false).expr, access.ranges).low;
                const auto lead = spans.over(unclamp(subscript, last_row, true).expr, access.ranges).high;
                if (!trail || !lead || !rises(*trail) || !rises(*lead)) return std::nullopt;
                read = hull(read, {{*trail, *lead}});
            }
        }
        return read.empty() ? std::nullopt : std::optional(read[0]);
    }

    /// Knows that a tile starts inside the head's region, so that a clamp to the last row leaves its first ones alone.
    bool is_at_most(Sym row, Sym limit) {
        if (proves_at_most(row, limit) || proves_at_most(row + slack_, limit)) return true;
        const auto& terms = limit.linear().terms;
        if (terms.size() != 1 || terms[0].factor != 1) return false;
        const graph::Node& node = pipeline_[terms[0].atom];
        const Sym rest = row - limit.linear().constant;
        const auto is_below = [&](Expr side) { return is_at_most(rest, pipeline_.sym(side)); };
        return node.op == Op::Min ? std::ranges::all_of(node.operands, is_below)
                                  : node.op == Op::Max && std::ranges::any_of(node.operands, is_below);
    }

    std::optional<Kept::Ring> find_ring(const Kept& kept) {
        for (size_t axis = 0; axis < kept.box.size(); ++axis) {
            if (axis == kept.loops.vector_axis) continue;
            const auto read = rows_read(kept.loops.stage, axis);
            if (!read) continue;
            const int64_t rows = algebra_.upper_bound(read->extent());
            if (rows > kMostRows) continue;
            // Before the first step, the lead must be short of every row that the tile needs.
            const Sym first_row = max(kept.box[axis].low, pipeline_.region(kept.loops.stage).box[axis].low);
            for (int64_t warm_up = 0; warm_up <= kMostRows; warm_up += 1 + warm_up / 8) {
                if (!is_at_most(layout_.at_step(read->high, pipeline_.number(-warm_up - 1)) + 1, first_row)) continue;
                layout_.warm_up = std::max(layout_.warm_up, warm_up);
                return Kept::Ring{axis, read->high, std::max<int64_t>(rows, 1)};
            }
        }
        return std::nullopt;
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    Layout& layout_;
    Sym slack_;  ///< From the tile's first row to the head's last, which is never negative.
    std::vector<Reader> readers_;
};

}  // namespace

void plan_sliding(Pipeline& pipeline, const Group& group, Layout& layout) { Planner(pipeline, layout).run(group); }

}  // namespace weft
