#include "compiler/bounds/guarded_reads.h"

#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/regions.h"
#include "compiler/index/conditional_spans.h"

namespace weft {
namespace {

bool is_guard(const graph::Node& node) { return node.op == Op::If && node.operands.size() == 3; }

Expr without_guards(Pipeline& pipeline, Expr root, index::Substitution& memo) {
    return transform(pipeline, root, memo,
                     [&](Expr expr) { return is_guard(pipeline[expr]) ? pipeline[expr].operands[1] : expr; });
}

/// Returns, for each stage, whether reading too much of it could refuse a run.
std::vector<bool> find_limited_stages(Pipeline& pipeline) {
    std::vector<bool> is_limited(pipeline.entry.stages.size());
    try {
        for (const Obligation& obligation : infer_regions(pipeline)) {
            if (obligation.kind == Obligation::Kind::Read || obligation.kind == Obligation::Kind::Update)
                is_limited[obligation.stage] = true;
        }
    } catch (const Error&) {
        is_limited.flip();  // An index has no range, which a condition may yet give it.
        return is_limited;
    }
    for (const StageId id : pipeline.order) {
        Stage& stage = pipeline.stage(id);
        if (stage.kind == StageKind::Update && is_limited[stage.source]) is_limited[id] = true;
        for (const Access& access : accesses_of(pipeline, stage)) {
            if (is_limited[pipeline[access.read].stage()]) is_limited[id] = true;
        }
    }
    return is_limited;
}

Box box_of_variables(Pipeline& pipeline, StageId id) {
    Box box;
    for (const Expr variable : pipeline.stage(id).variables)
        box.push_back(pipeline.region(id).box[axis_of(pipeline.stage(id), variable)]);
    return box;
}

/// Rewrites the reads of one stage whose region is known.
class Narrower {
  public:
    Narrower(Pipeline& pipeline, StageId id, const std::vector<bool>& is_limited, index::Substitution& unguarded)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          id_(id),
          is_limited_(is_limited),
          unguarded_(unguarded),
          spans_(algebra_, pipeline.stage(id).variables, box_of_variables(pipeline, id)) {}

    void narrow(Stage guarded) {
        if (guarded.filter && is_limited_[id_]) narrow_site(guarded);
        ExprList roots = guarded.site;
        roots.push_back(guarded.value);
        roots = inside_ranges(guarded.loops, roots);
        Stage& stage = pipeline_.stage(id_);
        stage.loops = guarded.loops;
        stage.value = roots.back();
        stage.site.assign(roots.begin(), roots.end() - 1);
    }

  private:
    /// A step that a filter rules out writes some element's own value back, so it may as well be one that exists.
    void narrow_site(Stage& update) {
        for (const graph::Range& loop : update.loops)
            ranges_.push_back({loop.variable, plain_form(loop.begin), plain_form(loop.end)});
        index::Substitution memo;
        const Expr own = pipeline_.read(id_, pipeline_.syms(update.site), update.location);
        Expr inside = narrow_read(own, plain_form(update.filter.value_or(0)), memo);
        ranges_.clear();
        if (pipeline_[inside].op == Op::If) {
            // At sizes where the filter never holds, no element need exist.
            graph::Range& last = update.loops.back();
            const Sym margin = pipeline_.sym(pipeline_[inside].operands[3]) - 1;
            if (!implies(pipeline_.region(id_).conditions, margin))
                last.end = algebra_.op(Op::Select, {all_hold(pipeline_, {margin}), last.end, last.begin});
            inside = pipeline_[inside].operands[1];
        }
        if (pipeline_[inside].op != Op::Read) {
            update.loops.back().end = update.loops.back().begin;  // The filter never holds.
            return;
        }
        update.site = settled_ = pipeline_[inside].operands;
        settled_.push_back(inside);
        update.value = replace_in(pipeline_, update.value, {{own, inside}});
    }

    /// Rewrites the ends of `ranges` in place, and returns `roots` rewritten.
    ExprList inside_ranges(std::vector<graph::Range>& ranges, ExprList roots) {
        for (graph::Range& range : ranges) {
            index::Substitution memo;
            const graph::Range plain = {range.variable, plain_form(range.begin), plain_form(range.end)};
            range = {range.variable, rewrite(range.begin, memo), rewrite(range.end, memo), range.reversed};
            ranges_.push_back(plain);
        }
        index::Substitution memo;
        for (Expr& root : roots) root = rewrite(root, memo);
        ranges_.resize(ranges_.size() - ranges.size());
        return roots;
    }

    Expr plain_form(Expr expr) { return without_guards(pipeline_, expr, unguarded_); }

    Expr rewrite(Expr expr, index::Substitution& memo) {
        if (std::ranges::count(settled_, expr) > 0) return expr;
        // A short table's read may have become arithmetic, which still has its guard.
        if (!algebra_.exprs.reads(expr)) return plain_form(expr);
        if (const auto found = memo.find(expr); found != memo.end()) return found->second;
        const graph::Node& node = pipeline_[expr];
        Expr result = 0;
        if (node.op == Op::Reduce) {
            std::vector<graph::Range> ranges = node.ranges();
            const Expr term = inside_ranges(ranges, {node.operands[0]})[0];
            result = algebra_.exprs.reduce(node.reduction(), term, ranges, node.location);
        } else if (is_guard(node)) {
            const Expr read = node.operands[1];
            result = pipeline_[read].op == Op::Read ? narrow_read(read, plain_form(node.operands[0]), memo)
                                                    : rewrite(read, memo);
        } else if (node.op == Op::Read) {
            result = narrow_read(expr, algebra_.boolean(true), memo);
        } else {
            ExprList operands = node.operands;
            for (Expr& operand : operands) operand = rewrite(operand, memo);
            result = algebra_.rebuild(node, std::move(operands));
        }
        return memo[expr] = result;
    }

    bool has_select(Expr subscript) const {
        bool found = false;
        for_each_node(pipeline_, {subscript}, [&](Expr part) {
            const graph::Node& node = pipeline_[part];
            const bool is_defined = node.op == Op::Read && pipeline_.stage(node.stage()).kind == StageKind::Pure;
            found = found || node.op == Op::Select || is_defined;
        });
        return found;
    }

    /// Whether a span lies within an axis, unless that is empty, of an array that has memory of its own.
    bool is_inside_stored_array(StageId id, size_t axis, const index::Span& span) {
        const Stage& stage = pipeline_.stage(id);
        if (!span.low || !span.high || !stage.shape || stage.kind == StageKind::Pure) return false;
        const Sym last = pipeline_.whole(id)[axis].high;
        return proves_at_most(min(pipeline_.number(0), last), *span.low) && proves_at_most(*span.high, last);
    }

    Expr narrow_read(Expr read, Expr guard, index::Substitution& memo) {
        const graph::Node& node = pipeline_[read];
        Syms subscripts;
        for (const Expr subscript : node.operands) subscripts.push_back(pipeline_.sym(rewrite(subscript, memo)));
        if (!is_limited_[node.stage()]) return pipeline_.read(node.stage(), subscripts, node.location);

        index::ConditionalSpans conditional(algebra_, spans_, ranges_);
        conditional.least_in_any_turn = [&](Sym value) { return least_in_any_turn(pipeline_, value); };
        Syms facts;
        conditional.add_facts(guard, true, facts);
        Syms inside;   // Of this one read.
        Syms happens;  // Of the whole run.
        for (const Sym fact : facts) {
            // Only `u32` data can pass this, and it says nothing of the sizes.
            if (algebra_.exprs.reads(fact.expr) && algebra_.range(fact.expr).high > INT32_MAX) continue;
            if (const auto most = conditional.where(fact, facts).high) happens.push_back(*most);
        }
        bool is_clamped = false;
        for (size_t axis = 0; axis < subscripts.size(); ++axis) {
            const Sym plain = pipeline_.sym(plain_form(node.operands[axis]));
            if ((node.stage() == id_ && is_free(pipeline_.stage(id_), axis)) ||
                (facts.empty() && !has_select(plain.expr)))
                continue;
            const index::Span wide = spans_.over(plain.expr, ranges_);
            const auto [low, high] = conditional.where(plain, facts);
            const bool raises = low && !(wide.low && proves_at_most(*low, *wide.low));
            const bool lowers = high && !(wide.high && proves_at_most(*wide.high, *high));
            if ((raises || lowers) && low && high) happens.push_back(*high - *low);
            // In a turn where the guard never holds, a clamp could move a subscript out of its array.
            if (!pipeline_.entry.loops.empty() && is_inside_stored_array(node.stage(), axis, wide)) continue;
            if (raises) inside.push_back(subscripts[axis] - *low);
            if (lowers) inside.push_back(*high - subscripts[axis]);
            // Nor should it move one further than it would go without the guard.
            const auto moves = [&](Sym end) { return least_in_any_turn(pipeline_, end) != end; };
            if (raises)
                subscripts[axis] = max(subscripts[axis], wide.high && moves(*low) ? min(*low, *wide.high) : *low);
            if (lowers)
                subscripts[axis] = min(subscripts[axis], wide.low && moves(*high) ? max(*high, *wide.low) : *high);
            is_clamped = is_clamped || raises || lowers;
        }
        std::erase_if(happens, [&](Sym condition) { return implies(pipeline_.region(id_).conditions, condition); });
        if (is_clamped || !happens.empty()) assume_no_wrapping(node, conditional.unwrapped);
        const Expr clamped = pipeline_.read(node.stage(), subscripts, node.location);
        return facts.empty() ? clamped : skipped_outside(clamped, std::move(inside), happens);
    }

    void assume_no_wrapping(const graph::Node& read, const std::vector<Bounds>& spans) {
        const Bounds limits = {pipeline_.number(INT32_MIN), pipeline_.number(INT32_MAX)};
        for (const Bounds& span : spans) {
            pipeline_.assumptions.push_back({Obligation::Kind::Arithmetic,
                                             pipeline_.entry.loops.empty() ? read.stage() : id_, 0, span, limits,
                                             pipeline_.region(id_).conditions, read.location});
        }
    }

    /// Returns the read where each of `inside` and `happens` is at least 0, and elsewhere any value that it might have.
    Expr skipped_outside(Expr read, Syms inside, const Syms& happens) {
        Sym size = pipeline_.number(1);
        for (const Sym condition : happens) size = min(size, condition + 1);
        inside.insert(inside.end(), happens.begin(), happens.end());
        const Type type = pipeline_[read].type;
        const index::Interval range = algebra_.range(read);
        const Expr unused = algebra_.exprs.integer(type, std::max(range.low, std::min<int64_t>(range.high, 0)));
        return algebra_.rebuild({Op::If, type}, {all_hold(pipeline_, inside), read, unused, size.expr});
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    StageId id_;
    const std::vector<bool>& is_limited_;
    index::Substitution& unguarded_;
    index::Spans spans_;
    std::vector<graph::Range> ranges_;
    ExprList settled_;  ///< A filtered update's site, and its read there.
};

}  // namespace

bool has_conditions_on_indices(const graph::Entry& entry) {
    for (Expr expr = 0; expr < entry.exprs.size(); ++expr) {
        const graph::Node& node = entry.exprs[expr];
        if (node.op == Op::If || (node.op == Op::Select && node.type == Type::I32)) return true;
    }
    return std::ranges::any_of(entry.stages, [](const Stage& stage) { return stage.filter.has_value(); });
}

void narrow_guarded_reads(Pipeline& pipeline) {
    const std::vector<Stage> guarded = pipeline.entry.stages;
    index::Substitution unguarded;
    for (Stage& stage : pipeline.entry.stages) {
        for (Expr* expr : expressions_of(stage)) *expr = without_guards(pipeline, *expr, unguarded);
    }
    const std::vector<bool> is_limited = find_limited_stages(pipeline);
    if (std::ranges::count(is_limited, true) > 0)
        infer_regions(pipeline, [&](StageId id) { Narrower(pipeline, id, is_limited, unguarded).narrow(guarded[id]); });
    pipeline.order.clear();
}

}  // namespace weft
