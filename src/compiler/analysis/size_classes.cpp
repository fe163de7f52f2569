#include "compiler/analysis/size_classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/normalise.h"

namespace weft {
namespace {

using Sizes = std::set<Expr>;  // Dimensions and integer parameters.

class Proposer {
  public:
    explicit Proposer(Pipeline& pipeline) : pipeline_(pipeline) {}

    std::vector<SizeClass> run() {
        for (const StageId id : pipeline_.order) find_ranges(pipeline_.stage(id));
        for (const graph::Parameter& parameter : pipeline_.entry.parameters) {
            if (parameter.result) find_results(parameter);
        }
        for (const int64_t count : {1, 3, 4}) add(channels_, count, count, count);
        add(rows_, 0, 16, 14, true);
        add(rows_, 0, 32, 28, true);
        add(windows_, 12, INT32_MAX, 32);
        if (reduced_.empty()) return std::move(classes_);

        add(leading_, 1, 1, 1);
        add(leading_, 0, 16, 8);
        if (rows_.empty()) add(last_, 0, 16, 16);
        add(reduced_, 0, reduced_.size() == 1 ? 32 : 16, reduced_.size() == 1 ? 16 : 7, true);
        Sizes results = leading_;
        results.insert(last_.begin(), last_.end());
        if (add(results, 0, results.size() == 1 ? 1024 : 256, results.size() == 1 ? 64 : share(4096, results))) {
            for (const Expr size : reduced_) suppose(classes_.back(), size, share(65536, reduced_));
        }
        return std::move(classes_);
    }

  private:
    /// Returns what each of the sizes is, if together they multiply to `total`.
    static int64_t share(double total, const Sizes& sizes) {
        return std::llround(std::pow(total, 1.0 / static_cast<double>(sizes.size())));
    }

    Sizes sizes_in(const ExprList& roots) const {
        Sizes sizes;
        for_each_node(pipeline_, roots, [&](Expr expr) {
            const Op op = pipeline_[expr].op;
            if ((op == Op::Dimension || op == Op::Parameter) && is_integer(pipeline_[expr].type)) sizes.insert(expr);
        });
        return sizes;
    }

    void find_ranges(Stage& stage) {
        for_each_node(pipeline_, roots_of(stage), [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            if (node.op == Op::Read && node.operands != places_of(stage)) moves_elements_ = true;
            for (const graph::Range& range : node.op == Op::Reduce ? node.ranges() : std::vector<graph::Range>()) {
                const Sym length = pipeline_.sym(range.end) - pipeline_.sym(range.begin);
                const bool is_window = pipeline_.estimate(length) <= 3 * kLikelyScalar;
                (is_window ? windows_ : reduced_).merge(sizes_in({length.expr}));
            }
        });
    }

    void find_results(const graph::Parameter& output) {
        const size_t rank = output.shape.size();
        const bool has_bytes = is_integer(output.type) && bytes_of(output.type) <= 2;
        for (size_t axis = 0; axis < rank; ++axis) {
            for (const Expr size : sizes_in({output.shape[axis].value})) {
                if (reduced_.contains(size) || windows_.contains(size)) continue;
                const bool is_last = axis + 1 == rank;
                (is_last ? last_ : leading_).insert(size);
                if (is_last && rank >= 3 && (has_bytes || (rank == 3 && moves_elements_ && reduced_.empty())))
                    channels_ = {size};
                if (rank >= 4 && axis + 2 >= rank && !has_bytes) rows_.insert(size);
            }
        }
    }

    const std::string& name_of(Expr size) const {
        const graph::Node& node = pipeline_[size];
        return node.op == Op::Dimension ? pipeline_.entry.dimensions[node.immediate].name
                                        : pipeline_.entry.parameters[node.immediate].name;
    }

    void suppose(SizeClass& made, Expr size, int64_t value) const {
        made.typical.push_back({name_of(size), value, value});
    }

    bool add(const Sizes& sizes, int64_t low, int64_t high, int64_t typical, bool has_short_rows = false) {
        if (sizes.empty()) return false;
        SizeClass& made = classes_.emplace_back(SizeClass{.has_short_rows = has_short_rows});
        for (const Expr size : sizes) {
            made.limits.push_back({name_of(size), low, std::min(high, pipeline_.algebra.range(size).high)});
            suppose(made, size, typical);
        }
        return true;
    }

    Pipeline& pipeline_;
    Sizes reduced_;   ///< They size long reductions.
    Sizes windows_;   ///< They size short ones.
    Sizes leading_;   ///< They size outputs, on an axis before the last.
    Sizes last_;      ///< Likewise, on the last.
    Sizes rows_;      ///< The last two axes of feature maps.
    Sizes channels_;  ///< The last axis of an image.
    bool moves_elements_ = false;
    std::vector<SizeClass> classes_;
};

}  // namespace

bool SizeClass::holds(const ShapeProfile& call) const {
    return std::ranges::all_of(limits, [&](const ShapeLimit& limit) {
        const auto given = std::ranges::find(call, limit.name, &ShapeLimit::name);
        return given != call.end() && given->low >= limit.low && given->high <= limit.high;
    });
}

std::vector<SizeClass> propose_size_classes(Pipeline& pipeline) { return Proposer(pipeline).run(); }

}  // namespace weft
