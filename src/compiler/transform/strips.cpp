// A product that is only reduced further, such as the distances under an `argmin` or the scores in attention's backward
// pass, need not exist all at once.
#include <algorithm>
#include <tuple>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/ordering.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"
#include "compiler/transform/strip_members.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".strips";
constexpr int64_t kStripUnit = 128;
constexpr int64_t kMostPlainStrips = 64;  // A float total that takes more is added in blocks of so many.

/// The members in order, and what reads each.
class StripPlan {
  public:
    StripPlan(Pipeline& pipeline, const Machine& machine, StripMembers found)
        : members(std::move(found)), pipeline_(pipeline), machine_(machine) {
        for (const StageId id : pipeline.order) {
            if (!members.axes.contains(id)) continue;
            order.push_back(id);
            note_reads(id, pipeline.stage(id).value);
        }
        for (const StripMembers::Total& total : members.totals) note_reads(total.stage, total.reduce);
        for (const StageId id : order) {
            values[id] = expanded(pipeline.stage(id).value);
            if (members.wide.contains(id) ? is_better_inlined(id) : is_only_passed_on(id)) inlined.insert(id);
        }
    }

    /// Returns a value with the inlined members spelt out.
    Expr expanded(Expr value) {
        index::Substitution memo;
        return transform(pipeline_, value, memo, [&](Expr expr) {
            const graph::Node& read = pipeline_[expr];
            if (read.op != Op::Read || !inlined.contains(read.stage())) return expr;
            return at_point(pipeline_, pipeline_.stage(read.stage()), values.at(read.stage()),
                            pipeline_.syms(read.operands));
        });
    }

    /// The stage after which the strips are named.
    StageId last() const { return members.totals.empty() ? order.back() : members.totals.back().stage; }

    /// Whether one stage takes all that the members give, so that its tiles could keep them.
    bool has_one_outlet() const {
        const auto is_outlet = [&](StageId id) { return !uses_.contains(id); };
        return members.totals.empty() && members.late_readers == 0 && std::ranges::count_if(order, is_outlet) == 1;
    }

    StripMembers members;
    std::vector<StageId> order;
    std::set<StageId> inlined;
    std::map<StageId, Expr> values;

  private:
    void note_reads(StageId reader, Expr root) {
        for (const Access& access : accesses_in(pipeline_, {root}))
            uses_[pipeline_[access.read].stage()].emplace_back(reader, access);
    }

    bool is_only_passed_on(StageId id) {
        return uses_.contains(id) && uses_.at(id).size() == 1 && !members.wide.contains(uses_.at(id)[0].first) &&
               members.axes.contains(uses_.at(id)[0].first) && outer_reductions(pipeline_, {values.at(id)}).empty();
    }

    /// A product takes its one element-wise reader as its epilogue. Other work is repeated if that saves a trip.
    bool is_better_inlined(StageId id) {
        const auto& uses = uses_.at(id);
        const auto& [reader, access] = uses[0];
        if (!outer_reductions(pipeline_, {values.at(id)}).empty()) {
            return uses.size() == 1 && members.wide.contains(reader) && access.ranges.empty() &&
                   access.conditions.empty() && pipeline_[access.read].operands == pipeline_.stage(reader).variables &&
                   outer_reductions(pipeline_, {expanded(pipeline_.stage(reader).value)}).empty();
        }
        const auto is_wide = [&](const Access& own) { return members.wide.contains(pipeline_[own.read].stage()); };
        const double trip = 2 * bytes_of(pipeline_.stage(id).type) * machine_.memory_byte_cost;
        const auto repeats = static_cast<double>(uses.size() - 1);
        return repeats == 0 || (std::ranges::count_if(accesses_in(pipeline_, {values.at(id)}), is_wide) <= 1 &&
                                repeats * measure_work(pipeline_, machine_, id, values.at(id)).cost <= trip);
    }

    Pipeline& pipeline_;
    const Machine& machine_;
    std::map<StageId, std::vector<std::pair<StageId, Access>>> uses_;
};

/// Returns how many places along the axis one strip takes; or nothing, if the whole product is small or a tile can keep
/// its part.
std::optional<Sym> strip_length(Pipeline& pipeline, const Machine& machine, const StripPlan& plan, StageId product) {
    constexpr double kRowsInCpuTile = 192;
    int64_t bytes = 0;
    for (const StageId id : plan.members.wide)
        bytes += plan.inlined.contains(id) ? 0 : bytes_of(pipeline.stage(id).type);
    const Box& box = pipeline.region(product).box;
    Sym line = pipeline.number(bytes);
    for (size_t axis = 0; axis < box.size(); ++axis) {
        if (axis != plan.members.axes.at(product))
            line = min(line * max(box[axis].extent(), pipeline.number(1)), pipeline.number(INT32_MAX));
    }
    const Sym length = max(pipeline.number(machine.strip_bytes / kStripUnit) / line, pipeline.number(1)) * kStripUnit;
    const bool is_kept = !machine.is_gpu && plan.has_one_outlet() &&
                         static_cast<double>(pipeline.algebra.upper_bound(line)) * kRowsInCpuTile <=
                             8.0 * static_cast<double>(machine.local_bytes);
    return is_kept || proves_at_most(plan.members.whole.extent(), length * 2) ? std::nullopt : std::optional(length);
}

/// A network's layers are each about as large as the next, and lose more by strips than they save. So does a plain
/// reduction across the strips, which needs all its parts at once to fill the machine.
bool is_worth_strips(Pipeline& pipeline, const StripPlan& plan, StageId product) {
    constexpr double kLeastShrinking = 8;
    const StripMembers& members = plan.members;
    const auto is_layer = [&](StageId id) { return find_large_product(pipeline, id, pipeline.stage(id)).has_value(); };
    const auto points_of = [&](StageId id) { return pipeline.estimate_points(pipeline.region(id).box); };
    const auto shrinks = [&](StageId id) {
        return points_of(id) * (is_layer(id) ? kLeastShrinking : 2) <= points_of(product);
    };
    // Only a backward pass multiplies an array along two of its axes, and guessed sizes say nothing of its shape.
    if (std::ranges::any_of(members.totals, is_layer, &StripMembers::Total::stage)) {
        return members.totals.size() + members.late_products + members.axes.size() - members.wide.size() > 1 ||
               shrinks(members.totals[0].stage);
    }
    if (!members.totals.empty() && members.axes.size() == members.wide.size()) return false;
    return std::ranges::all_of(plan.order, [&](StageId id) { return members.wide.contains(id) || shrinks(id); });
}

bool is_permitted(Pipeline& pipeline, const Permissions& permissions, const StripPlan& plan) {
    if (!permissions.may_replace(pipeline, plan.last(), kSuffix)) return false;
    const auto is_named = [&](StageId id) { return permissions.named.contains(id) && id != plan.last(); };
    return permissions.is_exact || std::ranges::none_of(plan.order, is_named);
}

class Cutter {
  public:
    Cutter(Pipeline& pipeline, StripPlan& plan, Sym length)
        : pipeline_(pipeline), plan_(plan), members_(plan.members), length_(length) {}

    void run() {
        const std::vector<StageId> before = pipeline_.order;
        add_loop();
        for (const StageId id : plan_.order) {
            if (!plan_.inlined.contains(id)) members_.wide.contains(id) ? add_wide_step(id) : add_narrow_step(id);
        }
        for (const StripMembers::Total& total : members_.totals) add_total(total);
        for (const auto& [id, step] : steps_) {
            if (members_.wide.contains(id)) continue;
            Stage& stage = pipeline_.stage(id);
            stage.value = pipeline_.read(step, pipeline_.syms(stage.variables));
            pipeline_.always_stored.erase(id);
        }
        reorder(before);
    }

  private:
    /// Each step has an array of its own, so the stepped stage only counts the turns.
    void add_loop() {
        const Stage& named = pipeline_.stage(plan_.last());
        Stage loop{StageKind::Blank, named.name + kSuffix, named.type, 0, named.location};
        loop.source = pipeline_.add(loop, {}, std::nullopt);
        loop.kind = StageKind::Stepped;
        count_ = max((members_.whole.extent() - 1) / length_ + 1, pipeline_.number(1));
        index::Substitution unused;
        loop.loops = as_turns(
            pipeline_, {{pipeline_.algebra.variable("strip").expr, pipeline_.number(0).expr, count_.expr}}, unused);
        stepped_ = pipeline_.add(loop, {}, std::nullopt);
        strip_ = pipeline_.sym(loop.loops[0].variable);
        first_ = members_.whole.low + strip_ * length_;
        last_ = first_ + min(members_.whole.high - first_, length_ - 1);
    }

    /// Returns a value that reads the steps in place of the members.
    Expr from_steps(Expr value) {
        index::Substitution memo;
        return transform(pipeline_, value, memo, [&](Expr expr) {
            const graph::Node& read = pipeline_[expr];
            if (read.op != Op::Read || !steps_.contains(read.stage())) return expr;
            Point at = pipeline_.syms(read.operands);
            Sym& place = at[members_.axes.at(read.stage())];
            if (members_.wide.contains(read.stage())) place = place - first_;
            return pipeline_.read(steps_.at(read.stage()), at);
        });
    }

    void add_wide_step(StageId id) {
        const size_t axis = members_.axes.at(id);
        Region part = pipeline_.region(id);
        Region held = part;
        held.box[axis] = {pipeline_.number(0), min(members_.whole.extent(), length_) - 1};
        part.box[axis] = {pipeline_.number(0), last_ - first_};
        const ExprList own = pipeline_.variables_over(held.box, pipeline_.stage(id).variables);
        Point point = pipeline_.syms(own);
        point[axis] = point[axis] + first_;
        const Expr value = at_point(pipeline_, pipeline_.stage(id), from_steps(plan_.values.at(id)), point);
        steps_[id] = add_step(pipeline_, {stepped_, false}, part, own, value);
        pipeline_.stored_regions[steps_[id]] = held;
    }

    void add_narrow_step(StageId id) {
        Region part = pipeline_.region(id);
        part.box[members_.axes.at(id)] = {first_, last_};
        const Expr value = from_steps(plan_.values.at(id));
        steps_[id] = add_step(pipeline_, {stepped_, false}, part, pipeline_.stage(id).variables, value);
        pipeline_.stored_regions[steps_[id]] = pipeline_.region(id);
    }

    /// Adds a step that joins `part` to its own element, or starts anew where `earlier` is below 1. Returns its read.
    Expr add_running_step(const StripMembers::Total& total, Expr part, Sym earlier, const Syms& conditions) {
        const graph::Node& node = pipeline_[total.reduce];
        const ExprList variables = pipeline_.stage(total.stage).variables;
        Region region = pipeline_.region(total.stage);
        std::ranges::copy(conditions, std::back_inserter(region.conditions));
        const StageId step = add_step(pipeline_, {stepped_, false, true}, region, variables, part);
        pipeline_.stored_regions[step] = pipeline_.region(total.stage);
        const Expr own = pipeline_.read(step, pipeline_.syms(variables));
        const Expr none = pipeline_.entry.exprs.constant(graph::identity_of(node.reduction(), node.type));
        const Op op = graph::combiner_of(node.reduction(), node.type);
        pipeline_.stage(step).value = pipeline_.algebra.op(
            op, graph::combiner_operands(op, node.type, only_where(pipeline_, {earlier - 1}, own, none), part));
        return own;
    }

    void add_total(const StripMembers::Total& total) {
        const graph::Node& node = pipeline_[total.reduce];
        std::vector<graph::Range> ranges = node.ranges();
        graph::Range& cut = *std::ranges::find(ranges, total.variable, &graph::Range::variable);
        cut = {cut.variable, max(pipeline_.sym(cut.begin), first_).expr, min(pipeline_.sym(cut.end), last_ + 1).expr};
        const Expr term = from_steps(plan_.expanded(node.operands[0]));
        const Expr part = pipeline_.entry.exprs.reduce(node.reduction(), term, ranges, node.location);
        const bool is_long = is_float(node.type) && node.reduction() == graph::Reduction::Sum &&
                             pipeline_.algebra.upper_bound(count_) > kMostPlainStrips;
        Expr result = add_running_step(total, part, is_long ? strip_ % kMostPlainStrips : strip_, {});
        if (is_long) {
            const Sym ends_block = max(strip_ % kMostPlainStrips - (kMostPlainStrips - 1), strip_ + 1 - count_);
            result = add_running_step(total, result, strip_ / kMostPlainStrips, {ends_block});
        }
        Stage& stage = pipeline_.stage(total.stage);
        stage.value = replace_in(pipeline_, stage.value, {{total.reduce, result}});
        pipeline_.always_stored.erase(total.stage);
    }

    /// Moves all that follows from the steps behind the loop, and drops what nothing needs any more.
    void reorder(const std::vector<StageId>& before) {
        const auto added = pipeline_.order.begin() + std::ssize(before);
        const std::set<StageId> later = with_dependents(pipeline_, {added, pipeline_.order.end()}, before);
        const auto waiting =
            std::stable_partition(pipeline_.order.begin(), added, [&](StageId id) { return !later.contains(id); });
        std::rotate(waiting, added, pipeline_.order.end());
        pipeline_.order = live_stages(pipeline_);
    }

    Pipeline& pipeline_;
    StripPlan& plan_;
    const StripMembers& members_;
    Sym length_;
    Sym count_;
    Sym strip_;
    Sym first_;  ///< Of this strip's places.
    Sym last_;
    StageId stepped_ = 0;
    std::map<StageId, StageId> steps_;  ///< By member.
};

/// Returns whether it found a way. With `is_cut`, other readers have strips of the product already.
bool cut_into_strips(Pipeline& pipeline, const Setting& setting, StageId id, const Contraction& contraction,
                     bool is_cut) {
    const Stage product = pipeline.stage(id);
    std::optional<std::pair<StripPlan, Sym>> best;
    std::tuple<int, bool, double> least;
    for (size_t axis = 0; axis < product.rank; ++axis) {
        const Bounds whole = pipeline.region(id).box[axis];
        auto members = proves_at_most(whole.extent(), pipeline.number(2 * kStripUnit))
                           ? std::nullopt
                           : find_strip_members(pipeline, id, axis);
        if (!members) continue;
        StripPlan plan(pipeline, setting.machine, std::move(*members));
        if ((!is_cut && !is_worth_strips(pipeline, plan, id)) || !is_permitted(pipeline, setting.permissions, plan))
            continue;
        // A strip of a batch holds whole products.
        const auto is_among = [&](const ExprList& side) {
            return std::ranges::count(side, product.variables[axis]) > 0;
        };
        const std::tuple rank(plan.members.late_readers, !is_among(contraction.rows) && !is_among(contraction.columns),
                              -pipeline.estimate_points({whole}));
        const auto length = strip_length(pipeline, setting.machine, plan, id);
        if (!length || (best && rank >= least)) continue;
        best.emplace(std::move(plan), *length);
        least = rank;
    }
    if (best) Cutter(pipeline, best->first, best->second).run();
    return best.has_value();
}

}  // namespace

void stream_products(Pipeline& pipeline, const Setting& setting) {
    if (!pipeline.entry.launches.empty() || !pipeline.entry.loops.empty() || setting.machine.has_one_core) return;
    for (const StageId id : std::vector(pipeline.order)) {
        const auto product = find_large_product(pipeline, id, pipeline.stage(id));
        if (!product || product->running || pipeline.always_stored.contains(id)) continue;
        // Its late readers get strips of their own.
        for (bool is_cut = false; cut_into_strips(pipeline, setting, id, product->contraction, is_cut);) is_cut = true;
    }
}

}  // namespace weft::transforms
