#include "job/model_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "bundler/bundler.h"
#include "bundler/weights.h"
#include "compiler/check/check.h"
#include "support/files.h"

namespace weft::tools {
namespace {

/// A bundle keeps '/' for the names that the compiler makes, and ends its strings with a zero.
std::string parameter_name(std::string name) {
    std::ranges::replace_if(name, [](char letter) { return letter == '/' || (letter >= 0 && letter < ' '); }, '_');
    return name;
}

}  // namespace

Result<nn::ModelOptions> model_options(const Options& options) {
    nn::ModelOptions made = {.cut = {options.cut_inputs, options.cut_outputs}, .strict_float = options.strict_float};
    if (options.operators_file.empty()) return made;
    const graph::Program program =
        WEFT_TRY(check_source(options.operators_file, WEFT_TRY(read_small_file(options.operators_file))));
    // An import's path starts from the folder of the source that has it.
    const std::filesystem::path folder =
        std::filesystem::absolute(options.source_file.empty() ? "." : options.source_file).parent_path();
    made.own.path = std::filesystem::proximate(std::filesystem::absolute(options.operators_file), folder).string();
    made.own.folder = options.source_file.empty() ? "" : folder.string();
    for (const graph::Entry& entry : program.entries) {
        auto& inputs = made.own.pipelines[entry.name];
        for (const graph::Parameter& parameter : entry.parameters) {
            if (parameter.role != graph::Role::Output)
                inputs.push_back({parameter.name, parameter.role != graph::Role::Scalar});
        }
    }
    for (const graph::Generic& generic : program.generics) {
        auto& inputs = made.own.pipelines[generic.name];
        for (const graph::Generic::Input& input : generic.inputs) inputs.push_back({input.name, input.is_array});
    }
    return made;
}

Result<graph::Program> check_translation(const std::string& path, const nn::Translation& translation,
                                         const nn::ModelOptions& options, std::shared_ptr<WeightStore> weights) {
    const std::string name = std::filesystem::path(path).filename().replace_extension("weft").string();
    // Only the user's own operators lie on disk, and the library is always the built-in one.
    const auto read_own = [&](const std::string& file) -> Result<std::string> {
        if (options.own.path.empty() || file.starts_with("std/")) return Error{"a model imports no file"};
        return read_small_file((std::filesystem::path(options.own.folder) / file).string());
    };
    Result<graph::Program> program = check_program(name, translation.source, read_own);
    if (!program) {
        return Error{fmt::format("cannot import '{}': its source is refused\n{}", path, program.error().message),
                     {},
                     "'weft import --source' writes that source"};
    }
    program->sources.weights = weights ? std::move(weights) : std::make_shared<WeightStore>();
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

Result<graph::Program> read_model(const std::string& path, bool strict_float) {
    const nn::ModelOptions options = {.strict_float = strict_float};
    return check_translation(path, WEFT_TRY(nn::translate_model(WEFT_TRY(map_file(path)), path, options)), options);
}

}  // namespace weft::tools
