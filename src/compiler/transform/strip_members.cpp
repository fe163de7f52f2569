#include "compiler/transform/strip_members.h"

#include <algorithm>

#include "compiler/analysis/product.h"
#include "compiler/analysis/shape_of_work.h"
#include "compiler/bounds/accesses.h"
#include "compiler/transform/ordering.h"

namespace weft::transforms {
namespace {

class Finder {
  public:
    Finder(Pipeline& pipeline, StageId product, size_t axis)
        : pipeline_(pipeline),
          product_(product),
          live_(live_stages(pipeline)),
          found_{pipeline.region(product).box[axis], {{product, axis}}, {product}} {}

    std::optional<StripMembers> run() {
        if (std::ranges::count(live_, product_) == 0) return std::nullopt;
        for (const StageId id : live_) {
            for (const StageId producer : producers_of(pipeline_, id)) {
                if (producer != id) first_readers_.try_emplace(producer, id);
            }
        }
        for (const StageId id : live_) {
            if (id != product_ && !consider(id)) return std::nullopt;
        }
        if (std::ranges::any_of(found_.wide, [&](StageId id) { return is_result(id); })) return std::nullopt;
        drop_idle_members();
        return found_.wide.contains(product_) ? std::optional(found_) : std::nullopt;
    }

  private:
    bool is_result(StageId id) const {
        return std::ranges::count(pipeline_.entry.parameters, id, &graph::Parameter::result) > 0;
    }
    bool is_plain(StageId id) { return pipeline_.stage(id).kind == StageKind::Pure && !pipeline_.steps.contains(id); }
    bool is_wide(StageId id) {
        return std::ranges::is_permutation(pipeline_.region(id).box, pipeline_.region(product_).box);
    }
    bool is_rider_of_product(StageId id) {
        const auto head = pipeline_.riders.find(id);
        return head != pipeline_.riders.end() && find_product(pipeline_, pipeline_.stage(head->second));
    }
    bool reads_wide(Expr root) {
        return std::ranges::any_of(accesses_in(pipeline_, {root}), [&](const Access& access) {
            return found_.wide.contains(pipeline_[access.read].stage());
        });
    }
    bool reduces_wide(Expr root) {
        return std::ranges::any_of(outer_reductions(pipeline_, {root}), [&](Expr one) { return reads_wide(one); });
    }

    /// Returns the one subscript at which an expression reads all the members, on the axis that is cut.
    std::optional<Expr> common_subscript(Expr root) {
        std::set<Expr> subscripts;
        for (const Access& access : accesses_in(pipeline_, {root})) {
            const graph::Node& read = pipeline_[access.read];
            if (found_.axes.contains(read.stage())) subscripts.insert(read.operands[found_.axes.at(read.stage())]);
        }
        return subscripts.size() == 1 ? std::optional(*subscripts.begin()) : std::nullopt;
    }

    /// Returns the place of `subscript` among `places`, if the stage has the whole of the cut axis there.
    std::optional<size_t> axis_for(StageId id, const ExprList& places, Expr subscript) {
        const auto axis = static_cast<size_t>(std::ranges::find(places, subscript) - places.begin());
        const bool fits = axis < places.size() && pipeline_.region(id).box[axis] == found_.whole;
        return fits ? std::optional(axis) : std::nullopt;
    }

    /// Takes in the wide stages that a member is the first to read, though they do not follow from the product.
    void adopt_producers(StageId reader, Expr root, Expr subscript) {
        const std::vector<Access> accesses = accesses_in(pipeline_, {root});
        for (const Access& access : accesses) {
            const StageId id = pipeline_[access.read].stage();
            const auto is_elsewhere = [&](const Access& other) {
                return pipeline_[other.read].stage() == id && other.read != access.read;
            };
            if (found_.axes.contains(id) || !is_plain(id) || !is_wide(id) || is_result(id) ||
                first_readers_.at(id) != reader || std::ranges::any_of(accesses, is_elsewhere))
                continue;
            const auto axis = axis_for(id, pipeline_[access.read].operands, subscript);
            if (!axis) continue;
            found_.axes[id] = *axis;
            found_.wide.insert(id);
            adopt_producers(id, pipeline_.stage(id).value, pipeline_.stage(id).variables[*axis]);
        }
    }

    /// Returns false if the stage reads a wide member in a way that rules out strips.
    bool consider(StageId id) {
        const std::set<StageId> producers = producers_of(pipeline_, id);
        const auto reads_any = [&](const auto& stages) {
            return std::ranges::any_of(producers, [&](StageId producer) { return stages.contains(producer); });
        };
        if (!reads_any(found_.axes) && !reads_any(late_)) return true;
        const Stage& stage = pipeline_.stage(id);
        const bool needs_wide = reads_any(found_.wide);
        const auto product = find_large_product(pipeline_, id, stage);
        const auto is_other_member = [&](StageId read) { return read != product_ && found_.axes.contains(read); };
        // A running maximum computes its own scores, and its riders with them.
        const bool is_running = (product && product->running) || is_rider_of_product(id);
        if (is_running && !reads_any(late_) && std::ranges::none_of(producers, is_other_member)) return true;
        if (!is_plain(id) || reads_any(late_) || (product && (product->running || (!needs_wide && !is_wide(id))))) {
            late_.insert(id);
            found_.late_readers += needs_wide ? 1 : 0;
            found_.late_products += product && reduces_wide(stage.value) ? 1 : 0;
            return !needs_wide || is_plain(id);
        }
        const auto subscript = common_subscript(stage.value);
        const auto axis = subscript ? axis_for(id, stage.variables, *subscript) : std::nullopt;
        if (!axis) {
            late_.insert(id);
            return !needs_wide || add_totals(id);
        }
        found_.axes[id] = *axis;
        if (is_wide(id)) found_.wide.insert(id);
        adopt_producers(id, stage.value, stage.variables[*axis]);
        return true;
    }

    bool add_totals(StageId id) {
        const Expr value = pipeline_.stage(id).value;
        index::Substitution without;
        for (const Expr reduce : outer_reductions(pipeline_, {value})) {
            if (!reads_wide(reduce)) continue;
            const graph::Node& node = pipeline_[reduce];
            const auto subscript = common_subscript(reduce);
            if (!subscript || node.reduction() >= graph::Reduction::ArgMin || pipeline_.strict_float ||
                std::ranges::count(node.ranges(), *subscript, &graph::Range::variable) == 0)
                return false;
            without[reduce] = pipeline_.entry.exprs.variable("total", node.type);
            found_.totals.push_back({id, reduce, *subscript});
            adopt_producers(id, reduce, *subscript);
        }
        const auto is_guarded = [&](const Access& access) {
            return !access.conditions.empty() && found_.wide.contains(pipeline_[access.read].stage());
        };
        return !reads_wide(replace_in(pipeline_, value, without)) &&
               std::ranges::none_of(accesses_in(pipeline_, {value}), is_guarded);
    }

    /// Leaves the members that reduce a wide one, and those that they need.
    void drop_idle_members() {
        std::set<StageId> needed;
        const auto need_reads = [&](Expr root) {
            for (const Access& access : accesses_in(pipeline_, {root})) needed.insert(pipeline_[access.read].stage());
        };
        for (const StripMembers::Total& total : found_.totals) need_reads(total.reduce);
        for (auto id = live_.rbegin(); id != live_.rend(); ++id) {
            if (!found_.axes.contains(*id)) continue;
            const Expr value = pipeline_.stage(*id).value;
            if (needed.contains(*id) || (!found_.wide.contains(*id) && reads_wide(value))) {
                need_reads(value);
            } else {
                found_.axes.erase(*id);
                found_.wide.erase(*id);
            }
        }
    }

    Pipeline& pipeline_;
    StageId product_;
    std::vector<StageId> live_;
    StripMembers found_;
    std::set<StageId> late_;  ///< The stages that can be computed only after all the strips.
    std::map<StageId, StageId> first_readers_;
};

}  // namespace

std::optional<StripMembers> find_strip_members(Pipeline& pipeline, StageId product, size_t axis) {
    return Finder(pipeline, product, axis).run();
}

}  // namespace weft::transforms
