#include "tosa/split.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "compiler/bounds/normalise.h"
#include "compiler/bounds/regions.h"
#include "tosa/stream.h"

namespace weft::tosa {
namespace {

class Splitter {
  public:
    Splitter(const graph::Entry& entry, const ShapeProfile& profile, const FindWeights& find_weights, Reasons withheld)
        : entry_(entry), pipeline_(normalise(entry, profile)), stages_(*pipeline_, entry, find_weights) {
        result_.reasons = std::move(withheld);
    }

    Split run() {
        measure_parameters();
        infer_regions(*pipeline_);
        for (const StageId id : pipeline_->order) {
            if (const std::string reason = obstacle_to(id); !reason.empty()) result_.reasons.try_emplace(id, reason);
        }
        // A stage that falls to the CPU moves its readers to a later stream, where they know less of its values.
        for (size_t refused = SIZE_MAX; refused != result_.reasons.size();) {
            refused = result_.reasons.size();
            make_steps();
        }
        return std::move(result_);
    }

  private:
    void measure_parameters() {
        for (const graph::Parameter& parameter : pipeline_->entry.parameters) {
            Shape& shape = result_.parameters.emplace_back();
            for (const graph::Extent& extent : parameter.shape) {
                const std::optional<int64_t> number = pipeline_->sym(extent.value).number();
                if (!number || *number < 0 || *number > INT32_MAX) {
                    throw Error{fmt::format("an NPU needs one size for each axis, and '{}' has {}", parameter.name,
                                            extent.text),
                                {},
                                "fix the sizes with --shape"};
                }
                shape.push_back(static_cast<int32_t>(*number));
            }
        }
    }

    bool is_worked_on(StageId id) const {
        return id < entry_.stages.size() && !is_given(pipeline_->stage(id)) && stages_.source_of(id) == id;
    }
    bool is_on_npu(StageId id) const { return is_worked_on(id) && !result_.reasons.contains(id); }

    std::string obstacle_to(StageId id) {
        if (!is_worked_on(id)) return "";
        if (!entry_.loops.empty() || !entry_.launches.empty()) return "the pipeline has a loop, a branch or a kernel";
        if (entry_.stages[id].kind == StageKind::Extend) return "it extends an extension";
        if (entry_.stages[id].kind != StageKind::Pure) return "it is an update";
        if (!stages_.constants.is_data(id)) return "it does not depend on any input";
        return "";
    }

    /// The CPU has the even turns and the NPU the odd ones. Each stage takes the first in which it can run.
    std::map<StageId, int> assign_turns() {
        std::map<StageId, int> turns;
        for (const StageId id : pipeline_->order) {
            int turn = 0;
            for (const StageId source : stages_.sources_of(id)) turn = std::max(turn, turns[source]);
            turns[id] = turn + (turn % 2 == static_cast<int>(is_on_npu(id)) ? 0 : 1);
        }
        return turns;
    }

    Piece whole_parameter(uint32_t number) const {
        const Shape& shape = result_.parameters[number];
        return {stages_.source_of(pipeline_->entry.parameters[number].result.value()),
                {Numbers(shape.size(), 0), shape},
                number};
    }

    /// Where the stage's values pass from one step to another.
    Piece piece_of(StageId id) {
        const Stage& stage = pipeline_->stage(id);
        Piece piece = {id, stages_.area_of(id)};
        if (stage.kind == StageKind::Input) piece.parameter = stage.parameter;
        for (const uint32_t number : outputs_) {
            const Piece output = whole_parameter(number);
            if (is_on_npu(id) && output.stage == id && output.area == piece.area) return output;
        }
        return piece;
    }

    void make_steps() {
        result_.steps.clear();
        outputs_.clear();
        ready_.clear();
        std::vector<Piece> left;
        for (uint32_t number = 0; number < entry_.parameters.size(); ++number) {
            const graph::Role role = entry_.parameters[number].role;
            if (role != graph::Role::Output && role != graph::Role::InOut) continue;
            const Piece piece = whole_parameter(number);
            const bool is_computed = pipeline_->regions[piece.stage] && count_of(piece.area.shape) > 0;
            if (role == graph::Role::Output && is_computed && is_on_npu(piece.stage)) {
                outputs_.push_back(number);
            } else {
                left.push_back(piece);
            }
        }
        const std::map<StageId, int> turns = assign_turns();
        std::map<int, std::vector<StageId>> streams;
        for (const StageId id : pipeline_->order) {
            if (is_on_npu(id)) streams[turns.at(id)].push_back(id);
        }
        for (const auto& [turn, stages] : streams) add_stream(stages, left);
        if (!left.empty()) add_cpu_step(left);
    }

    bool is_read_outside(StageId id, const std::vector<StageId>& stream, const std::vector<Piece>& left) {
        return std::ranges::count(left, id, &Piece::stage) != 0 ||
               std::ranges::any_of(pipeline_->order, [&](StageId reader) {
                   return is_worked_on(reader) && std::ranges::count(stream, reader) == 0 &&
                          stages_.sources_of(reader).contains(id);
               });
    }

    void add_stream(const std::vector<StageId>& stages, const std::vector<Piece>& left) {
        Stream stream(stages_);
        Step step = {.stages = stages};
        for (const StageId id : stages) {
            try {
                stream.compute(id);
                std::vector<Piece> pieces;
                for (const uint32_t number : outputs_) {
                    if (whole_parameter(number).stage == id) pieces.push_back(whole_parameter(number));
                }
                if (is_read_outside(id, stages, left) && std::ranges::count(pieces, piece_of(id)) == 0)
                    pieces.push_back(piece_of(id));
                for (const Piece& piece : pieces) {
                    stream.give_out(id, piece.area);
                    step.outputs.push_back(piece);
                }
            } catch (const Refusal& refusal) {
                result_.reasons[id] = refusal.reason;
                stream.forget(id);
            }
        }
        if (step.outputs.empty()) return;
        std::vector<Piece> wanted;
        for (const StageId id : stream.inputs()) {
            step.inputs.push_back(piece_of(id));
            if (!step.inputs.back().parameter && !ready_.contains(id)) wanted.push_back(step.inputs.back());
        }
        if (!wanted.empty()) add_cpu_step(wanted);
        step.graph = stream.serialised();
        for (const Piece& piece : step.outputs) {
            if (piece == piece_of(piece.stage)) ready_.insert(piece.stage);
        }
        result_.steps.push_back(std::move(step));
    }

    /// It computes all that its outputs need and no earlier step has left, even if one has computed that in passing.
    void add_cpu_step(const std::vector<Piece>& outputs) {
        Step step = {.outputs = outputs};
        std::set<StageId> needed;
        for (const Piece& piece : outputs) needed.insert(piece.stage);
        for (auto id = pipeline_->order.rbegin(); id != pipeline_->order.rend(); ++id) {
            if (!needed.contains(*id) || !is_worked_on(*id)) continue;
            if (ready_.contains(*id) && entry_.stages[*id].kind == StageKind::Pure) {
                step.inputs.push_back(piece_of(*id));
            } else {
                step.stages.insert(step.stages.begin(), *id);
                needed.merge(std::set(stages_.sources_of(*id)));
            }
        }
        for (const Piece& piece : outputs) ready_.insert(piece.stage);
        result_.steps.push_back(std::move(step));
    }

    const graph::Entry& entry_;
    std::unique_ptr<Pipeline> pipeline_;
    Stages stages_;
    Split result_;
    std::vector<uint32_t> outputs_;  ///< The parameters that the NPU writes.
    std::set<StageId> ready_;        ///< The stages that earlier steps have left in memory.
};

}  // namespace

Split split(const graph::Entry& entry, const ShapeProfile& profile, const FindWeights& find_weights, Reasons withheld) {
    return Splitter(entry, profile, find_weights, std::move(withheld)).run();
}

}  // namespace weft::tosa
