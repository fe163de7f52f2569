#include "nn/model.h"

#include <fmt/core.h>

#include <filesystem>

#include "nn/onnx/translate.h"
#include "nn/tflite/translate.h"
#include "support/files.h"

namespace weft::nn {

bool is_model(const std::string& path) { return extension_of(path) == "onnx" || extension_of(path) == "tflite"; }

Result<Translation> translate_model(const SharedBytes& file, const std::string& path, const ModelOptions& options) {
    try {
        Network network(options.entry, options.weights_file, options.shapes);
        network.note_file(path);
        if (extension_of(path) == "tflite") {
            translate_tflite(file, network);
        } else {
            translate_onnx(file, std::filesystem::path(path).parent_path(), network);
        }
        return network.finish();
    } catch (const Error& error) {
        return Error{fmt::format("cannot import '{}': {}", path, error.message), {}, error.remedy};
    }
}

}  // namespace weft::nn
