// An update that makes each element once, from neighbours at constant distances, is a definition by induction: of each
// plane, or each wavefront, from the few before it. That needs no first pass, and often no more memory than those few.
#include <algorithm>

#include "compiler/analysis/accumulation.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/passes.h"
#include "compiler/transform/stepping.h"

namespace weft::transforms {
namespace {

constexpr const char* kSuffix = ".planes";
constexpr int64_t kSteepestSlope = 4;
constexpr int64_t kMostPlanes = 16;

/// An axis along which one of the update's loops runs.
struct Walk {
    size_t axis = 0;
    int64_t sign = 1;  ///< Coordinates times this grow with time.
    Sym offset;        ///< The site, less the loop's variable.
};

class PlaneDefiner {
  public:
    PlaneDefiner(Pipeline& pipeline, const Machine& machine, StageId id)
        : pipeline_(pipeline),
          algebra_(pipeline.algebra),
          machine_(machine),
          id_(id),
          update_(pipeline.stage(id)),
          region_(pipeline.region(id)) {}

    void run() {
        if (!find_walks() || !find_slope()) return;
        const Box wanted = part_read_by_others(pipeline_, id_);
        const Bounds times = times_in(wanted);
        const int64_t planes = std::max(farthest_back_ + 1, times.extent().number().value_or(INT64_MAX));
        const bool is_ring =
            planes <= kMostPlanes && !proves_at_most(times_in(region_.box).extent(), pipeline_.number(planes));
        if (is_skewed() ? wavefronts_repay() : is_ring && planes_repay())
            define(wanted, is_ring ? std::optional(planes) : std::nullopt);
    }

  private:
    bool is_skewed() const { return slope_ > 0; }
    const Walk& outer() const { return walks_[0]; }
    const Walk& inner() const { return walks_[1]; }

    bool find_walks() {
        for (const graph::Range& loop : update_.loops) {
            const auto offset_on = [&](Expr place) { return pipeline_.sym(place) - pipeline_.sym(loop.variable); };
            const auto place =
                std::ranges::find_if(update_.site, [&](Expr site) { return algebra_.is_fixed(offset_on(site).expr); });
            if (place == update_.site.end() || !is_fixed(pipeline_, loop)) return false;
            walks_.push_back(
                {static_cast<size_t>(place - update_.site.begin()), loop.reversed ? -1 : 1, offset_on(*place)});
        }
        return walks_.size() + update_.variables.size() == update_.rank;
    }

    /// Returns how many steps of a loop a read looks back.
    std::optional<int64_t> lag_of(Expr read, const Walk& walk) const {
        return ((pipeline_.sym(update_.site[walk.axis]) - pipeline_.sym(pipeline_[read].operands[walk.axis])) *
                walk.sign)
            .number();
    }

    /// Whether a read sees the update's result and not its source; or nothing, if that varies.
    std::optional<bool> looks_back(Expr read) const {
        for (const Walk& walk : walks_) {
            const auto lag = lag_of(read, walk);
            if (lag != 0) return lag ? std::optional(*lag > 0) : std::nullopt;
        }
        return false;
    }

    /// Finds the least slope at which all that an element needs lies on earlier wavefronts: 0 for whole planes.
    bool find_slope() {
        ExprList earlier;
        for (const Access& access : own_accesses(pipeline_, id_)) {
            const auto is_earlier = looks_back(access.read);
            if (!is_earlier) return false;
            if (*is_earlier) earlier.push_back(access.read);
        }
        for (; slope_ <= (walks_.size() == 2 ? kSteepestSlope : 0); ++slope_) {
            const auto turns_back = [&](Expr read) -> int64_t {
                const int64_t planes = lag_of(read, outer()).value_or(0);
                if (!is_skewed()) return planes;
                const auto along = lag_of(read, inner());
                return along ? slope_ * planes + *along : 0;
            };
            if (!std::ranges::all_of(earlier, [&](Expr read) { return turns_back(read) > 0; })) continue;
            for (const Expr read : earlier) farthest_back_ = std::max(farthest_back_, turns_back(read));
            return !earlier.empty();
        }
        return false;
    }

    /// The bounds of a walk's coordinate, times its sign.
    static Bounds forwards(const Box& box, const Walk& walk) {
        const Bounds& bounds = box[walk.axis];
        return walk.sign > 0 ? bounds : Bounds{-bounds.high, -bounds.low};
    }

    Bounds times_in(const Box& box) const {
        const Bounds a = forwards(box, outer());
        if (!is_skewed()) return a;
        const Bounds b = forwards(box, inner());
        return {a.low * slope_ + b.low, a.high * slope_ + b.high};
    }

    /// The outer coordinates, times their sign, that the wavefront of one time has inside the region.
    Bounds front_at(Sym time) const {
        const Bounds a = forwards(region_.box, outer());
        const Bounds b = forwards(region_.box, inner());
        return {max(a.low, ceil_div(time - b.high, slope_)), min(a.high, (time - b.low) / slope_)};
    }

    Sym longest_front() const {
        return min(region_.box[outer().axis].extent(), ceil_div(region_.box[inner().axis].extent(), slope_));
    }

    /// Returns where an element lies in the new stage: the outer axis holds the time, and the inner one the place on
    /// the wavefront. The two swap if that keeps a wavefront's elements together.
    Syms address_of(Syms point) const {
        const Sym a = point[outer().axis] * outer().sign;
        if (!is_skewed()) {
            point[outer().axis] = a;
            return point;
        }
        const Sym time = a * slope_ + point[inner().axis] * inner().sign;
        point[time_axis()] = time;
        point[front_axis()] = a - front_at(time).low;
        return point;
    }

    size_t time_axis() const { return is_skewed() ? std::min(outer().axis, inner().axis) : outer().axis; }
    size_t front_axis() const { return std::max(outer().axis, inner().axis); }

    bool planes_repay() const {
        constexpr double kLeastPoints = 16;
        Box plane = region_.box;
        plane.erase(plane.begin() + static_cast<ptrdiff_t>(outer().axis));
        return pipeline_.estimate_points(plane) >= kLeastPoints * estimate_free_points(pipeline_, id_);
    }

    /// A CPU's lanes do better on rows of their own, where there are enough.
    bool wavefronts_repay() const {
        constexpr double kEnoughRows = 64;
        const int64_t front = pipeline_.estimate(longest_front());
        if (has_own_parallelism(pipeline_, machine_, id_)) return false;
        return machine_.is_gpu ? front >= 16 : front >= 128 && estimate_free_points(pipeline_, id_) < kEnoughRows;
    }

    void define(const Box& wanted, std::optional<int64_t> ring_planes) {
        const Bounds all_times = times_in(region_.box);
        const Bounds times = {all_times.low, min(all_times.high, times_in(wanted).high)};
        Region held = region_;
        held.box[time_axis()] = times;
        if (is_skewed()) held.box[front_axis()] = {pipeline_.number(0), longest_front() - 1};

        Stage planes{StageKind::Blank, update_.name + kSuffix, update_.type, update_.rank, update_.location};
        const StageId blank = pipeline_.add(planes, held, id_);
        if (ring_planes) pipeline_.rings[blank] = {time_axis(), *ring_planes};
        planes.kind = StageKind::Stepped;
        planes.source = blank;
        planes.variables = update_.variables;
        planes.site = update_.site;
        planes.computed_axes = update_.computed_axes;
        index::Substitution unused;
        const Expr time =
            algebra_.variable(is_skewed() ? "front" : algebra_.exprs.name_of(update_.loops[0].variable)).expr;
        planes.loops = as_turns(pipeline_, {{time, times.low.expr, (times.high + 1).expr}}, unused);
        Region kept = held;
        kept.box[time_axis()].low = max(times.low, times_in(wanted).low);
        const StageId stepped = pipeline_.add(planes, std::move(kept), id_);
        add_turn(stepped, pipeline_.sym(planes.loops[0].variable), held);

        Region read{.conditions = region_.conditions};
        for (size_t axis = 0; axis < update_.rank; ++axis) {
            read.box.push_back(
                {max(region_.box[axis].low, wanted[axis].low), min(region_.box[axis].high, wanted[axis].high)});
            if (!implies(read.conditions, read.box[axis].extent() - 1))
                read.conditions.push_back(read.box[axis].extent() - 1);
        }
        const ExprList variables = pipeline_.variables_over(read.box, pipeline_.stage(update_.source).variables);
        make_pure(pipeline_.stage(id_), variables, pipeline_.read(stepped, address_of(pipeline_.syms(variables))));
        pipeline_.regions[id_] = std::move(read);
    }

    void add_turn(StageId stepped, Sym time, Region region) {
        region.box[time_axis()] = {time, time};
        if (is_skewed()) {
            region.box[front_axis()].high = front_at(time).extent() - 1;
            region.conditions.push_back(region.box[front_axis()].high);
        }
        const ExprList variables = pipeline_.variables_over(region.box, pipeline_.stage(update_.source).variables);
        Syms point = pipeline_.syms(variables);
        const Sym a = is_skewed() ? point[front_axis()] + front_at(time).low : time;
        point[outer().axis] = a * outer().sign;
        if (is_skewed()) point[inner().axis] = (time - a * slope_) * inner().sign;

        index::Substitution moved;
        for (const Expr variable : update_.variables) moved[variable] = point[axis_of(update_, variable)].expr;
        for (size_t i = 0; i < walks_.size(); ++i)
            moved[update_.loops[i].variable] = (point[walks_[i].axis] - walks_[i].offset).expr;
        Syms margins = margins_of(pipeline_, update_.loops);
        for (Sym& margin : margins) margin = algebra_.substitute(margin, moved);

        index::Substitution memo;
        const Expr value = transform(pipeline_, update_.value, memo, [&](Expr expr) {
            if (pipeline_[expr].op != Op::Read || pipeline_[expr].stage() != id_) return expr;
            const Syms at = pipeline_.syms(pipeline_[expr].operands);
            return looks_back(expr) == true ? pipeline_.read(stepped, address_of(at))
                                            : pipeline_.read(update_.source, at);
        });
        add_step(
            pipeline_, {stepped}, std::move(region), variables,
            only_where(pipeline_, margins, algebra_.substitute(value, moved), pipeline_.read(update_.source, point)));
    }

    Pipeline& pipeline_;
    index::Algebra& algebra_;
    const Machine& machine_;
    StageId id_;
    Stage update_;
    Region region_;
    std::vector<Walk> walks_;  ///< One for each loop.
    int64_t slope_ = 0;        ///< Time is this many times the outer coordinate, plus the inner one.
    int64_t farthest_back_ = 0;
};

}  // namespace

void define_by_planes(Pipeline& pipeline, const Setting& setting) {
    for (const StageId id : std::vector(pipeline.order)) {
        const Stage& update = pipeline.stage(id);
        // A reduction in a guarded arm would get no team.
        if (update.kind == StageKind::Update && update.loops.size() > 1 && !setting.machine.has_one_core &&
            outer_reductions(pipeline, {update.value}).empty() && !is_long_sum(pipeline, id) &&
            setting.permissions.may_replace(pipeline, id, kSuffix) && Dependences(pipeline, id).are_known())
            PlaneDefiner(pipeline, setting.machine, id).run();
    }
}

}  // namespace weft::transforms
