#include "compiler/bounds/validate.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"

namespace weft {
namespace {

class Validator {
  public:
    explicit Validator(Pipeline& pipeline)
        : pipeline_(pipeline),
          is_ready_(pipeline.entry.stages.size()),
          nests_(nests_of(pipeline.entry, pipeline.order)) {}

    Status run() {
        for (const StageId id : pipeline_.order) {
            if (const char* fault = find_fault(id))
                return Error{fmt::format("internal error: in the stage '{}', {}", pipeline_.stage(id).name, fault)};
            is_ready_[id] = true;
        }
        return Ok{};
    }

  private:
    bool uses_only(Expr expr, const ExprList& bound) {
        return std::ranges::all_of(pipeline_.algebra.variables_of(expr),
                                   [&](Expr variable) { return std::ranges::count(bound, variable) > 0; });
    }

    const char* find_fault(StageId id) {
        Stage& stage = pipeline_.stage(id);
        if (is_ready_[id]) return "it comes twice";
        if (!pipeline_.regions[id] || pipeline_.region(id).box.size() != stage.rank) return "the region does not fit";
        if (is_in_place(stage) && !is_ready_[stage.source]) return "the source does not come first";
        if (!std::ranges::all_of(stage.steps, [&](StageId step) { return is_ready_[step]; }))
            return "a step does not come first";

        const auto step = pipeline_.steps.find(id);
        const StageId changed = step != pipeline_.steps.end() ? step->second.stepped : id;
        ExprList bound;
        for (const graph::Range& loop : pipeline_.stage(changed).loops) bound.push_back(loop.variable);
        for (const Bounds& bounds : pipeline_.region(id).box) {
            const ExprList& turns = changed != id ? bound : ExprList{};
            if (!uses_only(bounds.low.expr, turns) || !uses_only(bounds.high.expr, turns))
                return "the region has a variable";
        }
        if (expressions_of(stage).empty()) return nullptr;
        if (places_of(stage).size() != stage.rank) return "the places do not match the rank";
        if (pipeline_[stage.value].type != stage.type) return "the value has another type";
        bound.insert(bound.end(), stage.variables.begin(), stage.variables.end());
        const ExprList roots = roots_of(stage);
        if (!std::ranges::all_of(roots, [&](Expr root) { return uses_only(root, bound); }))
            return "a variable is not bound";
        for (const Access& access : accesses_of(pipeline_, stage)) {
            const Nest read = nests_[pipeline_[access.read].stage()];
            if (!lies_within(pipeline_.entry, nests_[id], read) && !pipeline_.hand_backs.contains(id))
                return "a read reaches into a loop";
        }
        if (changed != id && !step->second.is_in_place && step->second.reads_own_element)
            return find_faulty_read(roots, id);
        return find_faulty_read(roots, is_in_place(pipeline_.stage(changed)) ? std::optional(changed) : std::nullopt);
    }

    const char* find_faulty_read(const ExprList& roots, std::optional<StageId> changed) {
        const char* fault = nullptr;
        for_each_node(pipeline_, roots, [&](Expr expr) {
            const graph::Node& node = pipeline_[expr];
            if (node.op != Op::Read) return;
            const Stage& read = pipeline_.stage(node.stage());
            const auto is_index = [&](Expr subscript) { return pipeline_[subscript].type == Type::Index; };
            if (!is_ready_[node.stage()] && node.stage() != changed) fault = "a read is of a later stage";
            if (node.operands.size() != read.rank || node.type != read.type ||
                !std::ranges::all_of(node.operands, is_index))
                fault = "a read does not fit its stage";
        });
        return fault;
    }

    Pipeline& pipeline_;
    std::vector<bool> is_ready_;
    std::vector<Nest> nests_;
};

}  // namespace

Status validate(Pipeline& pipeline) { return Validator(pipeline).run(); }

}  // namespace weft
