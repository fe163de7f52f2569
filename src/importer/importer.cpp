#include "importer/importer.h"

#include <algorithm>
#include <list>

#include "ethosu_driver/npu.h"
#include "importer/entry.h"
#include "importer/estimate.h"
#include "importer/pte.h"
#include "importer/tflite.h"
#include "importer/tflite_schema.h"
#include "importer/vela.h"
#include "support/files.h"

namespace weft::importer {
namespace {

using Reasons = std::map<std::string, std::string>;

/// `reasons` go by the names of operators.
bundle::Entry finish_entry(Model model, const Options& options, const Reasons& reasons = {}) {
    if (!options.entry.empty()) model.name = options.entry;
    for (CpuPart* part : model.cpu_parts()) {
        for (const std::string& name : std::set(part->names.begin(), part->names.end())) {
            const auto found = reasons.find(name);
            part->notes.push_back(fmt::format("{}: {}", printable(name),
                                              found != reasons.end() ? found->second : "its compiler left it there"));
        }
    }
    if (!model.cpu_parts().empty()) options.compile_for_cpu(model);
    return entry_of(model);
}

bundle::Entry compile(std::string_view bytes, const Options& options) {
    Reasons withheld;
    for (const std::string& name : operators_for_the_cpu(bytes))
        withheld[name] = "the NPU's 16-bit tanh and sigmoid are undocumented";
    for (const std::string& name : options.own_operators) {
        if (is_built_in_operator(name)) withheld[name] = "a pipeline replaces it";
    }
    std::vector<std::string> names;
    for (const auto& [name, reason] : withheld) names.push_back(name);

    bundle::Entry entry;
    for (const std::string& npu : options.npus.empty() ? std::vector<std::string>{kDefaultNpu} : options.npus) {
        Compiled compiled = compile_with_vela(bytes, npu, options.vela_flags, names);
        Model model = read_compiled_tflite(SharedBytes::of(std::move(compiled.tflite)));
        model.npu = npu;
        attach_estimate(compiled.estimate, model);
        Reasons reasons = withheld;
        reasons.merge(compiled.reasons);
        bundle::Entry more = finish_entry(std::move(model), options, reasons);
        more.variants.insert(more.variants.begin(), entry.variants.begin(), entry.variants.end());
        entry = std::move(more);
    }
    return entry;
}

std::vector<Model> read_compiled(const SharedBytes& file, const NamedData& data, const Options& options) {
    const std::string_view bytes = file.text();
    if (is_tflite(bytes)) return {read_compiled_tflite(file)};
    if (is_vela_stream(bytes)) return {model_of_stream(bytes, data)};
    if (!is_pte(bytes)) refuse("it is no .tflite, .pte or vela_bin_stream");
    return read_pte(bytes, data, options.entry);
}

bundle::Bundle bundle_of(std::string bytes, const NamedData& data, const Options& options) {
    const bool is_plain = is_tflite(bytes) && !is_compiled_tflite(bytes);
    if (!options.cut.empty()) bytes = cut_tflite(bytes, options.cut);
    if (is_plain) return {{compile(bytes, options)}};
    const SharedBytes file = SharedBytes::of(std::move(bytes));
    std::vector<Model> models = read_compiled(file, data, options);
    if (!options.vela_flags.empty()) refuse("it is compiled already, so Vela's flags cannot apply");
    bundle::Bundle result;
    for (Model& model : models) {
        model.npu = options.npus.empty() ? kDefaultNpu : options.npus[0];
        for (const std::string& npu : options.npus) {
            if (npu != npu_of(model)) refuse("it is compiled already, for {} and not for {}", npu_of(model), npu);
        }
        result.entries.push_back(finish_entry(std::move(model), options));
    }
    return result;
}

}  // namespace

Status check_npu_name(const std::string& name) {
    std::string known;
    for (uint32_t i = 0; ethosu::npu_at(i) != nullptr; ++i) {
        if (name == ethosu::npu_at(i)->name) return Ok{};
        known += fmt::format("{}{}", i == 0 ? "" : ", ", ethosu::npu_at(i)->name);
    }
    return Error{fmt::format("there is no NPU '{}'; choose from {}", name, known)};
}

Result<bundle::Bundle> import_model(const std::string& path, const Options& options) {
    for (const std::string& npu : options.npus) WEFT_TRY(check_npu_name(npu));
    std::string bytes = WEFT_TRY(read_file(path));
    std::string reading;
    try {
        std::list<std::string> data_files;
        NamedData data;
        for (const std::string& data_path : options.data_files) {
            reading = data_path;
            data.merge(read_ptd(data_files.emplace_back(WEFT_TRY(read_file(data_path)))));
        }
        reading = path;
        return bundle_of(std::move(bytes), data, options);
    } catch (const Error& error) {
        return Error{fmt::format("cannot import '{}': {}", reading, error.message), {}, error.remedy};
    }
}

}  // namespace weft::importer
