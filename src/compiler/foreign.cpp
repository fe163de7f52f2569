#include "compiler/foreign.h"

#include <fmt/core.h>

#include "compiler/lower/plan.h"
#include "compiler/targets/ptx/ptx.h"
#include "compiler/targets/spirv/spirv.h"
#include "compiler/targets/wgsl/wgsl.h"

namespace weft {
namespace {

using bundle::Format;
using bundle::PlanOp;

constexpr int64_t kMostGroups = 65535;
/// PTX may use 16-byte accesses. A shader knows nothing of an offset into its binding.
constexpr uint32_t kPointerAlignment = 16;
constexpr uint32_t kBindingAlignment = 256;

const graph::Foreign* code_for(const graph::Entry& entry, const Target& target) {
    for (const graph::Foreign& code : entry.foreign) {
        if (code.format == target.format) return &code;
    }
    return nullptr;
}

Status check_scalar(const graph::Parameter& parameter, Format format) {
    if (format == Format::Ptx || bytes_of(parameter.type) == 4) return Ok{};
    return Error{fmt::format("a foreign shader cannot take the {} '{}'", name_of(parameter.type), parameter.name),
                 parameter.location, "its scalars are i32, u32 or f32"};
}

/// The drivers split a grid that is too large, and only Weft's own code knows how to take part in that.
void plan_grid(const graph::Entry& entry, Format format, lower::PlanBuilder& plan, bundle::Variant& variant) {
    for (size_t axis = 0; axis < 3; ++axis) {
        const bundle::Register groups = plan.evaluate(entry.launches.front().grid[axis]);
        variant.dispatches.front().grid[axis] = groups;
        if (format == Format::Ptx && axis == 0) continue;
        variant.guards.push_back(
            {plan.step(PlanOp::Le, groups, plan.constant(kMostGroups)),
             fmt::format("foreign code can have at most {} groups along {}, not {{0}}", kMostGroups, "xyz"[axis]),
             {groups}});
    }
}

Result<bundle::Code> wrap(const graph::Foreign& code, const ForeignCall& call) {
    Result<bundle::Code> wrapped = code.format == Format::Ptx     ? ptx::wrap(code.bytes, call)
                                   : code.format == Format::SpirV ? spirv::wrap(code.bytes, call)
                                                                  : wgsl::wrap(code.bytes, call);
    if (wrapped) return wrapped;
    return Error{wrapped.error().message, code.location, wrapped.error().remedy};
}

}  // namespace

bool is_foreign_on(const graph::Entry& entry, const Target& target) {
    return !entry.has_body || code_for(entry, target) != nullptr;
}

Result<bundle::Variant> wrap_foreign(const graph::Entry& entry, const Target& target) {
    const graph::Foreign* code = code_for(entry, target);
    if (code == nullptr) {
        return Error{fmt::format("'{}' has no code for {}", entry.name, target.name), entry.location,
                     "give it a body, which serves wherever it has no foreign code"};
    }
    bundle::Variant variant{.target = std::string(target.name), .profile = bundle::kForeignProfile};
    bundle::Dispatch& dispatch = variant.dispatches.emplace_back();
    ForeignCall call{{.name = code->symbol, .label = entry.name, .group = entry.launches.front().kernel.group}};
    lower::PlanBuilder plan(entry);
    for (uint32_t index = 0; index < entry.parameters.size(); ++index) {
        const graph::Parameter& parameter = entry.parameters[index];
        if (parameter.role == graph::Role::Scalar) {
            WEFT_TRY(check_scalar(parameter, code->format));
            variant.layouts.emplace_back();
            dispatch.scalars.push_back(plan.step(PlanOp::Scalar, index));
            call.function.scalars.push_back(static_cast<bundle::ElementType>(parameter.type));
            continue;
        }
        variant.layouts.push_back({static_cast<uint32_t>(parameter.shape.size()),
                                   code->format == Format::Ptx ? kPointerAlignment : kBindingAlignment});
        dispatch.buffers.push_back({bundle::BufferRef::Kind::Parameter, index});
        call.function.buffer_written.push_back(parameter.role == graph::Role::Input ? 0 : 1);
        call.element_bytes.push_back(bytes_of(parameter.type));
    }
    for (uint32_t index = 0; index < entry.dimensions.size(); ++index) {
        dispatch.scalars.push_back(plan.step(PlanOp::Dimension, index));
        call.function.scalars.push_back(bundle::ElementType::I32);
    }
    plan_grid(entry, code->format, plan, variant);

    variant.code = WEFT_TRY(wrap(*code, call));
    const size_t padding = variant.code.functions.front().scalars.size() - dispatch.scalars.size();
    dispatch.scalars.insert(dispatch.scalars.begin(), padding, plan.constant(0));
    variant.plan = std::move(plan.steps);
    return variant;
}

}  // namespace weft
