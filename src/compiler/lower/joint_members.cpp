#include "compiler/lower/joint_members.h"

#include <algorithm>
#include <set>

#include "compiler/schedule/loop_shapes.h"

namespace weft::lower {
namespace {

constexpr int64_t kMostNodes = 320;  // Of a thread's block. More would take registers from the other stages.

bool has_same_loop(Pipeline& pipeline, const Kept& a, const Kept& b) {
    const auto is_plain = [&](const Kept& kept) {
        return !kept.loops.is_teamed() && outer_reductions(pipeline, {kept.value}).empty();
    };
    const auto [own, other] = std::pair(pipeline.region(a.loops.stage), pipeline.region(b.loops.stage));
    return is_plain(a) && is_plain(b) && a.loops.block == b.loops.block && a.box == b.box && own.box == other.box &&
           own.conditions == other.conditions;
}

}  // namespace

JointMembers join_members(Lowering& lowering, const std::vector<Kept>& members, size_t first) {
    Pipeline& pipeline = lowering.pipeline;
    const Kept& leader = members[first];
    const Stage& stage = pipeline.stage(leader.loops.stage);
    JointMembers joint{leader.value};
    ExprList values = {leader.value};
    std::set<size_t> written = {leader.slot};
    for (size_t next = first + 1; next < members.size() && has_same_loop(pipeline, leader, members[next]); ++next) {
        const Kept& kept = members[next];
        const Expr value =
            at_point(pipeline, pipeline.stage(kept.loops.stage), kept.value, pipeline.syms(stage.variables));
        const std::vector<Access> so_far = accesses_in(pipeline, values);
        const bool shares = std::ranges::any_of(accesses_in(pipeline, {value}), [&](const Access& access) {
            return std::ranges::count(so_far, access.read, &Access::read) > 0;
        });
        values.push_back(value);
        // With no barrier between them, none may read memory that another writes.
        const bool is_new = written.insert(kept.slot).second;
        const bool meets = std::ranges::any_of(accesses_in(pipeline, values), [&](const Access& access) {
            const auto source = std::ranges::find(members, pipeline[access.read].stage(),
                                                  [](const Kept& member) { return member.loops.stage; });
            return source != members.end() && written.contains(source->slot);
        });
        const Expr tuple = pipeline.entry.exprs.make({Op::Tuple, stage.type, 0, values});
        if (!shares || !is_new || meets ||
            measure_block(pipeline, lowering.machine, leader.loops.stage, tuple, leader.loops.block).nodes > kMostNodes)
            break;
        joint.value = tuple;
        joint.others.push_back(kept.loops.stage);
    }
    return joint;
}

}  // namespace weft::lower
