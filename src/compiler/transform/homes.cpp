#include <set>

#include <algorithm>
#include <span>
#include "compiler/bounds/accesses.h"
#include "compiler/bounds/loops.h"
#include "compiler/bounds/regions.h"
#include "compiler/transform/loop_ends.h"
#include "compiler/transform/passes.h"

namespace weft::transforms {
namespace {

using graph::Role;

class Housing {
  public:
    Housing(Pipeline& pipeline, const Permissions& permissions)
        : pipeline_(pipeline), entry_(pipeline.entry), permissions_(permissions) {}

    void run() {
        count_uses();
        nests_ = nests_of(entry_, pipeline_.order);
        for (const StageId id : std::vector(pipeline_.order)) {
            if (pipeline_.stage(id).kind == StageKind::Input) pipeline_.homes[id] = pipeline_.stage(id).parameter;
            if (pipeline_.stage(id).kind == StageKind::Launched) prepare_launch(id);
            if (pipeline_.stage(id).kind == StageKind::Carried) prepare_carry(id);
            if (pipeline_.stage(id).kind == StageKind::Update && !may_change(pipeline_.stage(id).source, nests_[id])) {
                const StageId source = pipeline_.add_copy(pipeline_.stage(id).source, pipeline_.region(id), id);
                pipeline_.stage(id).source = source;
            }
            if (pipeline_.stage(id).kind == StageKind::Update && !permissions_.delayed.contains(id)) finish_reads(id);
            if (pipeline_.snapshots.contains(id) && nests_[id]) finish_reads(id);
        }
        close_loops(pipeline_);
        // An `inout` array is written back last, when nothing else can want its old contents.
        for (const Role role : {Role::Output, Role::InOut}) {
            for (uint32_t i = 0; i < entry_.parameters.size(); ++i) {
                const auto result = entry_.parameters[i].result;
                if (result && entry_.parameters[i].role == role) house_result(i, *result);
            }
        }
    }

  private:
    void count_uses() {
        uses_ = count_reads_by_others(pipeline_);
        for (const StageId id : pipeline_.order) {
            if (is_in_place(pipeline_.stage(id)) && pipeline_.stage(id).kind != StageKind::Launched)
                ++uses_[pipeline_.stage(id).source];
        }
        for (const graph::Launch& launch : entry_.launches) {
            for (const graph::Binding& binding : launch.bindings) {
                if (binding.before) ++uses_[*binding.before];
            }
        }
        for (const graph::Parameter& parameter : entry_.parameters) {
            if (parameter.result) ++uses_[*parameter.result];
        }
    }

    /// An update or a snapshot runs at its own place in the order, so what it has read may be changed afterwards.
    /// Another pure stage may be computed as late as its last reader.
    void finish_reads(StageId id) {
        if (!finished_.insert(id).second) return;
        for (const Access& access : accesses_of(pipeline_, pipeline_.stage(id))) {
            const StageId read = pipeline_[access.read].stage();
            if (read == id || --uses_[read] > 0) continue;
            if (nests_[id] && nests_[read] == nests_[id] && pipeline_.stage(read).kind == StageKind::Pure)
                finish_reads(read);
        }
    }

    /// `nest` is where the change would be made.
    bool may_change(StageId id, Nest nest) {
        const Stage& stage = pipeline_.stage(id);
        const bool is_read_only =
            stage.kind == StageKind::Table ||
            (stage.kind == StageKind::Input && entry_.parameters[stage.parameter].role == Role::Input);
        return !is_read_only && uses_[id] == 1 && nests_[id] == nest;
    }

    /// A loop changes what it starts from in place, once all that reads that before the loop has been computed.
    void prepare_carry(StageId id) {
        const StageId source = pipeline_.stage(id).source;
        const auto here = std::ranges::find(pipeline_.order, id);
        std::set<StageId> waiting;  // Earlier pure stages that depend on it.
        int finished = 0;
        for (const StageId other : std::span(pipeline_.order.begin(), here)) {
            if (pipeline_.stage(other).kind != StageKind::Pure) continue;
            for (const Access& access : accesses_of(pipeline_, pipeline_.stage(other))) {
                const StageId read = pipeline_[access.read].stage();
                if (read == source || waiting.contains(read)) waiting.insert(other);
                finished += read == source && !finished_.contains(other) ? 1 : 0;
            }
        }
        const StageId owner = pipeline_.owner_of(source);
        uses_[source] -= finished;
        const bool may_take = may_change(source, entry_.loops[pipeline_.stage(id).loop].parent) &&
                              pipeline_.region(owner).box == pipeline_.region(id).box;
        uses_[source] += finished;
        if (!may_take) {
            const StageId copy = pipeline_.add_copy(source, pipeline_.region(id), id);
            pipeline_.stage(id).source = copy;
            return;
        }
        for (const StageId later : std::span(here, pipeline_.order.end())) {
            for (const Access& access : accesses_of(pipeline_, pipeline_.stage(later))) {
                if (waiting.contains(pipeline_[access.read].stage()))
                    pipeline_.snapshots.insert(pipeline_[access.read].stage());
            }
        }
    }

    /// Whether the stage starts an array of its own, of just this box. Only a kernel's blank output has a shape.
    bool is_new_over(StageId id, const Box& box) {
        const Stage& stage = pipeline_.stage(id);
        return (stage.kind == StageKind::Pure || (stage.kind == StageKind::Blank && stage.shape)) &&
               pipeline_.region(id).box == box;
    }

    /// A kernel addresses its arrays from element 0, in global memory.
    void prepare_launch(StageId id) {
        if (!prepared_.insert(pipeline_.stage(id).launch).second) return;
        for (graph::Binding& binding : entry_.launches[pipeline_.stage(id).launch].bindings) {
            if (!binding.before) continue;
            const Box whole = pipeline_.whole(*binding.before);
            const StageId owner = pipeline_.owner_of(*binding.before);
            const bool is_whole = pipeline_.stage(owner).kind == StageKind::Input || is_new_over(owner, whole);
            if (is_whole && (!binding.after || may_change(*binding.before, nests_[id]))) continue;
            binding.before = pipeline_.add_copy(*binding.before, region_over(whole), id);
            if (binding.after) pipeline_.stage(*binding.after).source = *binding.before;
        }
    }

    void house_result(uint32_t parameter, StageId result) {
        Box whole;
        for (const graph::Extent& extent : entry_.parameters[parameter].shape)
            whole.push_back({pipeline_.number(0), pipeline_.sym(extent.value) - 1});
        const StageId owner = pipeline_.owner_of(result);
        const auto home = pipeline_.homes.find(owner);
        if (home != pipeline_.homes.end() && home->second == parameter) return;
        const bool fits = home == pipeline_.homes.end() && entry_.parameters[parameter].role == Role::Output &&
                          is_new_over(owner, whole);
        pipeline_.homes[fits ? owner : pipeline_.add_copy(result, region_over(whole), std::nullopt)] = parameter;
    }

    Pipeline& pipeline_;
    graph::Entry& entry_;
    const Permissions& permissions_;
    std::vector<int> uses_;
    std::vector<Nest> nests_;
    std::set<uint32_t> prepared_;
    std::set<StageId> finished_;
};

}  // namespace

void assign_homes(Pipeline& pipeline, const Setting& setting) { Housing(pipeline, setting.permissions).run(); }

}  // namespace weft::transforms
