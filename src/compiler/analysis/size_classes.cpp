#include "compiler/analysis/size_classes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/scan.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/normalise.h"

namespace weft {
namespace {

using Sizes = std::set<Expr>;  // Dimensions and integer parameters.

class Proposer {
  public:
    explicit Proposer(Pipeline& pipeline) : pipeline_(pipeline) {}

    std::vector<SizeClass> run(const Machine& machine) {
        for (const StageId id : pipeline_.order) find_ranges(id);
        for (const graph::Parameter& parameter : pipeline_.entry.parameters) {
            if (parameter.result) find_results(parameter);
        }
        for (const int64_t count : {1, 3, 4}) add(channels_, count, count, count);
        // A CPU takes far longer over a row of three elements than its price says.
        for (SizeClass& sizes : classes_) sizes.least_gain = machine.is_gpu ? sizes.least_gain : 0.9;
        add(rows_, 0, 16, 14, true);
        add(rows_, 0, 32, 28, true);
        add(windows_, 12, INT32_MAX, 32);
        if (reduced_.empty() && machine.streams_stores) add_past_caches();
        if (reduced_.empty()) return std::move(classes_);

        // A GPU holds all of an attention head in one tile, so it needs a bound on its size.
        for (const int64_t most : {64, 128}) add(machine.is_gpu ? find_heads() : Sizes(), 0, most, most);
        add(leading_, 1, 1, 1);
        add(leading_, 0, 16, 8);
        if (rows_.empty()) add(last_, 0, 16, 16);
        add(reduced_, 0, reduced_.size() == 1 ? 32 : 16, reduced_.size() == 1 ? 16 : 7, true);
        add_few_results();
        add_some_results();
        add_many_results();
        return std::move(classes_);
    }

  private:
    /// Returns what each of the sizes is, if together they multiply to `total`.
    static int64_t share(double total, const auto& sizes) {
        return std::llround(std::pow(total, 1.0 / static_cast<double>(sizes.size())));
    }

    /// Returns the sizes of the inputs' rows, if some of those are multiplied together and exponentials follow.
    Sizes find_heads() const {
        std::multiset<Expr> rows;
        Sizes others;
        for (const graph::Parameter& parameter : pipeline_.entry.parameters) {
            for (size_t axis = 0; is_float(parameter.type) && axis < parameter.shape.size(); ++axis) {
                const Sizes sizes = sizes_in({parameter.shape[axis].value});
                if (axis + 1 < parameter.shape.size() || axis == 0) {
                    others.insert(sizes.begin(), sizes.end());
                } else if (!parameter.result) {
                    rows.insert(sizes.begin(), sizes.end());
                }
            }
        }
        Sizes heads(rows.begin(), rows.end());
        std::erase_if(heads, [&](Expr size) { return others.contains(size); });
        const auto is_multiplied = [&](Expr size) { return rows.count(size) > 1 && reduced_.contains(size); };
        return has_exponential_ && std::ranges::any_of(heads, is_multiplied) ? heads : Sizes();
    }

    /// Too few to fill the machine, so that their terms must be shared out.
    void add_few_results() {
        constexpr int64_t kMostResults = 1 << 14;
        const int64_t least = share(2048, terms_);
        if (!add(terms_, least, INT32_MAX, share(1 << 17, terms_))) return;
        for (const Expr size : results_)
            suppose(classes_.back(), size, share(results_.size() == 1 ? 256 : 4096, results_));
        limit_product(results_, 0, results_.size() == 1 ? 1024 : kMostResults);
    }

    /// Too few for large tiles.
    void add_some_results() {
        if (results_.empty()) return;
        const bool is_single = results_.size() == 1;
        SizeClass& made = classes_.emplace_back();
        for (const Expr size : results_) suppose(made, size, is_single ? 256 : share(1 << 14, results_));
        for (const Expr size : terms_) suppose(made, size, share(512, terms_));
        limit_product(results_, 0, is_single ? 640 : 1 << 17);
    }

    /// Enough to fill it, each with too few terms for a team.
    void add_many_results() {
        if (results_.empty() || !add(terms_, 0, share(1024, terms_), share(128, terms_), true)) return;
        for (const Expr size : results_) suppose(classes_.back(), size, share(1 << 20, results_));
        limit_product(results_, 1 << 16, INT32_MAX);
    }

    /// So large that the results are better written past the caches.
    void add_past_caches() {
        Sizes sizes = leading_;
        sizes.insert(last_.begin(), last_.end());
        constexpr size_t kMostStages = 10;  // More hide the stores behind their work. The price does not see this gain.
        if (sizes.empty() || !channels_.empty() || pipeline_.order.size() > kMostStages) return;
        double each = 0;  // The arguments' bytes, for each point of those sizes.
        for (const StageId id : pipeline_.order) {
            if (pipeline_.stage(id).kind == StageKind::Input) each += bytes_in(id);
        }
        for (const graph::Parameter& parameter : pipeline_.entry.parameters)
            each += parameter.result ? bytes_in(*parameter.result) : 0;
        for (const Expr size : sizes)
            each /= static_cast<double>(std::max<int64_t>(pipeline_.estimate(pipeline_.sym(size)), 1));
        const double least = std::clamp(kStreamingBytes / each, 1.0, INT32_MAX / 4.0);
        SizeClass& made = classes_.emplace_back(SizeClass{.least_gain = 0.9});
        for (const Expr size : sizes) suppose(made, size, share(4 * least, sizes));
        limit_product(sizes, static_cast<int64_t>(least), INT32_MAX);
    }

    double bytes_in(StageId id) {
        return pipeline_.regions[id]
                   ? pipeline_.estimate_points(pipeline_.region(id).box) * bytes_of(pipeline_.stage(id).type)
                   : 0;
    }

    void limit_product(const auto& sizes, int64_t low, int64_t high) {
        if (sizes.empty()) return;
        SizeProduct& product = classes_.back().products.emplace_back(SizeProduct{.low = low, .high = high});
        for (const Expr size : sizes) product.names.push_back(name_of(size));
    }

    /// Keeps the sizes of the reduction that has the most work.
    void weigh(StageId id, Expr reduce) {
        const Box& box = pipeline_.region(id).box;
        const std::vector<graph::Range> ranges = pipeline_[reduce].ranges();
        const double work = pipeline_.estimate_points(box) * estimate_trips(pipeline_, id, ranges);
        if (work <= most_work_) return;
        most_work_ = work;
        ExprList ends;
        for (const graph::Range& range : ranges) ends.push_back(range.end);
        terms_ = sizes_in(ends);
        std::erase_if(terms_, [&](Expr size) { return !reduced_.contains(size); });
        results_.clear();
        for (const Bounds& bounds : box) results_.merge(sizes_in({bounds.extent().expr}));
        if (std::ranges::any_of(terms_, [&](Expr size) { return results_.contains(size); })) terms_.clear();
    }

    Sizes sizes_in(const ExprList& roots) const {
        Sizes sizes;
        for_each_node(pipeline_, roots, [&](Expr expr) {
            const Op op = pipeline_[expr].op;
            if ((op == Op::Dimension || op == Op::Parameter) && is_integer(pipeline_[expr].type)) sizes.insert(expr);
        });
        return sizes;
    }

    void find_ranges(StageId id) {
        Stage& stage = pipeline_.stage(id);
        for_each_node(pipeline_, roots_of(stage), [&](Expr expr) {
            const graph::Node node = pipeline_[expr];
            if (node.op == Op::Read && node.operands != places_of(stage)) moves_elements_ = true;
            has_exponential_ = has_exponential_ || node.op == Op::Exp;
            for (const graph::Range& range : node.op == Op::Reduce ? node.ranges() : std::vector<graph::Range>()) {
                const Sym length = pipeline_.sym(range.end) - pipeline_.sym(range.begin);
                const bool is_window = pipeline_.estimate(length) <= 3 * kLikelyScalar;
                (is_window ? windows_ : reduced_).merge(sizes_in({length.expr}));
            }
            if (pipeline_[expr].op == Op::Reduce) weigh(id, expr);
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
    Sizes reduced_;                ///< They size long reductions.
    Sizes windows_;                ///< They size short ones.
    Sizes leading_;                ///< They size outputs, on an axis before the last.
    Sizes last_;                   ///< Likewise, on the last.
    Sizes rows_;                   ///< The last two axes of feature maps.
    Sizes channels_;               ///< The last axis of an image.
    Sizes terms_;                  ///< They count the terms of the largest reduction.
    std::multiset<Expr> results_;  ///< And these its results, once for each axis.
    double most_work_ = 0;
    bool moves_elements_ = false;
    bool has_exponential_ = false;
    std::vector<SizeClass> classes_;
};

/// Whether a CPU's lanes would read different rows of an array: where data choose those, or in a recurrence along them.
bool gathers_across_rows(Pipeline& pipeline, StageId id) {
    Stage& stage = pipeline.stage(id);
    if (stage.kind == StageKind::Update)
        return !stage.variables.empty() && !stage.loops.empty() && stage.site.back() == stage.loops.back().variable &&
               !as_scan(pipeline, id, stage);
    const auto row = row_axis(pipeline, id);
    return stage.kind == StageKind::Pure && row &&
           std::ranges::any_of(accesses_of(pipeline, stage), [&](const Access& access) {
               const graph::Node& read = pipeline[access.read];
               const size_t along = row_axis(pipeline, read.stage()).value_or(0);
               return along > 0 && !pipeline.algebra.is_exact(read.operands[along - 1]) &&
                      pipeline.algebra.depends_on(read.operands[along - 1], stage.variables[*row]) &&
                      !pipeline.region(read.stage()).box[along].extent().number();
           });
}

}  // namespace

void SizeProduct::require(Pipeline& pipeline) const {
    const Sym most = pipeline.number(INT32_MAX);
    Sym product = pipeline.number(1);
    for (const std::string& name : names)
        product =
            min(product * max(min(pipeline.sym(find_size(pipeline.entry, name).value_or(0)), most), pipeline.number(0)),
                most);
    pipeline.limits.push_back({min(product - low, -product + high), "the call has not " + describe()});
}

std::string SizeProduct::describe() const {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : "*") + name;
    return text + "=" + std::to_string(low) + ".." + std::to_string(high);
}

bool SizeClass::holds(const ShapeProfile& call) const {
    return products.empty() && std::ranges::all_of(limits, [&](const ShapeLimit& limit) {
               const auto given = std::ranges::find(call, limit.name, &ShapeLimit::name);
               return given != call.end() && given->low >= limit.low && given->high <= limit.high;
           });
}

std::vector<SizeClass> propose_size_classes(Pipeline& pipeline, const Machine& machine) {
    std::vector<SizeClass> classes = Proposer(pipeline).run(machine);
    if (machine.is_gpu ||
        std::ranges::none_of(pipeline.order, [&](StageId id) { return gathers_across_rows(pipeline, id); }))
        return classes;
    // Offsets of 32 bits halve the work of a gather, which the price does not see.
    classes.push_back({.least_gain = 0});
    for (SizeClass& sizes : classes) {
        sizes.has_small_arrays = true;
        // A constant border needs no masked loads around an array that is not empty.
        for (const graph::Dimension& dimension : pipeline.entry.dimensions) {
            if (std::ranges::count(sizes.limits, dimension.name, &ShapeLimit::name) == 0)
                sizes.limits.push_back({dimension.name, 1, INT32_MAX});
        }
    }
    return classes;
}

}  // namespace weft
