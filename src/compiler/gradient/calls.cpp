// Calls of kernels and pipelines whose gradients come from hand-written backward entries.
#include <fmt/core.h>

#include <algorithm>

#include "compiler/gradient/reverser.h"

namespace weft::gradient {

using graph::Role;

Statement::Argument Reverser::argument_for(StageId array, StageId shaped_like) {
    return {array, pipeline_.stage(shaped_like).shape.value_or(ExprList())};
}

void Reverser::forward_call(const KernelCall& call) {
    if (std::ranges::count(made_.imports, call.declaration.file) == 0) made_.imports.push_back(call.declaration.file);
    Statement made{.kind = Kind::Call, .callee = call.name};
    for (auto [role, given, result] : call.arguments) {
        // The call goes if all that it gives was saved.
        if (role != Role::Scalar && role != Role::Input && saved_.contains(result))
            result = add_stage(stages_[result].name, stages_[result].type, stages_[result].rank);
        if (role == Role::Scalar) made.arguments.push_back({.values = {given}});
        if (role == Role::Input) made.arguments.push_back(argument_for(given, given));
        if (role == Role::Output) made.results.push_back(result);
        if (role != Role::InOut) continue;
        emit_copy(result, given);
        made.arguments.emplace_back(argument_for(result, given)).is_changed = true;
    }
    emit(std::move(made));
}

void Reverser::backward_call(const KernelCall& call, StageId stage) {
    if (!call.has_backward) {
        throw Error{fmt::format("the kernel '{}' has no gradient", call.name), call.location,
                    fmt::format("write the entry '{}{}' beside it", call.name, kBackwardSuffix)};
    }
    Statement made{.kind = Kind::Call, .callee = call.name + kBackwardSuffix};
    std::vector<std::pair<KernelCall::Argument, StageId>> gradients;
    for (const KernelCall::Argument& argument : call.arguments) {
        const bool is_scalar = argument.role == Role::Scalar;
        const StageId array = argument.role == Role::Output ? argument.result : argument.given;
        made.arguments.push_back(is_scalar ? Statement::Argument{.values = {argument.given}}
                                           : argument_for(array, array));
        const Type type = is_scalar ? exprs_.type_of(argument.given) : stages_[array].type;
        if (argument.role == Role::Output || !is_float(type)) continue;
        made.results.push_back(add_stage("d_" + call.name + ".argument", type, is_scalar ? 0 : stages_[array].rank));
        gradients.emplace_back(argument, made.results.back());
    }
    for (const auto& [role, given, result] : call.arguments) {
        if (role == Role::Scalar || role == Role::Input || !is_float(stages_[result].type)) continue;
        const StageId passed = add_stage("d_" + stages_[result].name, stages_[result].type, stages_[result].rank);
        emit_copy(passed, total_of(result, pipeline_.whole(result)));
        made.arguments.push_back(argument_for(passed, result));
    }
    emit(std::move(made));
    for (const auto& [argument, gradient] : gradients) {
        if (argument.role != Role::Scalar) {
            contribute_all(argument.given, gradient, pipeline_.whole(argument.given));
            continue;
        }
        const Expr value = exprs_.cast(gradient_type(stages_[gradient].type), read(gradient, {}));
        pass_back(stage, argument.given, {value, algebra_.boolean(true)}, {});
    }
}

}  // namespace weft::gradient
