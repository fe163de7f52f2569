// An ONNX or a .tflite model, whose source is then checked; or a safetensors file.
#include "bundler/safetensors.h"
#include "compiler/check/check.h"
#include "fuzz.h"
#include "importer/flat.h"
#include "importer/tflite.h"
#include "memory_file.h"
#include "nn/model.h"

namespace weft::fuzz {

void try_input(std::string_view bytes) {
    static_cast<void>(read_safetensors(path_to(bytes)));
    static_cast<void>(importer::option_text(bytes, "by"));
    // No external data can lie in that folder.
    const char* path = importer::is_tflite(bytes) ? "/dev/null/model.tflite" : "/dev/null/model.onnx";
    // The tests' models call their tensors t0, t1 and so on.
    static_cast<void>(nn::translate_model(SharedBytes::of(std::string(bytes)), path, {.cut = {{"t0"}, {"t1"}}}));
    const Result<nn::Translation> translation = nn::translate_model(SharedBytes::of(std::string(bytes)), path, {});
    if (!translation) return;
    const auto no_files = [](const std::string&) -> Result<std::string> { return Error{"no such file"}; };
    const Result<graph::Program> program = check_program("model.weft", translation->source, no_files);
    WEFT_CHECK(!program || program->entries.at(0).parameters.size() == translation->ports.size());
}

}  // namespace weft::fuzz
