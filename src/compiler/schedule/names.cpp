#include "compiler/schedule/names.h"

#include <algorithm>

namespace weft {
namespace {

/// Stored schedules use these, so none may ever be taken out.
constexpr std::string_view kAddedSuffixes[] = {".parts",    ".terms",  ".progress",   ".carries",   ".joint",
                                               ".table",    ".copy",   ".remainders", ".invariant", ".step",
                                               ".masked",   ".planes", ".winners",    ".bins",      ".window",
                                               ".reversed", ".strips", ".prefixes",   ".linear",    ".groups"};

bool is_defined(const Stage& stage) { return stage.kind == StageKind::Pure || stage.kind == StageKind::Update; }

}  // namespace

StageNames::StageNames(Pipeline& pipeline, const graph::Entry& written) : names_(pipeline.entry.stages.size()) {
    std::map<std::string, int> counts;
    const auto give_name = [&](StageId id, std::string name) {
        std::erase(name, ' ');
        const int count = ++counts[name];
        names_[id] = count == 1 ? name : name + "#" + std::to_string(count);
        stages_[names_[id]] = id;
    };
    for (StageId id = 0; id < written.stages.size(); ++id) {
        if (is_defined(written.stages[id])) give_name(id, written.stages[id].name);
    }
    for (const StageId id : pipeline.order) {
        const Stage& stage = pipeline.stage(id);
        if (!names_[id].empty() || !is_defined(stage)) continue;
        const bool is_copy = id >= written.stages.size() &&
                             std::any_of(written.stages.begin(), written.stages.end(),
                                         [&](const Stage& original) { return original.name == stage.name; });
        give_name(id, is_copy ? stage.name + ".copy" : stage.name);
    }
}

bool StageNames::may_be_added(std::string name) const {
    if (const size_t mark = name.find_last_not_of("0123456789"); mark != std::string::npos && name[mark] == '#')
        name.resize(mark);
    return std::any_of(std::begin(kAddedSuffixes), std::end(kAddedSuffixes), [&](std::string_view suffix) {
        if (!name.ends_with(suffix)) return false;
        const std::string served = name.substr(0, name.size() - suffix.size());
        return suffix == ".copy" || stages_.contains(served) || may_be_added(served);  // Inputs are copied too.
    });
}

std::string axis_name(Pipeline& pipeline, StageId id, size_t axis) {
    const Stage& stage = pipeline.stage(id);
    if (!is_free(stage, axis)) return std::to_string(axis);
    const std::string& name = pipeline.entry.exprs.name_of(places_of(stage)[axis]);
    const auto has_name = [&](Expr variable) { return pipeline.entry.exprs.name_of(variable) == name; };
    // The variables of a pack have names that a schedule cannot spell.
    const bool is_plain = name.find('#') == std::string::npos;
    return is_plain && std::count_if(stage.variables.begin(), stage.variables.end(), has_name) == 1
               ? name
               : std::to_string(axis);
}

}  // namespace weft
