#include "nn/own_operators.h"

#include <fmt/format.h>

#include <algorithm>

namespace weft::nn {
namespace {

std::string pipeline_for(std::string_view op) {
    std::string name(op);
    std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    return name;
}

}  // namespace

bool OwnOperators::has(std::string_view op) const { return pipelines.contains(pipeline_for(op)); }

std::optional<size_t> OwnOperators::array_named(std::string_view op, std::string_view name) const {
    size_t place = 0;
    for (const Parameter& parameter : pipelines.at(pipeline_for(op))) {
        if (parameter.is_array && parameter.name == name) return place;
        place += parameter.is_array ? 1 : 0;
    }
    return std::nullopt;
}

Values OwnOperators::call(Network& network, std::string_view op, const Values& operands, Scalars scalars,
                          Values results) const {
    const std::vector<Parameter>& parameters = pipelines.at(pipeline_for(op));
    const auto arrays = std::ranges::count(parameters, true, &Parameter::is_array);
    demand(arrays == std::ssize(operands),
           fmt::format("it has {} inputs, and its pipeline takes {} arrays", operands.size(), arrays));
    std::vector<std::string> arguments;
    auto operand = operands.begin();
    for (const Parameter& parameter : parameters) {
        const auto argument = parameter.is_array ? network.array(*operand++) : scalars(parameter.name);
        if (!argument) throw Error{fmt::format("it has no value for its pipeline's '{}'", parameter.name)};
        arguments.push_back(*argument);
    }
    network.import_file(path);
    results = network.call(pipeline_for(op), arguments, std::move(results));
    for (const Value& result : results) network.insist_on(result);
    return results;
}

Error lacking(const std::set<std::string>& operators) {
    return {fmt::format("Weft lacks these of its operators: {}", fmt::join(operators, ", ")),
            {},
            "write each as a pipeline of that name, and give their file with --operators"};
}

}  // namespace weft::nn
