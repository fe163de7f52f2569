#include "compiler/lower/family.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/index/describe.h"
#include "compiler/lower/plan.h"

namespace weft::lower {
namespace {

constexpr const char* kReadRemedy = "keep the index inside the shape, or read through extend_edge or its kin";

std::string escaped(const std::string& text) {
    std::string result;
    for (const char letter : text) result.append(letter == '{' ? 2 : 1, letter);
    return result;
}

/// `first`, `last` and `extent` are numbers, formulas or placeholders.
Error complaint(Pipeline& pipeline, const Obligation& obligation, const std::string& first, const std::string& last,
                const std::string& extent) {
    const std::string& name = pipeline.stage(obligation.stage).name;
    if (obligation.kind == Obligation::Kind::Arithmetic) {
        return {fmt::format("an index of '{}' would run from {} to {}, which overflows i32", name, first, last),
                obligation.location};
    }
    if (obligation.kind == Obligation::Kind::Steps)
        return {fmt::format("a range in '{}' would take {} steps, which overflows i32", name, last),
                obligation.location};
    const bool is_read = obligation.kind == Obligation::Kind::Read;
    return {fmt::format("'{}' is {} outside its shape: axis {} is used from {} to {}, and has {} elements", name,
                        is_read ? "read" : "updated", obligation.axis, first, last, extent),
            obligation.location, is_read ? kReadRemedy : "an update must stay inside the declared shape"};
}

class FamilyBuilder {
  public:
    FamilyBuilder(const Sources& sources, const graph::Entry& entry, Pipeline& pipeline)
        : sources_(sources), entry_(entry), pipeline_(pipeline), plan_(pipeline.entry) {}

    bundle::Family build() {
        for (const graph::Dimension& dimension : entry_.dimensions) {
            family_.dimensions.push_back({dimension.name, dimension.parameter, dimension.axis});
        }
        for (const graph::Requirement& requirement : entry_.requirements) {
            bundle::Check check{plan_.evaluate(requirement.condition), requirement.message};
            if (requirement.location)
                check.message = escaped(sources_.where(requirement.location)) + ": error: " + check.message;
            for (const Expr value : requirement.values) check.values.push_back(plan_.evaluate(value));
            family_.checks.push_back(std::move(check));
        }
        for (const graph::Parameter& parameter : entry_.parameters) add_parameter(parameter);
        for (const graph::Launch& launch : entry_.launches) check_launch(launch);
        for (const Stage& stage : entry_.stages) {
            for (const Expr extent : stage.shape.value_or(ExprList{}))
                check_size(extent, fmt::format("an extent of '{}'", stage.name));
        }
        for (const Obligation& obligation : infer_regions(pipeline_)) add_bounds_check(obligation);
        family_.plan = std::move(plan_.steps);
        return std::move(family_);
    }

  private:
    void add_parameter(const graph::Parameter& parameter) {
        bundle::Parameter made{
            parameter.name,  parameter.role,      static_cast<bundle::ElementType>(parameter.type), {},
            parameter.scale, parameter.zero_point};
        for (const graph::Extent& extent : parameter.shape) {
            check_size(extent.value,
                       fmt::format("axis {} of '{}', {},", made.shape.size(), parameter.name, extent.text));
            made.shape.push_back({plan_.evaluate(extent.value), extent.text});
        }
        family_.parameters.push_back(std::move(made));
    }

    void check_launch(const graph::Launch& launch) {
        for (const Expr groups : launch.grid)
            check_size(groups, fmt::format("an axis of the grid of '{}'", launch.kernel.label));
        for (size_t i = 0; i < launch.bindings.size(); ++i) {
            if (const auto elements = launch.bindings[i].elements) {
                check_size(*elements, fmt::format("the size of shared '{}'", launch.kernel.buffers[i].name));
            }
        }
    }

    void check_size(Expr size, const std::string& what) {
        const auto constant = entry_.exprs.constant_of(size);
        if (entry_.exprs[size].op == Op::Dimension || (constant && constant->bits <= INT32_MAX)) return;
        const Register value = plan_.evaluate(size);
        const Register fits = plan_.step(PlanOp::And, plan_.step(PlanOp::Le, plan_.constant(0), value),
                                         plan_.step(PlanOp::Le, value, plan_.constant(INT32_MAX)));
        if (!checked_.insert(fits).second) return;
        family_.checks.push_back({fits, escaped(what) + " would be {0}, but must be from 0 to 2147483647", {value}});
    }

    void add_bounds_check(const Obligation& obligation) {
        Pipeline& pipeline = pipeline_;
        const auto [used, allowed] = std::pair(obligation.used, obligation.allowed);
        const Expr inside = all_hold(pipeline, {used.low - allowed.low, allowed.high - used.high});
        // A guard may rule the access out at every size, without the prover seeing so.
        const auto is_likely = [&](Sym condition) { return pipeline.estimate(condition) >= 0; };
        if (inside == pipeline.algebra.boolean(false) && std::ranges::all_of(obligation.conditions, is_likely)) {
            const auto text = [&](Sym value) { return index::describe(pipeline.entry, value); };
            throw complaint(pipeline, obligation, text(used.low), text(used.high), text(allowed.extent()));
        }
        const Expr unused = pipeline.algebra.op(Op::Not, {all_hold(pipeline, obligation.conditions)});
        const Register condition = plan_.evaluate(pipeline.algebra.op(Op::Or, {unused, inside}));
        if (!checked_.insert(condition).second) return;

        // The source line may hold braces, so the placeholders go in after it is escaped.
        const std::string marks[] = {std::string("\0a", 2), std::string("\0b", 2), std::string("\0c", 2)};
        std::string message = escaped(sources_.describe(complaint(pipeline, obligation, marks[0], marks[1], marks[2])));
        for (size_t i = 0; i < std::size(marks); ++i) {
            if (const size_t at = message.find(marks[i]); at != std::string::npos)
                message.replace(at, 2, fmt::format("{{{}}}", i));
        }
        family_.bounds_checks.push_back(
            {condition,
             message,
             {plan_.evaluate(used.low.expr), plan_.evaluate(used.high.expr), plan_.evaluate(allowed.extent().expr)}});
    }

    const Sources& sources_;
    const graph::Entry& entry_;
    Pipeline& pipeline_;
    PlanBuilder plan_;
    bundle::Family family_;
    std::set<Register> checked_;
};

}  // namespace

bundle::Family make_family(const Sources& sources, const graph::Entry& entry) {
    return FamilyBuilder(sources, entry, *normalise(entry, {})).build();
}

bundle::Family make_family(const Sources& sources, Pipeline& pipeline) {
    return FamilyBuilder(sources, pipeline.entry, pipeline).build();
}

}  // namespace weft::lower
