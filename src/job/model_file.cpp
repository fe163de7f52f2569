#include "job/model_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "bundler/weights.h"
#include "compiler/check/check.h"

namespace weft::tools {
namespace {

/// A bundle keeps '/' for the names that the compiler makes, and ends its strings with a zero.
std::string parameter_name(std::string name) {
    std::ranges::replace_if(name, [](char letter) { return letter == '/' || (letter >= 0 && letter < ' '); }, '_');
    return name;
}

}  // namespace

Result<graph::Program> check_translation(const std::string& path, const nn::Translation& translation,
                                         const nn::ModelOptions& options) {
    const std::string name = std::filesystem::path(path).filename().replace_extension("weft").string();
    const auto no_files = [](const std::string&) -> Result<std::string> { return Error{"a model imports no file"}; };
    Result<graph::Program> program = check_program(name, translation.source, no_files);
    if (!program) {
        return Error{fmt::format("cannot import '{}': its source is refused\n{}", path, program.error().message),
                     {},
                     "'weft import --source' writes that source"};
    }
    program->sources.weights = std::make_shared<WeightStore>();
    program->sources.weights->hold(options.weights_file, translation.weights, translation.files);
    std::vector<graph::Parameter>& parameters = program->entries.at(0).parameters;
    for (size_t i = 0; i < parameters.size(); ++i) {
        const nn::Port& port = translation.ports.at(i);
        // An output may be an input as well, and then keeps the source's name.
        const std::string wanted = parameter_name(port.name);
        if (!wanted.empty() && std::ranges::count(parameters, wanted, &graph::Parameter::name) == 0)
            parameters[i].name = wanted;
        parameters[i].scale = port.scale;
        parameters[i].zero_point = port.zero_point;
    }
    return program;
}

Result<graph::Program> read_model(const std::string& path) {
    return check_translation(path, WEFT_TRY(nn::translate_model(WEFT_TRY(map_file(path)), path, {})), {});
}

}  // namespace weft::tools
