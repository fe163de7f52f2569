#include "importer/importer.h"

#include <algorithm>
#include <list>

#include "bundle/writer.h"
#include "ethosu_driver/npu.h"
#include "importer/entry.h"
#include "importer/pte.h"
#include "importer/tflite.h"
#include "importer/vela.h"
#include "support/files.h"

namespace weft::importer {
namespace {

constexpr const char* kDefaultNpu = "ethos-u55-128";

Status check_npu_name(const std::string& name) {
    std::string known;
    for (uint32_t i = 0; ethosu::npu_at(i) != nullptr; ++i) {
        if (name == ethosu::npu_at(i)->name) return Ok{};
        known += fmt::format("{}{}", i == 0 ? "" : ", ", ethosu::npu_at(i)->name);
    }
    return Error{fmt::format("there is no NPU '{}'; choose from {}", name, known)};
}

bundle::Entry named_entry(Model model, const Options& options) {
    if (!options.entry.empty()) model.name = options.entry;
    return entry_of(model);
}

bundle::Entry compile(std::string_view bytes, const Options& options) {
    bundle::Entry entry;
    for (const std::string& npu : options.npus.empty() ? std::vector<std::string>{kDefaultNpu} : options.npus) {
        const std::string compiled = compile_with_vela(bytes, npu, options.vela_flags);
        bundle::Entry more = named_entry(read_compiled_tflite(compiled), options);
        more.variants.insert(more.variants.begin(), entry.variants.begin(), entry.variants.end());
        entry = std::move(more);
    }
    return entry;
}

std::vector<bundle::Entry> read_compiled(std::string_view bytes, const NamedData& data, const Options& options) {
    if (is_tflite(bytes)) return {named_entry(read_compiled_tflite(bytes), options)};
    if (is_vela_stream(bytes)) return {named_entry(model_of_stream(read_vela_stream(bytes, data)), options)};
    if (!is_pte(bytes)) refuse("it is no .tflite, .pte or vela_bin_stream");
    std::vector<bundle::Entry> entries;
    for (const Model& model : read_pte(bytes, data, options.entry)) entries.push_back(entry_of(model));
    return entries;
}

bundle::Bundle bundle_of(std::string_view bytes, const NamedData& data, const Options& options) {
    if (is_tflite(bytes) && !is_compiled_tflite(bytes)) return {{compile(bytes, options)}};
    bundle::Bundle result = {read_compiled(bytes, data, options)};
    if (!options.vela_flags.empty()) refuse("it is compiled already, so Vela's flags cannot apply");
    for (const bundle::Entry& entry : result.entries) {
        for (const std::string& npu : options.npus) {
            if (npu != entry.variants[0].profile)
                refuse("it is compiled already, for {} and not for {}", entry.variants[0].profile, npu);
        }
    }
    return result;
}

}  // namespace

Result<std::vector<uint8_t>> import_model(const std::string& path, const Options& options) {
    for (const std::string& npu : options.npus) WEFT_TRY(check_npu_name(npu));
    const std::string bytes = WEFT_TRY(read_file(path));
    std::string reading;
    try {
        std::list<std::string> data_files;
        NamedData data;
        for (const std::string& data_path : options.data_files) {
            reading = data_path;
            data.merge(read_ptd(data_files.emplace_back(WEFT_TRY(read_file(data_path)))));
        }
        reading = path;
        return bundle::write(bundle_of(bytes, data, options));
    } catch (const Error& error) {
        return Error{fmt::format("cannot import '{}': {}", reading, error.message), {}, error.remedy};
    }
}

}  // namespace weft::importer
