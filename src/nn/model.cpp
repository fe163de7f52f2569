#include "nn/model.h"

#include <fmt/core.h>

#include <filesystem>

#include "nn/executorch/translate.h"
#include "nn/onnx/translate.h"
#include "nn/tflite/translate.h"
#include "support/files.h"

namespace weft::nn {
namespace {

Network start_network(const ModelOptions& options) {
    Network network(options.entry, options.weights_file, options.shapes, options.strict_float);
    for (const auto& [name, parameters] : options.own.pipelines) network.reserve(name);
    return network;
}

}  // namespace

bool is_model(const std::string& path) { return extension_of(path) == "onnx" || extension_of(path) == "tflite"; }

Result<Translation> translate_model(const SharedBytes& file, const std::string& path, const ModelOptions& options) {
    try {
        Network network = start_network(options);
        network.note_file(path);
        const SharedBytes cut = options.cut.empty() ? file : SharedBytes::of(cut_tflite(file.text(), options.cut));
        if (extension_of(path) == "tflite") {
            translate_tflite(cut, network, options.own);
        } else {
            demand(options.own.path.empty(), "--operators is for a .tflite or a .pte");
            translate_onnx(file, std::filesystem::path(path).parent_path(), network);
        }
        return network.finish();
    } catch (const Error& error) {
        return Error{fmt::format("cannot import '{}': {}", path, error.message), {}, error.remedy};
    }
}

Translation translate_part(const importer::Model& model, const importer::CpuPart& part, const ModelOptions& options) {
    Network network = start_network(options);
    if (model.tflite.data.empty()) {
        translate_kernels(model, part, network, options.own);
    } else {
        translate_tflite(model.tflite, network, options.own, &part);
    }
    return network.finish();
}

}  // namespace weft::nn
