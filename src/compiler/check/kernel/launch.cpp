#include "compiler/check/kernel/launch.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/check/graph_evaluator.h"
#include "compiler/check/kernel/body.h"
#include "compiler/check/limits.h"
#include "compiler/syntax/fail.h"

namespace weft::check {
namespace {

void set_geometry(Instance& instance, LaunchBuilder& launch) {
    const ast::Routine& routine = instance.routine;
    graph::Exprs& exprs = instance.entry.exprs;
    launch.grid.fill(exprs.integer(Type::I32, 1));
    for (size_t axis = 0; axis < routine.grid.size(); ++axis) {
        const std::string what = fmt::format("the grid of '{}' ('{}')", routine.name.text, routine.grid[axis].text);
        launch.grid[axis] =
            signature_extent(instance.context, instance.entry, instance.scope, routine.grid[axis].expression, what);
    }
    for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
        const auto known = exprs.constant_of(launch.grid[axis]);
        if (known) launch.kernel.grid_limit[axis] = std::max(static_cast<uint32_t>(known->bits), 1U);
    }
    int64_t threads = 1;
    for (size_t axis = 0; axis < routine.group.size(); ++axis) {
        const ast::Expression& expression = routine.group[axis].expression;
        const int64_t size = instance.context.constant_integer(expression, instance.scope, "the size of a group");
        threads *= size;
        if (size < 1 || threads > kMaxGroupThreads) {
            fail(expression.location,
                 fmt::format("a group has from 1 to {} threads, not {}", kMaxGroupThreads, threads),
                 "every device takes 256");
        }
        launch.kernel.group[axis] = static_cast<uint32_t>(size);
    }
}

}  // namespace

void launch_kernel(Instance& instance, Location call) {
    EntryBuilder& entry = instance.entry;
    const std::string& name = instance.routine.name.text;
    const auto number = static_cast<uint32_t>(entry.launches.size());
    LaunchBuilder launch(entry);
    launch.location = call;
    launch.kernel.name = code_name(name, number);
    launch.kernel.label = instance.prefix.empty() ? entry.name : name;
    set_geometry(instance, launch);

    std::vector<BoundArray> arrays;
    for (const BoundParameter& parameter : instance.parameters) {
        if (parameter.role == graph::Role::Scalar) continue;
        const ast::Parameter& syntax = *parameter.syntax;
        if (!parameter.symbol->defined) {
            const Expr zero = entry.exprs.integer(parameter.type, 0);
            parameter.symbol->id = entry.filled(instance.prefix + syntax.name.text, zero, parameter.shape, call);
            if (syntax.whole) entry.stages[parameter.symbol->id].kind = graph::StageKind::Blank;
            parameter.symbol->defined = true;
        }
        arrays.push_back({&parameter, launch.global(parameter.symbol->id, syntax.name.text, parameter.is_written())});
    }
    lower_kernel(instance, launch, arrays);

    for (const auto& [parameter, buffer] : arrays) {
        if (!parameter->is_written()) continue;
        const ast::Parameter& syntax = *parameter->syntax;
        parameter->symbol->id = entry.add({.kind = graph::StageKind::Launched,
                                           .name = instance.prefix + syntax.name.text,
                                           .type = parameter->type,
                                           .rank = static_cast<uint32_t>(parameter->shape.size()),
                                           .location = call,
                                           .shape = parameter->shape,
                                           .bounded = true,
                                           .source = parameter->symbol->id,
                                           .launch = number});
        launch.binding(buffer).after = parameter->symbol->id;
    }
    launch.bindings.resize(launch.kernel.buffers.size());
    entry.launches.push_back(std::move(static_cast<graph::Launch&>(launch)));
}

uint32_t LaunchBuilder::parameter(Expr value, const std::string& name, bool is_extent) {
    const auto number = static_cast<uint32_t>(std::ranges::find(arguments, value) - arguments.begin());
    if (number == arguments.size()) {
        arguments.push_back(value);
        kernel.parameters.push_back({name, entry.exprs.type_of(value)});
    }
    if (is_extent) {
        kernel.parameters[number].low = 0;
        kernel.parameters[number].high = INT32_MAX;
    }
    return number;
}

graph::Binding& LaunchBuilder::binding(ir::BufferId buffer) {
    bindings.resize(kernel.buffers.size());
    return bindings[buffer];
}

ir::BufferId LaunchBuilder::global(StageId stage, const std::string& name, bool written) {
    const Type type = entry.stages[stage].type;
    const auto buffer = static_cast<ir::BufferId>(kernel.buffers.size());
    kernel.buffers.push_back({name, type, ir::Space::Global, written, static_cast<uint32_t>(bytes_of(type))});
    binding(buffer).before = stage;
    return buffer;
}

ir::BufferId LaunchBuilder::scalar_buffer(Expr value, const std::string& name) {
    if (!scalar_buffers_.contains(value)) {
        scalar_buffers_[value] = global(entry.filled(kernel.label + "." + name, value, {}, location), name, false);
    }
    return scalar_buffers_[value];
}

void LaunchBuilder::limit_threads(uint32_t axis, Location use) {
    const int64_t most = (int64_t{INT32_MAX} + 1) / kernel.group[axis];
    if (most >= kernel.grid_limit[axis]) return;
    kernel.grid_limit[axis] = static_cast<uint32_t>(most);
    entry.require(
        entry.exprs.op(Op::Le, {grid[axis], entry.exprs.integer(Type::I32, most)}),
        fmt::format("'global_id.{}' would overflow i32 in {{0}} groups of {}", "xyz"[axis], kernel.group[axis]),
        {grid[axis]}, use);
}

}  // namespace weft::check
