#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/analysis/thirds.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

using graph::Range;

constexpr double kLeastTerms = 1 << 26;  // Fewer would not repay a dispatch.
constexpr double kStep = 64;
constexpr double kTileSide = 128;
constexpr double kLeastPasses = 2;  // Of the tiles over an array, for its copy to pay.
constexpr int64_t kLeastRow = 32;

class Aligner {
  public:
    Aligner(Pipeline& pipeline, const Setting& setting) : pipeline_(pipeline), setting_(setting) {}

    void run() {
        for (const StageId id : std::vector(pipeline_.order)) {
            if (pipeline_.stage(id).kind == StageKind::Looped) copies_.clear();
            auto product = find_large_product(pipeline_, id, pipeline_.stage(id));
            if (!product || product->running || !has_units(*product)) continue;
            const ProductSize size = size_of(pipeline_, id, product->contraction);
            if (size.batch * size.rows * size.columns * size.depth < kLeastTerms) continue;
            if (std::min(size.rows, size.columns) >= kStep / 2) choose_inner_range(id, product->contraction);
            product = find_product(pipeline_, pipeline_.stage(id));
            if (!product || !(matrix_type(pipeline_, product->contraction) ||
                              gains_by_thirds(pipeline_, setting_.machine, id, *product)))
                continue;
            const Contraction& contraction = product->contraction;
            const double terms = size.batch * size.depth;
            const Expr inner = contraction.ranges.back().variable;
            align(id, contraction.left[0], inner, contraction.rows.back(),
                  terms * size.rows * std::ceil(size.columns / kTileSide));
            align(id, contraction.right[0], inner, contraction.columns.back(),
                  terms * size.columns * std::ceil(size.rows / kTileSide));
        }
    }

  private:
    bool has_units(const Product& product) const {
        return matrix_type(pipeline_, product.contraction) || suits_thirds(pipeline_, setting_.machine, product);
    }

    /// Puts last the range that fills the steps best. If none does, short ones are counted through as one.
    void choose_inner_range(StageId id, const Contraction& contraction) {
        constexpr double kWellFilled = 0.7;
        std::vector<Range> ranges = contraction.ranges;
        const auto filled = [&](const Range& range) {
            return share_filled(estimate_trips(pipeline_, id, {range}), kStep);
        };
        if (ranges.size() == 1 || filled(ranges.back()) >= kWellFilled) return;
        Expr term = contraction.term;
        if (const auto best = std::ranges::max_element(ranges, {}, filled); filled(*best) >= kWellFilled) {
            std::rotate(best, best + 1, ranges.end());
        } else {
            ranges = pipeline_[contraction.reduce].ranges();
            if (!join(ranges, term) || filled(ranges.back()) < kWellFilled * 0.8) return;
        }
        const Expr reduce = pipeline_.entry.exprs.reduce(graph::Reduction::Sum, term, ranges);
        Stage changed = pipeline_.stage(id);
        changed.value = replace_in(pipeline_, changed.value, {{contraction.reduce, reduce}});
        if (find_product(pipeline_, changed)) pipeline_.stage(id).value = changed.value;
    }

    /// Makes one range of the last few, as far as their lengths are constant.
    bool join(std::vector<Range>& ranges, Expr& term) {
        constexpr int64_t kLongEnough = 4 * static_cast<int64_t>(kStep);
        const auto length_of = [&](const Range& range) {
            return (pipeline_.sym(range.end) - pipeline_.sym(range.begin)).number().value_or(0);
        };
        auto first = ranges.end();
        int64_t count = 1;
        while (first != ranges.begin() && count < kLongEnough && length_of(first[-1]) > 0 &&
               length_of(first[-1]) < 1 << 20)
            count *= length_of(*--first);
        if (ranges.end() - first < 2) return false;
        const Sym joined = pipeline_.algebra.variable("term", {0, count - 1});
        index::Substitution places;
        int64_t stride = count;
        for (auto range = first; range != ranges.end(); ++range) {
            stride /= length_of(*range);
            places[range->variable] = (pipeline_.sym(range->begin) + joined / stride % length_of(*range)).expr;
        }
        term = pipeline_.algebra.substitute(term, places);
        ranges.erase(first, ranges.end());
        ranges.push_back({joined.expr, pipeline_.number(0).expr, pipeline_.number(count).expr});
        return true;
    }

    /// Whether aligned runs of the variable are aligned runs of the subscript.
    bool keeps_runs(Expr subscript, Expr variable, int64_t run) {
        const Sym own = pipeline_.algebra.variable("run") * run;
        index::Substitution first = {{variable, own.expr}};
        index::Substitution last = {{variable, (own + (run - 1)).expr}};
        const Sym start = pipeline_.sym(pipeline_.algebra.substitute(subscript, first));
        return (start % run).number() == 0 &&
               (pipeline_.sym(pipeline_.algebra.substitute(subscript, last)) - start).number() == run - 1;
    }

    /// `loads` counts the elements that all the tiles take of the operand.
    void align(StageId id, Expr operand, Expr inner, Expr across, double loads) {
        const std::vector<Access> accesses = accesses_in(pipeline_, {operand});
        if (accesses.size() != 1 || pipeline_[accesses[0].read].operands.empty()) return;
        const Expr read = accesses[0].read;
        const StageId source = pipeline_[read].stage();
        ExprList subscripts = pipeline_[read].operands;
        const int64_t run = setting_.machine.vector_bytes / bytes_of(pipeline_[read].type);
        const bool has_runs = keeps_runs(subscripts.back(), inner, run) || keeps_runs(subscripts.back(), across, run);
        if ((has_runs && has_aligned_rows(pipeline_, setting_.machine, source)) || pipeline_.stage(source).stored ||
            loads < kLeastPasses * pipeline_.estimate_points(pipeline_.region(source).box))
            return;
        const auto is_along = [&](Expr subscript) { return keeps_runs(subscript, inner, run); };
        const auto axis =
            has_runs ? std::ssize(subscripts) - 1 : std::ranges::find_if(subscripts, is_along) - subscripts.begin();
        if (axis == std::ssize(subscripts) ||
            pipeline_.estimate(pipeline_.region(source).box[axis].extent()) < kLeastRow)
            return;
        if (!copies_.contains({source, axis})) copies_[{source, axis}] = add_copy(source, axis, id);
        std::rotate(subscripts.begin() + axis, subscripts.begin() + axis + 1, subscripts.end());
        const Expr moved = pipeline_.read(copies_[{source, axis}], pipeline_.syms(subscripts));
        pipeline_.stage(id).value = replace_in(pipeline_, pipeline_.stage(id).value, {{read, moved}});
    }

    /// The copy has `axis` last.
    StageId add_copy(StageId source, ptrdiff_t axis, StageId consumer) {
        const auto move_last = [&](auto& list) {
            std::rotate(list.begin() + axis, list.begin() + axis + 1, list.end());
        };
        const StageId copy = pipeline_.add_copy(source, pipeline_.region(source), consumer);
        move_last(pipeline_.stage(copy).variables);
        if (auto& shape = pipeline_.stage(copy).shape) move_last(*shape);
        if (auto& region = pipeline_.regions[copy]) move_last(region->box);
        pipeline_.always_stored.insert(copy);
        return copy;
    }

    Pipeline& pipeline_;
    const Setting& setting_;
    std::map<std::pair<StageId, ptrdiff_t>, StageId> copies_;  ///< By source, and its axis that comes last.
};

}  // namespace

void align_operands(Pipeline& pipeline, const Setting& setting) {
    if (setting.machine.matrix_units != MatrixUnits::None) Aligner(pipeline, setting).run();
}

}  // namespace weft::transforms
