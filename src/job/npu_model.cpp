#include "job/npu_model.h"

#include <fmt/core.h>

#include <algorithm>

#include "bundle/writer.h"
#include "bundler/weights.h"
#include "importer/entry.h"
#include "importer/importer.h"
#include "job/model_file.h"
#include "support/parallel.h"

namespace weft::tools {
namespace {

/// Translates each part for the CPU to Weft, and compiles that.
class CpuCompiler {
  public:
    CpuCompiler(const std::vector<NpuTarget>& targets, nn::ModelOptions options)
        : targets_(targets), options_(std::move(options)) {}

    void compile(importer::Model& model) {
        const std::string npu = importer::npu_of(model);
        const auto named = std::ranges::find(targets_, npu, &NpuTarget::npu);
        const std::vector<Target> cpus =
            (named != targets_.end() ? *named : or_throw(parse_npu_targets({npu}))[0]).cpus;
        for (const Target& cpu : cpus) model.cpus.push_back(name_of_cpu(cpu));

        const std::vector<importer::CpuPart*> parts = model.cpu_parts();
        std::vector<graph::Program> programs;
        std::vector<std::string> names;
        for (const importer::CpuPart* part : parts) {
            options_.weights_file = fmt::format("part{}.safetensors", part_count_++);
            const nn::Translation translation = nn::translate_part(model, *part, options_);
            programs.push_back(or_throw(check_translation("part", translation, options_, weights)));
            or_throw(weights->check(programs.back().sources, programs.back().entries.at(0)));
            names.insert(names.end(), part->names.begin(), part->names.end());
        }
        for_each_in_parallel(parts.size(), {}, [&](size_t i) {
            parts[i]->code = compile_cpu_part(programs[i], programs[i].entries[0], {}, cpus);
        });
        if (!names.empty()) notes += fmt::format("note: beside {}, the CPU runs {}\n", npu, importer::counted(names));
    }

    std::shared_ptr<WeightStore> weights = std::make_shared<WeightStore>();
    std::string notes;

  private:
    const std::vector<NpuTarget>& targets_;
    nn::ModelOptions options_;
    int part_count_ = 0;
};

}  // namespace

Result<BuiltBundle> import_npu_model(const Options& options, const std::vector<NpuTarget>& targets) {
    const nn::ModelOptions translating = WEFT_TRY(model_options(options));
    CpuCompiler compiler(targets, translating);
    importer::Options importing = {.vela_flags = options.vela_flags,
                                   .data_files = options.data_files,
                                   .entry = options.entry,
                                   .cut = translating.cut,
                                   .compile_for_cpu = [&](importer::Model& model) { compiler.compile(model); }};
    for (const NpuTarget& target : targets) importing.npus.push_back(target.npu);
    for (const auto& [name, parameters] : translating.own.pipelines) importing.own_operators.push_back(name);
    bundle::Bundle made = WEFT_TRY(importer::import_model(options.file, importing));
    SharedBytes weights = WEFT_TRY(compiler.weights->link(made));
    fmt::print(stderr, "{}", compiler.notes);
    return BuiltBundle{{WEFT_TRY(bundle::write(made)), std::move(weights)}, made.entries.size()};
}

}  // namespace weft::tools
