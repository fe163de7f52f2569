// A *window* is a sum, minimum or maximum whose terms its neighbours along an axis have too, one step further on.
// Every point groups its terms in the same way, so equal operands still give equal floats.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/interior.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/terms.h"

namespace weft::transforms {
namespace {

using graph::Range;
using graph::Reduction;

constexpr const char* kSuffix = ".window";
constexpr int64_t kMostWrittenOut = 32;  // Neighbours share the parts of a window that is written out.

class WindowBuilder {
  public:
    WindowBuilder(Pipeline& pipeline, const Machine& machine, StageId id)
        : pipeline_(pipeline), algebra_(pipeline.algebra), machine_(machine), id_(id), stage_(pipeline.stage(id)) {}

    void run() {
        replace_reductions(pipeline_, id_, [&](Expr reduce) {
            auto rebuilt = rebuild(pipeline_[reduce]);
            if (!rebuilt) rebuilt = separate_weights(pipeline_[reduce]);
            if (!rebuilt) rebuilt = lift_inner_windows(reduce);
            if (!rebuilt && !find_large_product(pipeline_, id_, stage_)) rebuilt = pad(reduce);
            return rebuilt.value_or(reduce);
        });
    }

  private:
    /// A stage of windows, each `width` terms from its own place on.
    struct Rung {
        StageId stage = 0;
        int64_t width = 1;
    };

    Sym length_of(const Range& range) const { return pipeline_.sym(range.end) - pipeline_.sym(range.begin); }

    /// Returns the stage's variable that moves the term just as the range's does.
    std::optional<Expr> sliding_variable(Expr term, const Range& range) const {
        for (const Expr variable : stage_.variables) {
            const Sym extent = pipeline_.region(id_).box[axis_of(stage_, variable)].extent();
            if (!proves_at_most(extent, pipeline_.number(8)) && slides_with(pipeline_, term, range, variable))
                return variable;
        }
        return std::nullopt;
    }

    std::optional<Expr> rebuild(const graph::Node& node) {
        reduction_ = node.reduction();
        const std::vector<Range> ranges = node.ranges();
        const auto is_counted = [&](const Range& range) { return is_fixed(pipeline_, range); };
        if (reduction_ == Reduction::Product || reduction_ >= Reduction::ArgMin ||
            (pipeline_.strict_float && is_float(node.type)) || !std::ranges::all_of(ranges, is_counted))
            return std::nullopt;
        double terms = 1;
        for (const Range& range : ranges) terms *= static_cast<double>(algebra_.upper_bound(length_of(range)));
        for (auto range = ranges.begin(); range != ranges.end(); ++range) {
            const bool separates =
                ranges.size() > 1 && terms > kMostWrittenOut && algebra_.upper_bound(length_of(*range)) > 2;
            const auto variable =
                separates || ranges.size() == 1 ? sliding_variable(node.operands[0], *range) : std::nullopt;
            if (!variable) continue;
            sliding_ = *variable;
            type_ = node.type;
            if (!separates && widths_for(length_of(*range)).empty()) continue;
            std::vector<Range> others = ranges;
            others.erase(others.begin() + (range - ranges.begin()));
            range_ = *range;
            return climb(others.empty() ? algebra_.exprs.unfused(node.operands[0])
                                        : algebra_.exprs.reduce(reduction_, node.operands[0], others, node.location));
        }
        return std::nullopt;
    }

    /// Gives a filter whose weights have a factor for one range alone, as a Gaussian's do, a pass for the other ranges.
    std::optional<Expr> separate_weights(const graph::Node& node) {
        constexpr double kLeastTerms = 25;
        const std::vector<Range> ranges = node.ranges();
        const graph::Node term = pipeline_[node.operands[0]];
        const auto is_counted = [&](const Range& range) { return is_fixed(pipeline_, range); };
        if (node.reduction() != Reduction::Sum || term.op != Op::Mul || term.type != node.type || ranges.size() < 2 ||
            (pipeline_.strict_float && is_float(node.type)) || !std::ranges::all_of(ranges, is_counted) ||
            estimate_trips(pipeline_, id_, ranges) < kLeastTerms)
            return std::nullopt;
        const ExprList factors = factors_of(pipeline_, node.operands[0]);
        for (const Range& range : ranges) {
            ExprList weights;
            ExprList others;
            for (const Expr factor : factors)
                (algebra_.variables_of(factor) == ExprList{range.variable} ? weights : others).push_back(factor);
            if (weights.empty() || others.empty()) continue;
            const Expr rest = multiply(pipeline_, others, term);
            const auto variable = sliding_variable(rest, range);
            if (!variable) continue;
            std::vector<Range> inner = ranges;
            inner.erase(inner.begin() + (&range - ranges.data()));
            const Expr pass = algebra_.exprs.reduce(Reduction::Sum, rest, inner, node.location);
            weights.push_back(store_slid(pass, {range}, {{range, *variable}}));
            WindowBuilder(pipeline_, machine_, pipeline_[weights.back()].stage()).run();
            return algebra_.exprs.reduce(Reduction::Sum, multiply(pipeline_, weights, term), {range}, node.location);
        }
        return std::nullopt;
    }

    /// Gives the box windows inside a short search, as over disparities, stages in which they can be separated.
    std::optional<Expr> lift_inner_windows(Expr search) {
        constexpr int64_t kMostPlanes = 256;
        const std::vector<Range> around = pipeline_[search].ranges();
        const auto row = row_axis(pipeline_, id_);
        if (machine_.is_gpu || !row || stage_.rank + around.size() > 8) return std::nullopt;
        Region region = pipeline_.region(id_);
        ExprList used = stage_.variables;
        int64_t planes = 1;
        for (const Range& range : around) {
            const int64_t length = is_fixed(pipeline_, range) ? length_of(range).number().value_or(0) : 0;
            if (length < 1 || length > kMostPlanes / planes) return std::nullopt;
            planes *= length;
            const auto place = static_cast<std::ptrdiff_t>(used.size() - (stage_.rank - *row));
            used.insert(used.begin() + place, range.variable);
            region.box.insert(region.box.begin() + place, {pipeline_.sym(range.begin), pipeline_.sym(range.end) - 1});
        }
        index::Substitution lifted;
        for (const Expr inner : outer_reductions(pipeline_, {pipeline_[search].operands[0]})) {
            const std::vector<Range> ranges = pipeline_[inner].ranges();
            const auto slides = [&](const Range& range) {
                return is_fixed(pipeline_, range) && sliding_variable(pipeline_[inner].operands[0], range);
            };
            if (ranges.size() < 2 || estimate_trips(pipeline_, id_, ranges) <= kMostWrittenOut ||
                !std::ranges::all_of(ranges, slides))
                continue;
            const ExprList variables = pipeline_.variables_over(region.box, used);
            index::Substitution renamed;
            for (size_t axis = 0; axis < used.size(); ++axis) renamed[used[axis]] = variables[axis];
            const StageId added =
                pipeline_.add_pure(id_, kSuffix, region, variables, algebra_.substitute(inner, renamed));
            WindowBuilder(pipeline_, machine_, added).run();
            lifted[inner] = pipeline_.read(added, pipeline_.syms(used));
        }
        return lifted.empty() ? std::nullopt : std::optional(replace_in(pipeline_, search, std::move(lifted)));
    }

    /// Where much of a row lies within a long filter's reach of a border, stores what it reads with the border filled
    /// in.
    std::optional<Expr> pad(Expr reduce) {
        constexpr double kLeastTerms = 25;
        constexpr double kLeastShareOfRow = 1.0 / 16;
        const std::vector<Range> ranges = pipeline_[reduce].ranges();
        const auto row = row_axis(pipeline_, id_);
        // A CPU pads a row in its cache, which costs little even if a filter of unknown length turns out short.
        const bool is_open = !machine_.is_gpu && ranges.size() == 1 &&
                             algebra_.upper_bound(length_of(ranges[0])) > 4096 && !length_of(ranges[0]).number();
        const auto is_counted = [&](const Range& range) { return is_fixed(pipeline_, range); };
        if (!row || !std::ranges::all_of(ranges, is_counted) ||
            (!is_open && estimate_trips(pipeline_, id_, ranges) < kLeastTerms))
            return std::nullopt;
        // A row that fits one vector is masked either way.
        if (!machine_.is_gpu &&
            4 * pipeline_.estimate_points({pipeline_.region(id_).box[*row]}) <= machine_.vector_bytes)
            return std::nullopt;
        std::optional<Expr> padded;
        std::vector<std::pair<Range, Expr>> slides;
        for_each_node(pipeline_, {pipeline_[reduce].operands[0]}, [&](Expr part) {
            const Op op = pipeline_[part].op;
            const bool is_border_read =
                op == Op::Read ? !padded : (op == Op::Select || op == Op::If) && pipeline_[part].operands[1] == padded;
            if (!is_border_read || !algebra_.depends_on(part, stage_.variables[*row])) return;
            std::vector<std::pair<Range, Expr>> found;
            bool is_wide = false;
            for (const Range& range : ranges) {
                if (!algebra_.depends_on(part, range.variable)) continue;
                const auto variable = sliding_variable(part, range);
                if (!variable || std::ranges::count(found, *variable, &std::pair<Range, Expr>::second) > 0) return;
                found.emplace_back(range, *variable);
                const double share = estimate_trips(pipeline_, id_, {range}) /
                                     pipeline_.estimate_points({pipeline_.region(id_).box[*row]});
                is_wide = is_wide || (*variable == stage_.variables[*row] && (is_open || share >= kLeastShareOfRow));
            }
            if (!is_wide || middle_of(pipeline_, id_, algebra_.exprs.reduce(Reduction::Max, part, ranges)) ==
                                algebra_.exprs.reduce(Reduction::Max, part, ranges))
                return;
            padded = part;
            slides = std::move(found);
        });
        if (!padded) return std::nullopt;
        const Expr read = store_slid(*padded, ranges, slides);
        (is_open ? pipeline_.never_inlined : pipeline_.always_stored).insert(pipeline_[read].stage());
        return replace_in(pipeline_, reduce, {{*padded, read}});
    }

    /// Returns the read that stands for `part`. `slides` has the stage's variable that goes with each of its ranges.
    Expr store_slid(Expr part, const std::vector<Range>& ranges, const std::vector<std::pair<Range, Expr>>& slides) {
        ExprList used = stage_.variables;
        std::erase_if(used, [&](Expr variable) { return !algebra_.depends_on(part, variable); });
        Region region{.conditions = pipeline_.region(id_).conditions};
        for (const Range& range : ranges) region.conditions.push_back(length_of(range) - 1);
        for (const Expr variable : used) region.box.push_back(pipeline_.region(id_).box[axis_of(stage_, variable)]);
        Syms at = pipeline_.syms(used);
        index::Substitution placed;
        for (const auto& [range, variable] : slides) {
            const auto axis = std::ranges::find(used, variable) - used.begin();
            region.box[axis] = {region.box[axis].low + pipeline_.sym(range.begin),
                                region.box[axis].high + pipeline_.sym(range.end) - 1};
            at[axis] = at[axis] + pipeline_.sym(range.variable);
            placed[range.variable] = pipeline_.number(0).expr;
        }
        const ExprList variables = pipeline_.variables_over(region.box, used);
        for (size_t axis = 0; axis < used.size(); ++axis) placed[used[axis]] = variables[axis];
        const StageId added =
            pipeline_.add_pure(id_, kSuffix, std::move(region), variables, algebra_.substitute(part, placed));
        return pipeline_.read(added, at);
    }

    /// Whether the stage has a plane for each candidate of a search whose size only the run knows. Patches are short.
    bool is_in_search() const {
        constexpr int64_t kFewPlanes = 16;
        return std::ranges::any_of(pipeline_.region(id_).box, [&](const Bounds& bounds) {
            return stage_.rank > 2 && !bounds.extent().number() && pipeline_.estimate(bounds.extent()) <= kFewPlanes;
        });
    }

    /// A rung costs a few loads and a store. Where the length is not known, it also costs a trip through memory.
    std::vector<int64_t> widths_for(Sym length) const {
        const auto known = length.number();
        const int64_t longest = std::min<int64_t>(algebra_.upper_bound(length), 4096);
        std::vector<int64_t> widths;
        if (((machine_.is_gpu || !known) && longest <= kMostWrittenOut) || (!known && is_in_search())) return widths;
        const int64_t radix = known ? 4 : 8;
        for (int64_t width = radix; least_length_for(width, known.has_value()) <= longest && (known || width <= 64);
             width *= radix)
            widths.push_back(width);
        return widths;
    }

    int64_t least_length_for(int64_t width, bool is_known) const {
        // Blocks of rows share most of an integer sum by themselves.
        const bool runs =
            reduction_ == Reduction::Sum && is_integer(type_) && axis_of(stage_, sliding_) != row_axis(pipeline_, id_);
        return width * (is_known ? 4 : runs ? 16 : machine_.is_gpu ? 10 : 5);
    }

    Expr read_at(const Rung& rung, const ExprList& variables, Sym place) const {
        Syms at = pipeline_.syms(variables);
        at[std::ranges::find(used_, sliding_) - used_.begin()] = place;
        return algebra_.cast(type_, pipeline_.read(rung.stage, at));
    }

    /// Returns the window of `count` elements of a rung, end to end from `first` on.
    Expr join(const Rung& rung, const ExprList& variables, Sym first, Sym count) const {
        const Sym step = algebra_.variable("k", {0, std::max<int64_t>(algebra_.upper_bound(count) - 1, 0)});
        return algebra_.exprs.reduce(reduction_, read_at(rung, variables, first + step * rung.width),
                                     {{step.expr, pipeline_.number(0).expr, count.expr}});
    }

    /// `value_at` takes the new stage's variables, and the one of them that slides.
    Rung add_rung(int64_t width, Sym is_needed, FunctionRef<Expr(const ExprList&, Sym)> value_at) {
        Region region{.conditions = pipeline_.region(id_).conditions};
        if (!proves_at_most(pipeline_.number(0), is_needed)) region.conditions.push_back(is_needed);
        for (const Expr variable : used_) {
            Bounds bounds = pipeline_.region(id_).box[axis_of(stage_, variable)];
            if (variable == sliding_)
                bounds = {bounds.low + pipeline_.sym(range_.begin), bounds.high + pipeline_.sym(range_.end) - width};
            region.box.push_back(bounds);
        }
        const ExprList variables = pipeline_.variables_over(region.box, used_);
        Expr value = value_at(variables, pipeline_.sym(variables[std::ranges::find(used_, sliding_) - used_.begin()]));
        if (width > 1 && type_ == Type::I32 && algebra_.range(value).within(index::Interval::of(Type::I16)))
            value = algebra_.cast(Type::I16, value);
        return {pipeline_.add_pure(id_, kSuffix, std::move(region), variables, value), width};
    }

    /// Returns the window of `term` over `range_`, from the widest rungs that fit.
    Expr climb(Expr term) {
        used_ = stage_.variables;
        std::erase_if(used_, [&](Expr variable) { return !algebra_.depends_on(term, variable); });
        const Sym length = max(length_of(range_), pipeline_.number(0));
        const bool is_known = length.number().has_value();
        std::vector<Rung> rungs = {add_rung(1, length_of(range_) - 1, [&](const ExprList& variables, Sym) {
            index::Substitution placed = {{range_.variable, pipeline_.number(0).expr}};
            for (size_t axis = 0; axis < used_.size(); ++axis) placed[used_[axis]] = variables[axis];
            return algebra_.substitute(term, placed);
        })};
        WindowBuilder(pipeline_, machine_, rungs[0].stage).run();
        for (const int64_t width : widths_for(length)) {
            const Rung below = rungs.back();
            rungs.push_back(add_rung(width, length_of(range_) - least_length_for(width, is_known),
                                     [&](const ExprList& variables, Sym place) {
                                         return join(below, variables, place, pipeline_.number(width / below.width));
                                     }));
            // The scheduler's guess would show no gain from it, nor the halo of a tile that cuts across the window.
            const bool is_in_rows = !machine_.is_gpu && axis_of(stage_, sliding_) == row_axis(pipeline_, id_);
            if (!is_known) (is_in_rows ? pipeline_.never_inlined : pipeline_.always_stored).insert(rungs.back().stage);
        }

        const Op op = graph::combiner_of(reduction_, pipeline_[term].type);
        const Sym first = pipeline_.sym(sliding_) + pipeline_.sym(range_.begin);
        Sym done = pipeline_.number(0);
        std::optional<Expr> total;
        const auto add = [&](Expr part) { total = total ? algebra_.op(op, {*total, part}) : part; };
        for (auto rung = rungs.rbegin(); rung != rungs.rend() && done != length; ++rung) {
            const Expr is_used =
                at_most(pipeline_.number(rung->width > 1 ? least_length_for(rung->width, is_known) : 0), length);
            const Sym count = select(is_used, (length - done) / rung->width, pipeline_.number(0));
            if (count.number() != 0) add(join(*rung, used_, first + done, count));
            done = done + count * rung->width;
            // A term may count twice towards a minimum or a maximum.
            if (is_known && reduction_ != Reduction::Sum && done != length) {
                add(read_at(*rung, used_, first + length - rung->width));
                break;
            }
        }
        return total.value_or(algebra_.exprs.constant(graph::identity_of(reduction_, pipeline_[term].type)));
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Machine& machine_;
    StageId id_;
    Stage stage_;
    // Of the window at hand.
    Reduction reduction_ = Reduction::Sum;
    Type type_ = Type::I32;
    Range range_;
    Expr sliding_ = 0;
    ExprList used_;  ///< The stage's variables on which it depends.
};

}  // namespace

void ladder_windows(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        if (pipeline.stage(id).kind == StageKind::Pure && !setting.machine.has_one_core &&
            setting.permissions.may_add(pipeline, id, kSuffix))
            WindowBuilder(pipeline, setting.machine, id).run();
    }
}

}  // namespace weft::transforms
