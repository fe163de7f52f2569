#include "job/npu_pipeline.h"

#include <fmt/core.h>

#include <algorithm>

#include "bundle/writer.h"
#include "bundler/options.h"
#include "bundler/weights.h"
#include "importer/entry.h"
#include "importer/splice.h"
#include "importer/tflite.h"
#include "importer/vela.h"
#include "job/npu_trial.h"
#include "tosa/cpu_entry.h"

namespace weft::tools {
namespace {

using importer::TensorId;

/// Compiles one entry for one NPU and one shape. Its methods throw `Error`.
class Compilation {
  public:
    Compilation(const graph::Program& program, const graph::Entry& entry, CompileOptions options,
                const NpuTarget& target, const std::vector<std::string>& vela_flags)
        : program_(program), entry_(entry), options_(std::move(options)), target_(target), vela_flags_(vela_flags) {}

    std::vector<bundle::Variant> variants(const bundle::Family& family) {
        const tosa::FindWeights find = [&](const graph::Stage& stage) {
            return or_throw(program_.sources.weights->read(stage));
        };
        do {
            split_ = tosa::split(entry_, options_.profiles[0], find, withheld_);
        } while (!compile_streams() || !passes_trial());
        return variants_beside(target_.cpus, family);
    }

    std::vector<StagePlace> places() const {
        std::set<StageId> computed;
        for (const tosa::Step& step : split_.steps) computed.insert(step.stages.begin(), step.stages.end());
        std::vector<StagePlace> all;
        for (const StageId id : computed)
            all.push_back({entry_.stages[id].name, entry_.stages[id].location, reason_for(id)});
        return all;
    }

  private:
    std::string reason_for(StageId id) const { return split_.reasons.contains(id) ? split_.reasons.at(id) : ""; }

    std::vector<bundle::Variant> variants_beside(const std::vector<Target>& cpus, const bundle::Family& family) {
        for (size_t i = 0; i < split_.steps.size(); ++i) {
            if (split_.steps[i].graph.empty()) model_.parts[i] = cpu_part(split_.steps[i], cpus);
        }
        model_.cpus.clear();
        for (const Target& cpu : model_.cpu_parts().empty() ? std::vector<Target>() : cpus)
            model_.cpus.push_back(name_of_cpu(cpu));
        std::vector<bundle::Variant> made = importer::entry_of(model_, family).variants;
        for (bundle::Variant& variant : made) add_guards(variant);
        return made;
    }

    Result<BundleParts> bundle_for_trial(const Target& host) {
        CompileOptions options = options_;
        options.targets = {host};
        options.general = false;
        bundle::Bundle both;
        bundle::Entry& own = both.entries.emplace_back(WEFT_TRY(compile_entry(program_, entry_, options)));
        std::ranges::move(variants_beside({host}, own.family), std::back_inserter(own.variants));
        SharedBytes weights = WEFT_TRY(program_.sources.weights->link(both));
        return BundleParts{WEFT_TRY(bundle::write(both)), std::move(weights)};
    }

    /// Returns false if the streams give wrong results. Their stages are then withheld from the NPU.
    bool passes_trial() {
        std::vector<tosa::Step> streams = split_.steps;
        std::erase_if(streams, [](const tosa::Step& step) { return step.graph.empty(); });
        if (streams.empty()) return true;
        std::vector<arrays::Shape> shapes;
        for (const tosa::Shape& shape : split_.parameters) shapes.emplace_back(shape.begin(), shape.end());
        const Call call = or_throw(random_call(entry_, shapes, options_.profiles[0]));
        if (or_throw(npu_agrees_with_cpu([&](const Target& host) { return bundle_for_trial(host); }, call)))
            return true;
        for (const tosa::Step& step : streams) {
            fmt::print(stderr, "note: {} stays on the CPU: Vela's streams give wrong results in a trial\n",
                       names_of(step));
            for (const StageId id : step.stages) withheld_[id] = "Vela's streams give wrong results in a trial";
        }
        return false;
    }

    /// Tensors are numbered as the parameters are, and after those as the stages.
    TensorId tensor_of(const tosa::Piece& piece) {
        if (piece.parameter) return static_cast<TensorId>(*piece.parameter);
        const auto id = static_cast<TensorId>(entry_.parameters.size() + piece.stage);
        model_.tensors[id] = {static_cast<bundle::ElementType>(entry_.stages[piece.stage].type), piece.area.shape};
        return id;
    }

    /// Returns false if Vela has refused a stream. Its stages are then withheld from the NPU.
    bool compile_streams() {
        model_ = {.name = entry_.name, .npu = target_.npu};
        for (TensorId id = 0; id < std::ssize(entry_.parameters); ++id) {
            model_.tensors[id] = {static_cast<bundle::ElementType>(entry_.parameters[id].type), split_.parameters[id]};
            (entry_.parameters[id].role == graph::Role::Output ? model_.outputs : model_.inputs).push_back(id);
        }
        for (const tosa::Step& step : split_.steps) {
            try {
                model_.parts.emplace_back(step.graph.empty() ? importer::Part() : npu_part(step));
            } catch (const Error& error) {
                if (!error.remedy.empty()) throw;  // Vela is not installed.
                fmt::print(stderr, "note: {} stays on the CPU: {}\n", names_of(step), error.message);
                for (const StageId id : step.stages) withheld_[id] = "Vela cannot compile its stream";
                return false;
            }
        }
        return true;
    }

    std::string names_of(const tosa::Step& step) const {
        std::vector<std::string> names;
        for (const StageId id : step.stages) names.push_back(entry_.stages[id].name);
        return comma_separated(names);
    }

    importer::Part npu_part(const tosa::Step& step) {
        // On a U85, Vela would chain operations across a change of shape, and then overrun their result.
        std::vector<std::string> flags = vela_flags_;
        flags.emplace_back("--disable-chaining");
        const importer::Model compiled = importer::read_compiled_tflite(
            SharedBytes::of(importer::compile_with_vela(step.graph, target_.npu, flags).tflite));
        if (compiled.parts.size() != 1 || !std::holds_alternative<importer::Part>(compiled.parts[0]) ||
            compiled.inputs.size() != step.inputs.size() || compiled.outputs.size() != step.outputs.size()) {
            throw Error{"Vela does not make one stream of it"};
        }
        importer::Part part = std::get<importer::Part>(compiled.parts[0]);
        const auto rename = [&](std::vector<importer::Port> ports, const std::vector<TensorId>& ids,
                                const std::vector<tosa::Piece>& pieces) {
            std::vector<importer::Port> renamed;
            for (size_t i = 0; i < ids.size(); ++i) {
                const auto port = std::ranges::find(ports, ids[i], &importer::Port::tensor);
                if (port != ports.end()) renamed.emplace_back(*port).tensor = tensor_of(pieces[i]);
            }
            return renamed;
        };
        part.inputs = rename(part.inputs, compiled.inputs, step.inputs);
        part.outputs = rename(part.outputs, compiled.outputs, step.outputs);
        part.label = names_of(step);
        importer::check_part(model_, part);
        model_.own_bytes.push_back(compiled.tflite);
        return part;
    }

    importer::CpuPart cpu_part(const tosa::Step& step, const std::vector<Target>& cpus) {
        importer::CpuPart part = {.inputs = model_.inputs};
        for (const tosa::Piece& piece : step.inputs) part.inputs.push_back(tensor_of(piece));
        for (const tosa::Piece& piece : step.outputs) {
            if (!piece.parameter || *piece.parameter >= model_.inputs.size()) part.outputs.push_back(tensor_of(piece));
        }
        for (const StageId id : step.stages) {
            const std::string note = fmt::format("{}: {}", entry_.stages[id].name, reason_for(id));
            if (split_.reasons.contains(id) && std::ranges::count(part.notes, note) == 0) part.notes.push_back(note);
        }
        graph::Entry own = tosa::cpu_entry(entry_, step);
        // The source's schedules are for the whole entry, so they must not find this one by its name.
        if (split_.steps.size() > 1) own.name += "_on_cpu";
        part.code = compile_cpu_part(program_, own, options_, cpus);
        return part;
    }

    /// The variant serves only the sizes that it was compiled for.
    void add_guards(bundle::Variant& variant) const {
        using bundle::PlanOp;
        for (const ShapeLimit& limit : options_.profiles[0]) {
            const auto dimension = std::ranges::find(entry_.dimensions, limit.name, &graph::Dimension::name);
            const auto scalar = std::ranges::find(entry_.parameters, limit.name, &graph::Parameter::name);
            const bool is_dimension = dimension != entry_.dimensions.end();
            if (!is_dimension && (scalar == entry_.parameters.end() || scalar->role != graph::Role::Scalar)) continue;
            const bundle::Register wanted = importer::constant(variant.plan, limit.low);
            const auto place =
                is_dimension ? dimension - entry_.dimensions.begin() : scalar - entry_.parameters.begin();
            variant.plan.push_back({is_dimension ? PlanOp::Dimension : PlanOp::Scalar, static_cast<uint32_t>(place)});
            variant.plan.push_back({PlanOp::Eq, wanted + 1, wanted});
            variant.guards.insert(
                variant.guards.begin(),
                {wanted + 2, fmt::format("it is for {} = {}, not {{0}}", limit.name, limit.low), {wanted + 1}});
            variant.profile += fmt::format(", {}={}", limit.name, limit.low);
        }
    }

    const graph::Program& program_;
    const graph::Entry& entry_;
    CompileOptions options_;  ///< It has one profile.
    const NpuTarget& target_;
    const std::vector<std::string>& vela_flags_;
    tosa::Reasons withheld_;
    tosa::Split split_;
    importer::Model model_;
};

}  // namespace

Result<NpuBundle> build_npu_bundle(const graph::Program& program, const std::vector<const graph::Entry*>& entries,
                                   const CompileOptions& options, const std::vector<NpuTarget>& targets,
                                   const std::vector<std::string>& vela_flags) {
    if (options.regions) return Error{"--regions is not for an Ethos-U"};
    for (const ShapeProfile& profile : options.profiles) WEFT_TRY(check_profile(profile, entries));
    bundle::Bundle made;
    NpuBundle result;
    for (const graph::Entry* entry : entries) {
        WEFT_TRY(program.sources.weights->check(program.sources, *entry));
        bundle::Entry& own = made.entries.emplace_back(WEFT_TRY(compile_entry(program, *entry, options)));
        for (const NpuTarget& target : targets) {
            for (ShapeProfile profile : options.profiles.empty() ? std::vector<ShapeProfile>(1) : options.profiles) {
                std::erase_if(profile, [](const ShapeLimit& limit) { return limit.low != limit.high; });
                CompileOptions fixed = options;
                fixed.profiles = {profile};
                try {
                    Compilation compilation(program, *entry, fixed, target, vela_flags);
                    std::ranges::move(compilation.variants(own.family), std::back_inserter(own.variants));
                    if (result.places.empty()) result.places = compilation.places();
                } catch (const Error& error) {
                    return Error{fmt::format("cannot compile '{}' for {}: {}", entry->name, target.npu, error.message),
                                 {},
                                 error.remedy};
                }
            }
        }
    }
    result.weights = WEFT_TRY(program.sources.weights->link(made));
    result.bytes = WEFT_TRY(bundle::write(made));
    result.compiled = entries.size();
    return result;
}

}  // namespace weft::tools
