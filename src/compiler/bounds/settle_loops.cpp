#include "compiler/bounds/settle_loops.h"

#include <unordered_set>
#include <utility>

namespace weft {
namespace {

class Settler {
  public:
    explicit Settler(Pipeline& pipeline) : pipeline_(pipeline), entry_(pipeline.entry) {}

    void run() {
        for (uint32_t number = 0; number < entry_.loops.size(); ++number) {
            const graph::Loop& loop = entry_.loops[number];
            if (loop.results.empty() || !is_settled(pipeline_, loop)) continue;
            pipeline_.sym(loop.count).number() == 0 ? drop(number) : open(number);
        }
        for (Stage& stage : entry_.stages) {
            if (is_in_place(stage)) stage.source = original(stage.source);
        }
        for (graph::Launch& launch : entry_.launches) {
            for (graph::Binding& binding : launch.bindings) {
                if (binding.before) binding.before = original(*binding.before);
            }
        }
        for (graph::Parameter& parameter : entry_.parameters) {
            if (parameter.result) parameter.result = original(*parameter.result);
        }
    }

  private:
    void make_copy(StageId id, StageId source) {
        const ExprList variables = pipeline_.variables_over(pipeline_.whole(id));
        make_pure(pipeline_.stage(id), variables,
                  pipeline_.read(source, pipeline_.syms(variables), pipeline_.stage(id).location));
        ends_.insert(id);
    }

    void open(uint32_t number) {
        graph::Loop& loop = entry_.loops[number];
        for (const StageId result : std::exchange(loop.results, {})) {
            for (const StageId end : {pipeline_.stage(result).carried, result})
                make_copy(end, pipeline_.stage(end).source);
        }
        for (graph::Loop& inner : entry_.loops) {
            if (inner.parent == number) inner.parent = loop.parent;
        }
    }

    /// Kernels and loops run whether or not they are read, so those of the body become stages, which nothing reads.
    void drop(uint32_t number) {
        const std::vector<StageId> results = entry_.loops[number].results;
        const StageId first = pipeline_.stage(results[0]).carried;
        std::erase_if(pipeline_.assumptions,
                      [&](const Obligation& assumed) { return assumed.stage >= first && assumed.stage < results[0]; });
        for (StageId id = first; id < results[0]; ++id) {
            const Stage& stage = pipeline_.stage(id);
            if (!is_fence(stage)) continue;
            if (stage.kind == StageKind::Launched) {
                entry_.launches[stage.launch].bindings.clear();
            } else {
                entry_.loops[stage.loop].results.clear();
                entry_.loops[stage.loop].is_gated = false;
            }
            make_copy(id, stage.source);
        }
        for (const StageId result : results) make_copy(result, pipeline_.stage(result).carried);
    }

    /// The stage of the same shape that this one repeats, if it does no more.
    std::optional<StageId> copied_by(StageId id) {
        const Stage& stage = pipeline_.stage(id);
        if (stage.kind != StageKind::Pure || !stage.shape) return std::nullopt;
        const graph::Node& value = pipeline_[stage.value];
        const bool is_copy = value.op == Op::Read && value.operands == stage.variables &&
                             pipeline_.stage(value.stage()).shape == stage.shape;
        return is_copy ? std::optional(value.stage()) : std::nullopt;
    }

    /// Looks through the ends of settled loops, and through any copies of what a kernel or a loop has left.
    StageId original(StageId id) {
        StageId first = id;
        while (const auto source = copied_by(first)) {
            if (first == id && ends_.contains(id)) id = *source;
            first = *source;
        }
        const StageKind kind = pipeline_.stage(first).kind;
        return kind == StageKind::Launched || kind == StageKind::Looped ? first : id;
    }

    Pipeline& pipeline_;
    graph::Entry& entry_;
    std::unordered_set<StageId> ends_;
};

}  // namespace

bool is_settled(Pipeline& pipeline, const graph::Loop& loop) {
    const auto count = pipeline.sym(loop.count).number();
    return count == 0 || (count == 1 && !loop.is_gated);
}

void settle_loops(Pipeline& pipeline) { Settler(pipeline).run(); }

}  // namespace weft
