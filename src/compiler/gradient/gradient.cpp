#include "compiler/gradient/gradient.h"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/check/check.h"
#include "compiler/gradient/reverser.h"

namespace weft {
namespace {

using graph::Role;

bool has_gradient(const graph::Parameter& parameter) {
    return parameter.role != Role::Output && is_float(parameter.type);
}

std::vector<uint32_t> numbers_of(const graph::Entry& entry, const std::vector<std::string>& wanted) {
    std::vector<uint32_t> numbers;
    for (uint32_t number = 0; number < entry.parameters.size(); ++number) {
        if (has_gradient(entry.parameters[number]) &&
            (wanted.empty() || std::ranges::count(wanted, entry.parameters[number].name) > 0))
            numbers.push_back(number);
    }
    for (const std::string& name : wanted) {
        if (std::ranges::none_of(numbers, [&](uint32_t number) { return entry.parameters[number].name == name; }))
            throw Error{fmt::format("'{}' has no float input '{}'", entry.name, name), entry.location};
    }
    const auto is_float_result = [](const graph::Parameter& parameter) {
        return parameter.result && is_float(parameter.type);
    };
    if (numbers.empty() || std::ranges::none_of(entry.parameters, is_float_result))
        throw Error{fmt::format("'{}' has no gradient, which takes a float input and a float output", entry.name),
                    entry.location};
    return numbers;
}

std::string derive(const Sources& sources, PlainEntry plain, const std::vector<std::string>& wanted) {
    const graph::Entry& entry = plain.entry;
    const std::vector<uint32_t> numbers = numbers_of(entry, wanted);
    const std::string name = std::string(graph::generic_name(backward_name(entry.name)));
    const auto is_own_launch = [&](const graph::Parameter& parameter) {
        const Stage& result = entry.stages[parameter.result.value_or(0)];
        return parameter.result && result.kind == StageKind::Launched && !plain.calls.contains(result.launch);
    };
    if (!entry.has_body || std::ranges::any_of(entry.parameters, is_own_launch))
        throw Error{fmt::format("the kernel '{}' has no gradient", entry.name), entry.location,
                    fmt::format("write the entry '{}' beside it", name)};
    // Regions are far simpler without the empty arrays, and a region that is too large only adds zeros.
    ShapeProfile not_empty;
    for (const graph::Dimension& dimension : entry.dimensions) not_empty.push_back({dimension.name, 1, INT32_MAX});
    const std::unique_ptr<Pipeline> pipeline = normalise(entry, not_empty);
    infer_regions(*pipeline);
    const gradient::Backward backward = gradient::Reverser(*pipeline, std::move(plain)).run(numbers);
    return gradient::write_source(*pipeline, sources, backward, name);
}

/// Each parameter's type, its rank if it is an array, and whether it is an output.
using Outline = std::vector<std::tuple<Type, size_t, Role>>;

Status check_written_backward(const graph::Entry& forward, const graph::Entry& backward) {
    Outline expected;
    for (const graph::Parameter& one : forward.parameters)
        expected.emplace_back(one.type, one.shape.size(), one.role == Role::Scalar ? Role::Scalar : Role::Input);
    for (const graph::Parameter& one : forward.parameters) {
        if (one.result && is_float(one.type)) expected.emplace_back(one.type, one.shape.size(), Role::Input);
    }
    for (const graph::Parameter& one : forward.parameters) {
        if (has_gradient(one)) expected.emplace_back(one.type, one.shape.size(), Role::Output);
    }
    Outline given;
    for (const graph::Parameter& one : backward.parameters) given.emplace_back(one.type, one.shape.size(), one.role);
    if (given == expected) return Ok{};
    return Error{
        fmt::format("'{}' does not have the signature of a backward entry", backward.name), backward.location,
        fmt::format(
            "it takes the inputs of '{}', its outputs, and a gradient for each float result; and gives one for each "
            "float input",
            forward.name)};
}

}  // namespace

std::string backward_name(const std::string& entry) {
    return std::string(entry).insert(graph::generic_name(entry).size(), kBackwardSuffix);
}

Result<std::string> gradient_source(const graph::Program& program, const graph::Entry& entry,
                                    const std::vector<std::string>& wanted) {
    PlainEntry plain = WEFT_TRY(check_for_gradient(program.sources, entry.name));
    try {
        return derive(program.sources, std::move(plain), wanted);
    } catch (const Error& error) {
        return Error{program.sources.describe(error)};
    }
}

Result<graph::Program> with_gradient(graph::Program program, const std::string& entry,
                                     const std::vector<std::string>& wanted) {
    const std::string name = backward_name(entry);
    if (std::ranges::count(program.generics, graph::generic_name(name), &graph::Generic::name) > 0) {
        std::vector<std::string> instances = {name};
        for (const graph::Entry& made : program.entries) instances.push_back(made.name);
        program = WEFT_TRY(check_again(program.sources, instances));
    }
    const auto forward = std::ranges::find(program.entries, entry, &graph::Entry::name);
    if (forward == program.entries.end()) return Error{fmt::format("the program has no entry '{}'", entry)};
    const auto written = std::ranges::find(program.entries, name, &graph::Entry::name);
    if (written != program.entries.end()) {
        const Status status = check_written_backward(*forward, *written);
        if (!status) return Error{program.sources.describe(status.error())};
        return program;
    }
    const std::string text = WEFT_TRY(gradient_source(program, *forward, wanted));
    return check_beside(std::move(program), name, text);
}

}  // namespace weft
