// A sum of products whose range moves with its rows or its columns, as under a causal or a triangular matrix, is no
// product: neighbours do not share their terms. Blocks of them do, if zeros pad each one's range to that of its block.
#include <algorithm>
#include <cmath>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/running_maxima.h"

namespace weft::transforms {
namespace {

using graph::Range;
using graph::Reduction;

constexpr const char* kSuffix = ".blocks";
constexpr int64_t kLongestBlock = 128;
constexpr int kMostOpened = 32;
constexpr double kLeastTerms = 24;
constexpr double kMostPadding = 4;  // A block's terms, over those of one element.

class Blocker {
  public:
    Blocker(Pipeline& pipeline, const Setting& setting, StageId id, Expr reduce)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          setting_(setting),
          id_(id),
          stage_(pipeline.stage(id)),
          region_(pipeline.region(id)),
          reduce_(reduce),
          range_(pipeline[reduce].ranges()[0]) {}

    /// Returns whether it has changed the stage.
    bool run() {
        if (!find_axis() || !find_contraction() || !cut_into_blocks()) return false;
        // The blocks take in what keeps a NaN, such as the division by the row's total and the rounding of the result.
        Expr part = keeps_nan(stage_.value) ? stage_.value : reduce_;
        std::optional<Expr> running = as_running(part);
        if (!running && part != reduce_) running = as_running(part = reduce_);
        const StageId blocks = pipeline_.add_pure(id_, kSuffix, blocked_region_, blocked_variables_,
                                                  running ? *running : with_operand_masked());
        pipeline_.always_stored.insert(blocks);
        const Expr padded = pipeline_.read(blocks, place_);
        const Expr term = running ? spelt_out(contraction_.term) : contraction_.term;
        const Expr result = is_float(pipeline_[part].type) ? mended(padded, part, term) : padded;
        pipeline_.stage(id_).value = replace_in(pipeline_, stage_.value, {{part, result}});
        if (running) {
            const auto restate = [&](Expr value) { return with_exponents_masked(value); };
            add_riders(pipeline_, setting_, blocks,
                       {rows_of(region_),
                        {stage_.variables.begin(), stage_.variables.end() - 1},
                        {place_.begin(), place_.end() - 1},
                        restate});
        }
        return true;
    }

  private:
    /// The one axis with which the range moves.
    bool find_axis() {
        if (!algebra_.is_exact(range_.begin) || !algebra_.is_exact(range_.end)) return false;
        std::vector<size_t> axes;
        for (size_t axis = 0; axis < stage_.rank; ++axis) {
            const Expr variable = stage_.variables[axis];
            if (algebra_.depends_on(range_.begin, variable) || algebra_.depends_on(range_.end, variable))
                axes.push_back(axis);
        }
        axis_ = axes.empty() ? 0 : axes[0];
        return axes.size() == 1 && estimate_trips(pipeline_, id_, {range_}) >= kLeastTerms;
    }

    /// The range that holds those of all the elements from `low` to `high` along the axis.
    std::optional<Range> hull(Sym low, Sym high) {
        index::Spans spans(algebra_, {stage_.variables[axis_]}, {{low, high}});
        const auto [begin, end] = std::pair(spans.of(range_.begin).low, spans.of(range_.end).high);
        if (!begin || !end) return std::nullopt;
        return Range{range_.variable, begin->expr, end->expr};
    }

    /// Whether the padded sum is a large product, and reads nothing that is not there.
    bool find_contraction() {
        const auto whole = hull(region_.box[axis_].low, region_.box[axis_].high);
        if (!whole) return false;
        const Expr padded = algebra_.exprs.reduce(Reduction::Sum, pipeline_[reduce_].operands[0], {*whole});
        const auto found = as_contraction(pipeline_, padded, stage_.variables);
        if (!found || !found->is_sum_of_products || !size_of(pipeline_, id_, *found).is_large()) return false;
        contraction_ = *found;
        moves_with_rows_ = std::ranges::count(found->rows, stage_.variables[axis_]) > 0;
        Syms facts = region_.conditions;
        facts.push_back(pipeline_.sym(whole->end) - pipeline_.sym(whole->begin) - 1);
        const auto lies_in = [](const Bounds& part, const Bounds& all) {
            return proves_at_most(all.low, part.low) && proves_at_most(part.high, all.high);
        };
        const auto is_there = [&](const Access& access) {
            const Region& held = pipeline_.region(pipeline_[access.read].stage());
            return std::ranges::all_of(held.conditions, [&](Sym condition) { return implies(facts, condition); }) &&
                   std::ranges::equal(footprint(pipeline_, access, stage_, region_.box), held.box, lies_in);
        };
        return (moves_with_rows_ || std::ranges::count(found->columns, stage_.variables[axis_]) > 0) &&
               std::ranges::all_of(accesses_in(pipeline_, {padded}), is_there);
    }

    /// Puts an axis that counts the blocks before the one that they cut. The last block repeats the last element.
    bool cut_into_blocks() {
        const auto [low, high] = region_.box[axis_];
        int64_t length = kLongestBlock;
        if (const auto extent = (high - low + 1).number()) {
            const int64_t count = (*extent - 1) / kLongestBlock + 1;
            length = *round_up(pipeline_.number((*extent - 1) / count + 1), setting_.machine.is_gpu ? 64 : 16).number();
        }
        const auto at = static_cast<ptrdiff_t>(axis_);
        blocked_region_ = region_;
        Box& box = blocked_region_.box;
        box[axis_] = {pipeline_.number(0), min(high - low, pipeline_.number(length - 1))};
        box.insert(box.begin() + at, {pipeline_.number(0), (high - low) / length});
        blocked_variables_ = stage_.variables;
        blocked_variables_.insert(blocked_variables_.begin() + at, algebra_.variable("block").expr);
        blocked_variables_ = pipeline_.variables_over(box, blocked_variables_);

        const Sym first = low + pipeline_.sym(blocked_variables_[axis_]) * length;
        for (size_t axis = 0; axis < stage_.rank; ++axis)
            into_blocks_[stage_.variables[axis]] = blocked_variables_[axis < axis_ ? axis : axis + 1];
        into_blocks_[stage_.variables[axis_]] = min(first + pipeline_.sym(blocked_variables_[axis_ + 1]), high).expr;
        place_ = pipeline_.syms(stage_.variables);
        const Sym offset = place_[axis_] - low;
        place_[axis_] = offset % length;
        place_.insert(place_.begin() + at, offset / length);

        const auto shared = hull(first, min(first + (length - 1), high));
        if (!shared) return false;
        shared_ = *shared;
        const double terms = estimate_trips(pipeline_, id_, {range_});
        return terms + std::min<double>(static_cast<double>(length), pipeline_.estimate_points({{low, high}})) <=
               kMostPadding * terms;
    }

    /// `value` where the term is one of the element's own, and otherwise `padding`.
    Expr masked(Expr value, Expr variable, double padding) {
        const Sym place = pipeline_.sym(variable);
        const Expr is_own = algebra_.op(
            Op::And, {at_most(pipeline_.sym(range_.begin), place), at_most(place + 1, pipeline_.sym(range_.end))});
        const Type type = pipeline_[value].type;
        const Expr absent = algebra_.exprs.constant(is_float(type) ? Scalar::of_float(type, padding) : Scalar{type, 0});
        return algebra_.op(Op::Select, {is_own, value, absent});
    }

    Expr in_blocks(Expr value) {
        index::Substitution renamed = into_blocks_;
        return algebra_.substitute(value, renamed);
    }

    Expr with_operand_masked() {
        // Masked before it is widened, it still suits matrix units.
        const Expr operand = (moves_with_rows_ ? contraction_.left : contraction_.right)[0];
        const Expr narrow = narrow_form(pipeline_, operand);
        graph::Node term = pipeline_[contraction_.term];
        *std::ranges::find(term.operands, operand) = algebra_.cast(term.type, masked(narrow, range_.variable, 0));
        return in_blocks(algebra_.exprs.reduce(Reduction::Sum, algebra_.exprs.make(term), {shared_}));
    }

    bool has_own_range(Expr expr) {
        if (pipeline_[expr].op != Op::Reduce) return false;
        const std::vector<Range> ranges = pipeline_[expr].ranges();
        return ranges.size() == 1 && ranges[0].begin == range_.begin && ranges[0].end == range_.end;
    }

    /// Gives all the reductions over the range that of the block, with -inf for the exponents that are added. That
    /// keeps the value only if the others are sums of weights, which `add_riders` and `as_running` go on to check.
    std::optional<Expr> with_exponents_masked(Expr value) {
        value = gather_rows(pipeline_, value, range_, stage_.variables.back());
        ExprList reductions;
        for_each_node(pipeline_, {value}, [&](Expr expr) {
            if (has_own_range(expr)) reductions.push_back(expr);
        });
        if (reductions.empty() || pipeline_[reductions[0]].reduction() != Reduction::Max) return std::nullopt;
        const graph::Node peak = pipeline_[reductions[0]];
        index::Substitution exponents;
        for (const Expr reduce : reductions) {
            const Expr variable = pipeline_[reduce].ranges()[0].variable;
            index::Substitution renamed = {{peak.ranges()[0].variable, variable}};
            const Expr exponent = algebra_.substitute(peak.operands[0], renamed);
            if (reduce != reductions[0] && !is_sum_of_weights(reduce, exponent, reductions[0])) return std::nullopt;
            exponents[exponent] = masked(exponent, variable, -INFINITY);
        }
        index::Substitution memo;
        return in_blocks(transform(pipeline_, replace_in(pipeline_, value, exponents), memo, [&](Expr expr) {
            if (!has_own_range(expr)) return expr;
            const graph::Node node = pipeline_[expr];
            return algebra_.exprs.reduce(node.reduction(), node.operands[0],
                                         {{node.ranges()[0].variable, shared_.begin, shared_.end}});
        }));
    }

    /// Whether it is the product, or else a plain sum of `exp(exponent - peak)`. Any other factor of a row's sum might
    /// not be finite in the padding.
    bool is_sum_of_weights(Expr reduce, Expr exponent, Expr peak) {
        Expr term = pipeline_[reduce].operands[0];
        while (pipeline_[term].op == Op::Cast) term = pipeline_[term].operands[0];
        return pipeline_[reduce].reduction() == Reduction::Sum &&
               (algebra_.depends_on(reduce, stage_.variables.back()) ||
                term == algebra_.op(Op::Exp, {algebra_.op(Op::Sub, {exponent, peak})}));
    }

    /// Whether a value is NaN if the sum is.
    bool keeps_nan(Expr value) const {
        const graph::Node& node = pipeline_[value];
        const bool scales = is_float(node.type) && (node.op == Op::Cast || node.op == Op::Mul || node.op == Op::Div);
        return value == reduce_ || (scales && keeps_nan(node.operands[0]));
    }

    /// Returns the blocks of `part` as one pass with a running maximum, if it has that form.
    std::optional<Expr> as_running(Expr part) {
        const bool may_run = moves_with_rows_ && pipeline_[reduce_].type == Type::F32;
        const auto padded = may_run ? with_exponents_masked(part) : std::nullopt;
        if (!padded) return std::nullopt;
        Stage blocks{.rank = stage_.rank + 1, .variables = blocked_variables_, .value = *padded};
        auto product = find_product(pipeline_, blocks);
        if (!product) return std::nullopt;
        const Expr sum = product->contraction.reduce;
        blocks.value = replace_in(pipeline_, blocks.value, {{sum, factorise(pipeline_, sum)}});
        product = find_product(pipeline_, blocks);
        // The scheduler is asked of the columns alone, which the stage shares.
        const bool runs = product && product->running && outer_reductions(pipeline_, {product->result}).empty() &&
                          setting_.fits_one_pass(id_, {contraction_});
        return runs ? std::optional(blocks.value) : std::nullopt;
    }

    /// Spells out the stages of scores and weights, so that none is stored for the term.
    Expr spelt_out(Expr term) {
        index::Substitution memo;
        return transform(pipeline_, term, memo, [&](Expr expr) {
            const graph::Node read = pipeline_[expr];
            const auto varies = [&](Expr variable) { return algebra_.depends_on(expr, variable); };
            if (read.op != Op::Read || !varies(range_.variable) || !varies(stage_.variables[axis_])) return expr;
            const Stage stage = pipeline_.stage(read.stage());
            if (stage.kind != StageKind::Pure || pipeline_.always_stored.contains(read.stage()) ||
                ++opened_ > kMostOpened)
                return expr;
            return spelt_out(at_point(pipeline_, stage, stage.value, pipeline_.syms(read.operands)));
        });
    }

    /// A zero of the padding makes NaN of an operand that is not finite, so each NaN is computed again as written.
    Expr mended(Expr padded, Expr part, Expr term) {
        const Expr is_spoilt =
            algebra_.op(Op::IsNan, {is_half(pipeline_[padded].type) ? algebra_.cast(Type::F32, padded) : padded});
        const Sym end = select(is_spoilt, pipeline_.sym(range_.end), pipeline_.sym(range_.begin));
        const Expr again = algebra_.exprs.reduce(Reduction::Sum, term, {{range_.variable, range_.begin, end.expr}});
        return algebra_.op(Op::Select, {is_spoilt, replace_in(pipeline_, part, {{reduce_, again}}), padded});
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Setting& setting_;
    StageId id_;
    Stage stage_;
    Region region_;
    Expr reduce_;
    Range range_;

    int opened_ = 0;
    size_t axis_ = 0;
    Contraction contraction_;  ///< Over the range that holds every element's.
    bool moves_with_rows_ = false;
    Region blocked_region_;
    ExprList blocked_variables_;
    index::Substitution into_blocks_;  ///< The stage's variables, in those.
    Syms place_;                       ///< The other way round.
    Range shared_;                     ///< Of a block.
};

}  // namespace

void block_moving_ranges(Pipeline& pipeline, const Setting& setting) {
    if (pipeline.strict_float) return;
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& stage = pipeline.stage(id);
        if (stage.kind != StageKind::Pure || stage.rank < 2 || stage.rank >= 8 ||
            !setting.permissions.may_replace(pipeline, id, kSuffix))
            continue;
        for (const Expr reduce : outer_reductions(pipeline, {stage.value})) {
            const graph::Node& node = pipeline[reduce];
            if (node.reduction() == Reduction::Sum && node.ranges().size() == 1 &&
                Blocker(pipeline, setting, id, reduce).run())
                break;
        }
    }
}

}  // namespace weft::transforms
