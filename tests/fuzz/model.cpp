// A compiled .tflite, a .pte, a .ptd or a vela_bin_stream. The driver must accept whatever the importer does.
#include "nn/model.h"
#include "bundle/writer.h"
#include "fuzz.h"
#include "importer/importer.h"
#include "importer/pte.h"
#include "importer/report.h"
#include "importer/tflite.h"
#include "memory_file.h"
#include "weft/weft.hpp"

namespace weft::fuzz {
namespace {

/// Not so for a plain .tflite, which would go to Vela, nor for a .ptd, which is read here.
bool is_for_the_importer(std::string_view bytes) {
    try {
        if (importer::is_tflite(bytes)) return importer::is_compiled_tflite(bytes);
        if (importer::is_pte(bytes) || importer::is_vela_stream(bytes)) return true;
        importer::read_ptd(bytes);
    } catch (const Error& error) {
        WEFT_CHECK(!error.message.empty());
    }
    return false;
}

/// Each part gets a variant with no dispatches, since the compiler has fuzz targets of its own.
void translate_parts(importer::Model& model) {
    model.cpus = {"none"};
    for (importer::CpuPart* part : model.cpu_parts()) {
        const size_t parameters = part->inputs.size() + part->states.size() + part->outputs.size();
        WEFT_CHECK(nn::translate_part(model, *part, {}).ports.size() == parameters);
        part->code.emplace_back();
    }
}

}  // namespace

void try_input(std::string_view bytes) {
    if (!is_for_the_importer(bytes)) return;
    const Result<bundle::Bundle> made = importer::import_model(path_to(bytes), {.compile_for_cpu = translate_parts});
    if (!made) return;
    const Result<std::vector<uint8_t>> imported = bundle::write(*made);
    if (!imported) return;
    const Bundle bundle(Instance::create(), imported->data(), imported->size());
    auto info = sized<weft_bundle_info>();
    weft_bundle_get_info(bundle.get(), &info);
    for (uint32_t entry = 0; entry < info.entry_count; ++entry)
        WEFT_CHECK(importer::report_streams(bundle.get(), entry, 0, true));
}

}  // namespace weft::fuzz
