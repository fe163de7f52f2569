#include "lsp/inferred.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "compiler/check/check.h"
#include "compiler/index/describe.h"

namespace weft::lsp {
namespace {

constexpr size_t kMostMembers = 12;

/// Returns the entry of this name. Of a generic, it is the first of a few likely instances that passes the checker.
std::optional<graph::Entry> entry_named(const Workspace& workspace, const Document& document, std::string_view name) {
    const auto check = [&](const std::vector<std::string>& instances) {
        const auto read = [&](const std::string& path) { return workspace.read(path); };
        return check_text(document.path, document.text, read, instances).program;
    };
    graph::Program program = check({});
    if (const auto generic = std::ranges::find(program.generics, name, &graph::Generic::name);
        generic != program.generics.end()) {
        std::vector<std::string> instances;
        for (const Type type : {Type::F32, Type::U8, Type::I32}) {
            instances.push_back(graph::instance_name(generic->name, std::vector(generic->types.size(), type),
                                                     generic->pack.empty() ? std::nullopt : std::optional<size_t>(1)));
        }
        program = check(instances);
    }
    for (graph::Entry& entry : program.entries) {
        if (graph::generic_name(entry.name) == name) return std::move(entry);
    }
    return std::nullopt;
}

/// Returns the stage that a declaration makes, or the members of its family, each before any update.
std::vector<StageId> stages_of(const graph::Entry& entry, const Text& text, const Declaration& declaration) {
    const size_t start = text.offset_of(declaration.summary);
    // An output is defined, and a family grows, after its declaration.
    const size_t end =
        declaration.kind == Declaration::Kind::Parameter ? declaration.visible_to : start + declaration.summary.size();
    const std::string member = std::string(declaration.name) + "[";
    std::vector<StageId> stages;
    std::set<std::string> seen;
    for (StageId id = 0; id < entry.stages.size(); ++id) {
        const Stage& stage = entry.stages[id];
        const bool is_member =
            stage.name.starts_with(member) && stage.name.ends_with(']') && !stage.name.ends_with("..]");
        if ((stage.name != declaration.name && !is_member) || stage.location.file != 0) continue;
        const size_t offset = text.offset_of(stage.location);
        if ((is_member || (start <= offset && offset <= end)) && seen.insert(stage.name).second) stages.push_back(id);
    }
    return stages;
}

/// Returns null if an index has no range.
std::unique_ptr<Pipeline> with_regions(const graph::Entry& entry) {
    // Allowing for axes of no or one element would fill the formulas with minima and maxima.
    ShapeProfile usual;
    for (const graph::Dimension& dimension : entry.dimensions) usual.push_back({dimension.name, 2, INT32_MAX});
    try {
        std::unique_ptr<Pipeline> pipeline = normalise(entry, usual);
        infer_regions(*pipeline);
        return pipeline;
    } catch (const Error&) {
        return nullptr;
    }
}

/// Without a region, each axis is a `_`.
std::string describe(const Stage& stage, const Pipeline* pipeline, StageId id) {
    const bool has_region = pipeline != nullptr && stage.kind != StageKind::Extend && pipeline->regions[id];
    std::string axes;
    for (size_t axis = 0; axis < stage.rank; ++axis) {
        axes += axis == 0 ? "" : ", ";
        if (has_region) {
            const Bounds& bounds = pipeline->region(id).box[axis];
            axes +=
                index::describe(pipeline->entry, bounds.low) + ".." + index::describe(pipeline->entry, bounds.high + 1);
        } else {
            axes += "_";
        }
    }
    return fmt::format("{}: {}{}", stage.name, name_of(stage.type), stage.rank == 0 ? "" : "[" + axes + "]");
}

std::string note_on(const Stage& stage, const Pipeline* pipeline, StageId id) {
    if (stage.kind == StageKind::Extend) return "Readable at any index.";
    if (pipeline == nullptr) return "Its bounds are unknown while an index has no range.";
    if (!pipeline->regions[id]) return "No output depends on it.";
    if (stage.rank == 0) return "One value.";
    return "The ranges are the part that a run needs.";
}

}  // namespace

std::optional<Inferred> infer(const Workspace& workspace, const Document& document, const Text& text,
                              const Declaration& declaration) {
    using Kind = Declaration::Kind;
    if (declaration.routine.empty() ||
        (declaration.kind != Kind::Parameter && declaration.kind != Kind::Stage && declaration.kind != Kind::Variable))
        return std::nullopt;
    const auto entry = entry_named(workspace, document, declaration.routine);
    const std::vector<StageId> stages = entry ? stages_of(*entry, text, declaration) : std::vector<StageId>();
    if (stages.empty()) return std::nullopt;
    const std::unique_ptr<Pipeline> pipeline = with_regions(*entry);
    Inferred inferred{.note = note_on(entry->stages[stages[0]], pipeline.get(), stages[0])};
    for (const StageId id : std::span(stages).first(std::min(stages.size(), kMostMembers)))
        inferred.code += (id == stages[0] ? "" : "\n") + describe(entry->stages[id], pipeline.get(), id);
    if (stages.size() > kMostMembers) inferred.code += fmt::format("\n// and {} more", stages.size() - kMostMembers);
    if (entry->name != declaration.routine) inferred.note += fmt::format(" Shown for `{}`.", entry->name);
    return inferred;
}

}  // namespace weft::lsp
