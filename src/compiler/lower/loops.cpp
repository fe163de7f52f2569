#include "compiler/lower/loops.h"

#include <algorithm>
#include <utility>

#include "compiler/bounds/loops.h"
#include "compiler/lower/kernel_loops.h"
#include "compiler/lower/kernel_writer.h"

namespace weft::lower {

void LoopLowerer::pass(StageId id, FunctionRef<void()> add_dispatches) {
    Pipeline& pipeline = lowering_.pipeline;
    const Stage& stage = pipeline.stage(id);
    if (!open_.empty() && open_.back().is_in_kernel && id != pipeline.entry.loops[open_.back().loop].results[0]) return;
    if (stage.kind == StageKind::Carried && ++carried_[stage.loop] == pipeline.entry.loops[stage.loop].results.size())
        begin(stage.loop);
    if (stage.kind == StageKind::Looped && id == pipeline.entry.loops[stage.loop].results[0]) end();
    if (!pipeline.hand_backs.contains(id)) return add_dispatches();

    if (closed_.gate) {
        lowering_.gate = {*closed_.gate, 1};
        add_dispatches();
        lowering_.gate = closed_.outer_gate;
        return;
    }
    const Sym is_odd = pipeline.sym(pipeline.entry.loops[closed_.loop].count) % 2;
    if (is_odd.number() == 0) return;
    const Register repeat = lowering_.begin_repeat(lowering_.plan.evaluate(is_odd.expr));
    add_dispatches();
    lowering_.end_repeat(repeat);
}

void LoopLowerer::begin(uint32_t loop) {
    Pipeline& pipeline = lowering_.pipeline;
    const graph::Loop& own = pipeline.entry.loops[loop];
    Open open{.loop = loop, .outer_gate = lowering_.gate};
    if (own.is_gated) {
        open.gate = lowering_.add_scratch(pipeline.number(2), Type::I32);
        set_gate(open, pipeline.stage(own.results.back()).carried, true);
        lowering_.gate = {*open.gate, 0};
    }
    const auto is_this = [&](const KernelLoop& one) { return one.body.site.loop == loop; };
    if (const auto found = std::ranges::find_if(kernel_loops_, is_this); found != kernel_loops_.end()) {
        const Stint stint = begin_stints(lowering_, *found, lowering_.plan.evaluate(own.count), open.gate);
        lower_kernel_loop(lowering_, schedule_, *found, stint, open.gate);
        open.repeat = stint.repeat;
        open.is_in_kernel = true;
        return open_.push_back(open);
    }
    // One turn behind a closed gate costs less than asking the device.
    const bool is_long = pipeline.algebra.range(own.count).high > 1;
    open.repeat = lowering_.begin_repeat(lowering_.plan.evaluate(own.count), is_long ? open.gate : std::nullopt);
    lowering_.plan.bind(turn_of(pipeline, loop), open.repeat);
    open_.push_back(open);
}

void LoopLowerer::end() {
    Pipeline& pipeline = lowering_.pipeline;
    closed_ = open_.back();
    open_.pop_back();
    const graph::Loop& own = pipeline.entry.loops[closed_.loop];
    if (closed_.gate && !closed_.is_in_kernel && pipeline.algebra.range(own.count).high > 1)
        set_gate(closed_, pipeline.stage(own.results.back()).source, false);
    if (!closed_.is_in_kernel) swap_in_odd_turns(closed_);
    lowering_.end_repeat(closed_.repeat);
    lowering_.gate = closed_.outer_gate;
}

/// The first sets the gate from the one around it. Each later one ends a turn, if the gate is still open.
void LoopLowerer::set_gate(const Open& open, StageId flag, bool is_first) {
    Pipeline& pipeline = lowering_.pipeline;
    const std::optional<Lowering::Gate> around = std::exchange(lowering_.gate, std::nullopt);
    KernelWriter writer(lowering_, pipeline.stage(flag).name);
    ir::Builder& builder = writer.builder;
    const ir::Value yes = builder.boolean(true);
    const auto element = [&](int index) { return builder.integer(Type::Index, index); };
    const ir::BufferId gate = writer.add_gate(open.gate.value_or(0), true);
    ir::Value is_open = builder.i32(1);
    if (!is_first) {
        is_open = builder.load(gate, element(0), yes);
    } else if (around) {
        is_open = builder.load(writer.add_gate(around->scratch, false), element(around->element), yes);
    }
    const ir::Value is_odd =
        is_first ? builder.i32(0) : builder.op(Op::Xor, {builder.load(gate, element(1), yes), is_open});
    builder.store(gate, element(0), yes, builder.op(Op::And, {is_open, writer.value(pipeline.read(flag, {}))}));
    builder.store(gate, element(1), yes, is_odd);
    writer.finish({pipeline.number(1), pipeline.number(1), pipeline.number(1)});
    lowering_.gate = around;
}

/// Each dispatch that binds a swapped array gains a twin that binds the other. The turn decides which has any groups.
void LoopLowerer::swap_in_odd_turns(const Open& open) {
    std::vector<std::pair<bundle::BufferRef, bundle::BufferRef>> pairs;
    for (const auto& [carried, next] : swapped_arrays(lowering_.pipeline, open.loop))
        pairs.emplace_back(lowering_.arrays.at(carried).buffer, lowering_.arrays.at(next).buffer);
    PlanBuilder& plan = lowering_.plan;
    std::vector<bundle::Dispatch>& dispatches = lowering_.variant.dispatches;
    for (size_t i = dispatches.size(); i-- > plan.steps[open.repeat].b;) {
        bundle::Dispatch twin = dispatches[i];
        for (bundle::BufferRef& buffer : twin.buffers) {
            const bundle::BufferRef own = buffer;
            for (const auto& [one, other] : pairs) buffer = own == one ? other : own == other ? one : buffer;
        }
        if (twin.buffers == dispatches[i].buffers) continue;
        const Register is_odd = plan.step(PlanOp::And, open.repeat, plan.constant(1));
        dispatches[i].grid[2] = plan.step(PlanOp::Select, is_odd, plan.constant(0), twin.grid[2]);
        twin.grid[2] = plan.step(PlanOp::Select, is_odd, twin.grid[2], plan.constant(0));
        dispatches.insert(dispatches.begin() + static_cast<ptrdiff_t>(i) + 1, std::move(twin));
        for (bundle::PlanStep& inner : std::span(plan.steps).subspan(open.repeat + 1)) {
            if (!is_loop(inner.op)) continue;
            if (inner.b > i) {
                ++inner.b;
            } else if (i < inner.b + inner.c) {
                ++inner.c;
            }
        }
    }
}

}  // namespace weft::lower
