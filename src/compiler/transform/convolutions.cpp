// A product would pack a convolution's data again for each tap, and its filters again for each tile. Here each is
// copied once, into the layout that loaded weights and the arrays between their layers have.
#include <algorithm>
#include <map>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/layout_edits.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

using graph::Range;

constexpr double kLeastFeatures = 12;  // Fewer leave too much of a vector idle.
constexpr double kLeastPlaces = 96;    // Each filter must be used this often to repay its copy.
constexpr double kLeastTerms = 24;     // And each result must have this many to repay being turned over.
constexpr int64_t kBlockOfOpenFeatures = 32;
constexpr size_t kMostAxes = 8;

/// A window's range, which moves the data just as one of the stage's variables does: `stride * variable + dilation *
/// range`. One of the two factors is 1 or -1.
struct Slide {
    Expr variable = 0;
    Range range;
    int64_t stride = 1;
    int64_t dilation = 1;
};

struct Convolution {
    Expr reduce = 0;
    Expr data = 0;
    Expr filters = 0;
    Expr feature = 0;  ///< The one variable that the filters have and the data lack.
    std::vector<Slide> slides;
    std::vector<Range> channels;  ///< The other ranges, the longest last.
};

/// The axes of a stage that is being made, and where its reader finds an element.
struct Copy {
    Region region;
    ExprList variables;
    Syms place;
};

class Arranger {
  public:
    explicit Arranger(Pipeline& pipeline) : pipeline_(pipeline), algebra_(pipeline.algebra) {}

    void arrange() {
        for (const StageId id : std::vector(pipeline_.order)) {
            if (pipeline_.stage(id).kind != StageKind::Pure) continue;
            if (const auto convolution = find_convolution(id)) add_layer(id, *convolution);
            if (!turned_.empty()) follow(id);
        }
        if (!turned_.empty()) drop_unread_views();
    }

  private:
    Bounds bounds_of(const Range& range) { return {pipeline_.sym(range.begin), pipeline_.sym(range.end) - 1}; }
    Bounds bounds_of(StageId id, Expr variable) {
        return pipeline_.region(id).box[axis_of(pipeline_.stage(id), variable)];
    }
    double length_of(const Bounds& bounds) { return pipeline_.estimate_points({bounds}); }

    std::optional<Slide> find_slide(Expr data, Expr variable, const Range& range) {
        Slide slide{variable, range, 0, 0};
        for_each_node(pipeline_, {data}, [&](Expr expr) {
            if (pipeline_[expr].type != Type::Index) return;
            const index::Linear& sum = algebra_.linear(expr);
            if (sum.factor_of(variable) > 0 && sum.factor_of(range.variable) != 0)
                slide = {variable, range, sum.factor_of(variable), sum.factor_of(range.variable)};
        });
        // A stride that is longer than its window would leave gaps in the copy.
        const bool is_dense = slide.stride == 1 || (std::abs(slide.dilation) == 1 &&
                                                    slide.stride <= bounds_of(range).extent().number().value_or(0));
        if (!is_dense) return std::nullopt;
        const Sym shift = algebra_.variable("shift");
        index::Substitution moved = {{variable, (pipeline_.sym(variable) + shift * slide.dilation).expr},
                                     {range.variable, (pipeline_.sym(range.variable) - shift * slide.stride).expr}};
        return algebra_.substitute(data, moved) == data ? std::optional(slide) : std::nullopt;
    }

    std::optional<Convolution> find_convolution(StageId id) {
        const auto product = find_large_product(pipeline_, id, pipeline_.stage(id));
        if (!product || product->running) return std::nullopt;
        const Contraction& contraction = product->contraction;
        const auto is_counted = [&](const Range& range) { return is_fixed(pipeline_, range); };
        if (!contraction.is_sum_of_products || pipeline_[contraction.reduce].type != Type::F32 ||
            weight_block(pipeline_, {contraction.reduce}) != 0 || !std::ranges::all_of(contraction.ranges, is_counted))
            return std::nullopt;
        const ProductSize size = size_of(pipeline_, id, contraction);
        for (const bool has_features_last : {true, false}) {
            const ExprList& features = has_features_last ? contraction.columns : contraction.rows;
            const double count = has_features_last ? size.columns : size.rows;
            if (features.size() != 1 || count < kLeastFeatures || size.rows * size.columns / count < kLeastPlaces ||
                size.depth < kLeastTerms || bounds_of(id, features[0]).low.number() != 0)
                continue;
            Convolution found{contraction.reduce, contraction.left[0], contraction.right[0], features[0]};
            if (!has_features_last) std::swap(found.data, found.filters);
            sort_ranges(found, has_features_last ? contraction.rows : contraction.columns);
            const size_t filter_axes = algebra_.variables_of(found.filters).size() + 1;
            if (!found.slides.empty() && algebra_.variables_of(found.data).size() <= kMostAxes + found.slides.size() &&
                filter_axes <= kMostAxes)
                return found;
        }
        return std::nullopt;
    }

    void sort_ranges(Convolution& convolution, const ExprList& places) {
        convolution.channels = pipeline_[convolution.reduce].ranges();
        for (const Expr variable : places) {
            for (auto range = convolution.channels.begin(); range != convolution.channels.end(); ++range) {
                const auto slide = find_slide(convolution.data, variable, *range);
                if (!slide) continue;
                convolution.slides.push_back(*slide);
                convolution.channels.erase(range);
                break;
            }
        }
        std::ranges::stable_sort(convolution.channels, {},
                                 [&](const Range& range) { return length_of(bounds_of(range)); });
    }

    /// Returns the axis's variable.
    Sym add_axis(Copy& copy, Expr named_like, const Bounds& bounds, Sym place) {
        copy.region.box.push_back(bounds);
        copy.variables.push_back(pipeline_.variables_over({bounds}, {named_like})[0]);
        copy.place.push_back(place);
        return pipeline_.sym(copy.variables.back());
    }

    /// An empty sum reads nothing, so neither may the copies of its operands.
    Copy start_copy(StageId id, const Convolution& convolution) {
        Copy copy{{.conditions = pipeline_.region(id).conditions}};
        for (const Range& range : pipeline_[convolution.reduce].ranges()) {
            const Sym spare = bounds_of(range).extent() - 1;
            if (algebra_.range(spare.expr).low < 0) copy.region.conditions.push_back(spare);
        }
        return copy;
    }

    Expr store(StageId id, const std::string& suffix, Copy copy, Expr value, index::Substitution placed) {
        value = through_views(algebra_.substitute(value, placed));
        const StageId added = pipeline_.add_pure(id, suffix, std::move(copy.region), copy.variables, value);
        pipeline_.always_stored.insert(added);
        return pipeline_.read(added, copy.place);
    }

    /// Returns the read that stands for the data: with their border filled in, and their channels last.
    Expr store_data(StageId id, const Convolution& convolution) {
        const Expr direct = through_views(convolution.data);
        const graph::Node read = pipeline_[direct];
        if (read.op == Op::Read && !convolution.channels.empty() &&
            read.operands.back() == convolution.channels.back().variable &&
            (is_given(pipeline_.stage(read.stage())) || turned_.contains(read.stage())))
            return direct;

        Copy copy = start_copy(id, convolution);
        index::Substitution placed;
        const auto keep = [&](Expr variable, const Bounds& bounds) {
            if (algebra_.depends_on(convolution.data, variable))
                placed[variable] = add_axis(copy, variable, bounds, pipeline_.sym(variable)).expr;
        };
        for (const Expr variable : ExprList(pipeline_.stage(id).variables)) {
            if (std::ranges::count(convolution.slides, variable, &Slide::variable) == 0)
                keep(variable, bounds_of(id, variable));
        }
        for (const auto& [variable, range, stride, dilation] : convolution.slides) {
            const Bounds own = bounds_of(id, variable);
            Bounds taps = bounds_of(range);
            if (dilation < 0) std::swap(taps.low, taps.high);
            const Sym along = add_axis(
                copy, variable, {own.low * stride + taps.low * dilation, own.high * stride + taps.high * dilation},
                pipeline_.sym(variable) * stride + pipeline_.sym(range.variable) * dilation);
            placed[variable] = (stride == 1 ? along : pipeline_.number(0)).expr;
            placed[range.variable] = (stride == 1 ? pipeline_.number(0) : along * dilation).expr;
        }
        for (const Range& range : convolution.channels) keep(range.variable, bounds_of(range));
        return store(id, ".padded", std::move(copy), convolution.data, std::move(placed));
    }

    /// Returns the read that stands for the filters: in blocks of features, and in the order of `ranges`.
    Expr store_filters(StageId id, const Convolution& convolution, const std::vector<Range>& ranges) {
        const Bounds features = bounds_of(id, convolution.feature);
        const auto count = features.extent().number();
        const int64_t block = count ? block_for(*count) : kBlockOfOpenFeatures;
        const Sym feature = pipeline_.sym(convolution.feature);
        Copy copy = start_copy(id, convolution);
        index::Substitution placed;
        const Sym first =
            add_axis(copy, algebra_.variable("block").expr, {features.low, features.high / block}, feature / block) *
            block;
        for (const Expr variable : ExprList(pipeline_.stage(id).variables)) {
            if (variable != convolution.feature && algebra_.depends_on(convolution.filters, variable))
                placed[variable] = add_axis(copy, variable, bounds_of(id, variable), pipeline_.sym(variable)).expr;
        }
        for (const Range& range : ranges) {
            if (algebra_.depends_on(convolution.filters, range.variable))
                placed[range.variable] =
                    add_axis(copy, range.variable, bounds_of(range), pipeline_.sym(range.variable)).expr;
        }
        const Sym within =
            add_axis(copy, convolution.feature, {features.low, features.low + (block - 1)}, feature % block);
        placed[convolution.feature] = min(first + within, features.high).expr;
        return store(id, kFiltersSuffix, std::move(copy), convolution.filters, std::move(placed));
    }

    void add_layer(StageId id, const Convolution& convolution) {
        std::vector<Range> ranges;
        for (const Slide& slide : convolution.slides) ranges.push_back(slide.range);
        ranges.insert(ranges.end(), convolution.channels.begin(), convolution.channels.end());
        const graph::Node node = pipeline_[convolution.reduce];
        const Expr data = store_data(id, convolution);
        const Expr filters = store_filters(id, convolution, ranges);
        const Expr term =
            replace_in(pipeline_, node.operands[0], {{convolution.data, data}, {convolution.filters, filters}});
        Expr sum = algebra_.exprs.reduce(node.reduction(), term, ranges, node.location);
        if (convolution.feature != pipeline_.stage(id).variables.back()) sum = add_turned(id, sum, convolution.feature);
        pipeline_.stage(id).value = replace_in(pipeline_, pipeline_.stage(id).value, {{convolution.reduce, sum}});
    }

    /// Returns a read of a new stage that holds `value`, and has the axes of the stage `id` but with `feature` last.
    Expr add_turned(StageId id, Expr value, Expr feature) {
        const Stage stage = pipeline_.stage(id);
        Copy copy{{.conditions = pipeline_.region(id).conditions}};
        index::Substitution placed;
        for (const Expr variable : reordered(stage.variables, with_last(stage.rank, axis_of(stage, feature))))
            placed[variable] = add_axis(copy, variable, bounds_of(id, variable), pipeline_.sym(variable)).expr;
        const char* suffix = value == stage.value ? ".turned" : ".layer";
        const StageId added =
            pipeline_.add_pure(id, suffix, std::move(copy.region), copy.variables, algebra_.substitute(value, placed));
        turned_.insert(added);
        return pipeline_.read(added, copy.place);
    }

    Expr through_views(Expr root) {
        index::Substitution memo;
        return transform(pipeline_, root, memo, [&](Expr expr) {
            const graph::Node node = pipeline_[expr];
            if (node.op != Op::Read || !views_.contains(node.stage())) return expr;
            const Stage& view = pipeline_.stage(node.stage());
            return at_point(pipeline_, view, view.value, pipeline_.syms(node.operands));
        });
    }

    /// Turns what follows a layer too, such as its activation or a pool, unless that would read other arrays across
    /// their rows. The stage itself is left as a view.
    void follow(StageId id) {
        const Expr value = through_views(pipeline_.stage(id).value);
        const ExprList variables = pipeline_.stage(id).variables;
        const std::vector<Access> accesses = accesses_in(pipeline_, {value});
        const auto is_turned = [&](const Access& access) { return turned_.contains(pipeline_[access.read].stage()); };
        const auto first = std::ranges::find_if(accesses, is_turned);
        if (first == accesses.end()) return;
        pipeline_.stage(id).value = value;
        const ExprList along = algebra_.variables_of(pipeline_[first->read].operands.back());
        if (along.size() != 1 || std::ranges::count(variables, along[0]) == 0 || along[0] == variables.back()) return;
        const auto suits = [&](const Access& access) {
            return !algebra_.depends_on(access.read, along[0]) || pipeline_[access.read].operands.back() == along[0] ||
                   !algebra_.depends_on(access.read, variables.back());
        };
        if (!std::ranges::all_of(accesses, suits) || find_large_product(pipeline_, id, pipeline_.stage(id))) return;
        if (value != first->read) {
            // A pool's windows overlap, so its tiles would compute parts of a layer twice.
            if (!first->ranges.empty()) store_what_is_turned(id);
            const Expr read = add_turned(id, value, along[0]);
            pipeline_.stage(id).value = read;
        }
        views_.insert(id);
    }

    void store_what_is_turned(StageId id) {
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id))) {
            if (turned_.contains(pipeline_[access.read].stage()))
                pipeline_.always_stored.insert(pipeline_[access.read].stage());
        }
    }

    void drop_unread_views() {
        const std::set<StageId> pinned = pinned_stages(pipeline_);
        const std::vector<int> reads = count_reads_by_others(pipeline_);
        for (const StageId id : views_) {
            if (reads[id] > 0 || pinned.contains(id)) continue;
            std::erase(pipeline_.order, id);
            pipeline_.regions[id].reset();
        }
        for (const StageId id : pipeline_.order) {
            if (!turned_.contains(id)) store_what_is_turned(id);
        }
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    std::set<StageId> turned_;  ///< The added stages that have their features last.
    std::set<StageId> views_;   ///< The stages that are now only a read of one of those.
};

}  // namespace

void arrange_convolutions(Pipeline& pipeline, const Setting& setting) {
    // The stages after a layer change too, so a schedule must have been written for all of this, or name nothing.
    const std::set<std::string>& names = setting.permissions.names;
    const bool is_allowed = names.empty() || std::ranges::any_of(names, [](const std::string& name) {
                                return name.ends_with(kFiltersSuffix);
                            });
    if (is_allowed && !setting.machine.is_gpu && !setting.machine.has_one_core && !pipeline.strict_float)
        Arranger(pipeline).arrange();
}

}  // namespace weft::transforms
