// The kernel of a kernel loop: its turns, the loops and branches inside them, and the arrays that it holds.
#include "compiler/lower/kernel_loops.h"

#include <algorithm>
#include <utility>

#include "compiler/bounds/loops.h"
#include "compiler/bounds/regions.h"
#include "compiler/lower/blocks.h"
#include "compiler/lower/shared_points.h"
#include "compiler/lower/teams.h"
#include "compiler/lower/turns.h"

namespace weft::lower {
namespace {

using ir::flag::kPlain;

class LoopWriter {
  public:
    LoopWriter(Lowering& lowering, const Schedule& schedule, const KernelLoop& loop)
        : writer_(lowering, label_of(lowering.pipeline, schedule.groups[loop.body.parts.back().group])),
          builder_(writer_.builder),
          pipeline_(lowering.pipeline),
          schedule_(schedule),
          loop_(loop),
          site_(loop.body.site) {
        writer_.kernel.group[0] = loop.threads;
        for (const LoopBody::Part& part : loop.body.parts) parts_[part.id] = &part - loop.body.parts.data();
    }

    void write(const Stint& stint, std::optional<uint32_t> gate) {
        Lowering& lowering = writer_.lowering;
        note_own_turns();
        const Sym one = pipeline_.number(1);
        Sym groups = one;
        if (loop_.lines) {
            const Bounds& all = loop_.lines->bounds;
            groups = max(ceil_div(all.extent(), loop_.tile), pipeline_.number(0));
            const Sym group = writer_.bind("group", builder_.leaf(Op::GroupId, 0), {0, INT32_MAX});
            writer_.define(loop_.first_line.expr, writer_.coordinate(all.low + group * loop_.tile));
        }
        first_ = lowering.planned("first", stint.first, {0, INT32_MAX});
        length_ = lowering.planned("turns", stint.length, {1, loop_.stint});
        if (!site_.loop) writer_.define(loop_.first_turn.expr, writer_.coordinate(value_in_turn(first_)));
        place_arrays();

        if (gate) {
            write_behind_gate(writer_.add_gate(*gate, true));
        } else {
            write_stint();
        }
        writer_.finish({groups, one, one});
    }

  private:
    /// How a loop in the kernel has ended, as two `i32`s.
    struct Ending {
        ir::Value turns = 0;
        ir::Value is_open = 0;
    };

    /// A held array's place in global memory.
    struct Home {
        const HeldArray* held = nullptr;
        ir::BufferId buffer = 0;
        Storage storage;
    };

    void note_own_turns() {
        writer_.own_turns.insert(site_.loop ? turn_of(pipeline_, *site_.loop) : turns().variable);
        for (const StageId id : site_.stages) {
            const Stage& stage = pipeline_.stage(id);
            if (stage.kind == StageKind::Looped) writer_.own_turns.insert(turn_of(pipeline_, stage.loop));
        }
    }

    const graph::Range& turns() const { return pipeline_.stage(site_.stepped).loops.back(); }

    Sym value_in_turn(Sym turn) const {
        return turns().reversed ? pipeline_.sym(turns().end) - 1 - turn : pipeline_.sym(turns().begin) + turn;
    }

    Syms extents_of(const HeldArray& held) const {
        Syms extents;
        for (const int64_t extent : held.extents) extents.push_back(pipeline_.number(extent));
        return extents;
    }

    void place_arrays() {
        for (const StageId array : loop_.body.written) {
            const auto held = std::ranges::find(loop_.held, array, &HeldArray::array);
            if (held == loop_.held.end() || held->copied) writer_.will_write(array);
        }
        for (const HeldArray& held : loop_.held) {
            if (held.copied) homes_.push_back({&held, writer_.buffer_of(held.array), writer_.storage_of(held.array)});
            // Odd strides keep the threads that go down a column out of each other's banks.
            std::vector<int64_t> gaps(held.extents.size());
            int64_t size = 1;
            for (size_t axis = gaps.size(); axis-- > 0;) {
                gaps[axis] = 1 - size % 2;
                size = (size + gaps[axis]) * held.extents[axis];
            }
            writer_.keep(held.array, Storage::packed(pipeline_, held.origin, extents_of(held), gaps));
        }
    }

    void copy_arrays(bool is_back) {
        const ir::Value always = builder_.boolean(true);
        for (const Home& home : homes_) {
            const StageId array = home.held->array;
            if (is_back && !loop_.body.written.contains(array)) continue;
            const Region& part = home.held->copied.value();
            Syms conditions = part.conditions;
            for (Sym& condition : conditions) condition = most_in_any_turn(pipeline_, condition);
            const auto copy = [&](const Point& point) {
                const ir::Value global = writer_.offset(home.storage.offset(point));
                if (is_back)
                    return builder_.store(home.buffer, global, always, writer_.value(pipeline_.read(array, point)));
                builder_.store(writer_.buffer_of(array), writer_.offset(writer_.storage_of(array).offset(point)),
                               always, builder_.load(home.buffer, global, always));
            };
            writer_.when(writer_.all_hold(conditions),
                         [&] { share_points(writer_, part.box, extents_of(*home.held), copy); });
        }
        if (!is_back && !homes_.empty()) builder_.barrier();
    }

    void write_behind_gate(ir::BufferId gate) {
        const ir::Value always = builder_.boolean(true);
        const auto element = [&](int index) { return builder_.integer(Type::Index, index); };
        const ir::Value is_open = builder_.load(gate, element(0), always);
        builder_.barrier();
        writer_.when(builder_.op(Op::Ne, {is_open, builder_.i32(0)}), [&] {
            const Ending ending = write_stint();
            const ir::Value is_first_thread = writer_.all_hold({-thread_of(writer_)});
            builder_.store(gate, element(0), is_first_thread, ending.is_open);
            // The stints before this one were whole, and so had an even number of turns.
            builder_.store(gate, element(1), is_first_thread, builder_.op(Op::And, {ending.turns, builder_.i32(1)}));
        });
    }

    Ending write_stint() {
        copy_arrays(false);
        Ending ending;
        if (site_.loop) {
            ending = write_loop(*site_.loop, writer_.coordinate(first_), writer_.coordinate(length_), builder_.i32(1));
        } else {
            writer_.loop("turn", pipeline_.number(0), length_, 1, [&](Sym turn) {
                writer_.define(turns().variable, writer_.coordinate(value_in_turn(first_ + turn)));
                for (const StageId step : site_.stages) write_group(step);
            });
        }
        copy_arrays(true);
        return ending;
    }

    /// `first` is even.
    Ending write_loop(uint32_t number, ir::Value first, ir::Value count, ir::Value is_open) {
        const graph::Loop& loop = pipeline_.entry.loops[number];
        if (!loop.is_gated) {
            builder_.repeat(builder_.i32(0), count, builder_.i32(1),
                            [&](ir::Value turn) { write_turn(number, first, turn); });
            return {count, is_open};
        }
        const auto goes_on = [&](const ir::Values& carried) {
            return builder_.op(Op::And, {builder_.op(Op::Lt, {carried[0], count}),
                                         builder_.op(Op::Ne, {carried[1], builder_.i32(0)})});
        };
        const ir::Values last =
            builder_.while_loop({builder_.i32(0), is_open}, goes_on, [&](const ir::Values& carried) {
                write_turn(number, first, carried[0]);
                const bool is_branch = pipeline_.algebra.range(loop.count).high <= 1;
                return ir::Values{builder_.op(Op::Add, {carried[0], builder_.i32(1)}, kPlain),
                                  is_branch ? builder_.i32(0) : read_flag(pipeline_.stage(loop.results.back()).source)};
            });
        return {last[0], last[1]};
    }

    ir::Value read_flag(StageId flag) {
        const KernelWriter::Scope scope(writer_);
        const ir::Value value = writer_.value(pipeline_.read(flag, {}));
        builder_.barrier();  // The next group may write it.
        return value;
    }

    void write_turn(uint32_t number, ir::Value first, ir::Value turn) {
        const KernelWriter::Scope scope(writer_);
        writer_.define(turn_of(pipeline_, number), builder_.op(Op::Add, {first, turn}));
        const std::span<const StageId> body = body_of(pipeline_, number);
        const auto pairs = swapped_arrays(pipeline_, number);
        if (pairs.empty()) return write_stages(body);
        const auto write_swapped = [&] {
            for (const auto& [one, other] : pairs) writer_.swap_arrays(one, other);
            write_stages(body);
            for (const auto& [one, other] : pairs) writer_.swap_arrays(one, other);
        };
        writer_.branch(is_odd(turn), write_swapped, [&] { write_stages(body); });
    }

    ir::Value is_odd(ir::Value count) {
        return builder_.op(Op::Ne, {builder_.op(Op::And, {count, builder_.i32(1)}), builder_.i32(0)});
    }

    /// Returns the loop whose body follows a stage, if any does.
    std::optional<uint32_t> loop_after(std::span<const StageId> stages, size_t place) const {
        const Stage& stage = pipeline_.stage(stages[place]);
        if (stage.kind != StageKind::Carried || body_of(pipeline_, stage.loop).data() != &stages[place] + 1)
            return std::nullopt;
        return stage.loop;
    }

    /// `stages` is a part of the pipeline's order.
    void write_stages(std::span<const StageId> stages) {
        Ending latest;
        for (size_t place = 0; place < stages.size(); ++place) {
            const StageId id = stages[place];
            const Stage& stage = pipeline_.stage(id);
            if (const auto inner = loop_after(stages, place)) {
                const graph::Loop& loop = pipeline_.entry.loops[*inner];
                const ir::Value is_open =
                    loop.is_gated ? read_flag(pipeline_.stage(loop.results.back()).carried) : builder_.i32(1);
                latest = write_loop(*inner, builder_.i32(0), writer_.coordinate(pipeline_.sym(loop.count)), is_open);
                place += body_of(pipeline_, *inner).size();
            } else if (pipeline_.hand_backs.contains(id)) {
                writer_.when(is_odd(latest.turns), [&] { write_group(id); });
            } else if (stage.kind == StageKind::Stepped) {
                const std::vector<StageId> steps = stage.steps;
                writer_.when(writer_.all_hold(pipeline_.region(id).conditions), [&] {
                    nest_loops(writer_, std::vector(stage.loops),
                               [&] { std::ranges::for_each(steps, [&](StageId step) { write_group(step); }); });
                });
            } else if (!pipeline_.steps.contains(id)) {
                write_group(id);
            }
        }
    }

    void write_group(StageId id) {
        if (!parts_.contains(id)) return;
        const size_t number = parts_.at(id);
        const LoopBody::Part& part = loop_.body.parts[number];
        const Group& group = schedule_.groups[part.group];
        Box box = pipeline_.region(id).box;
        Syms most;
        for (size_t axis = 0; axis < box.size(); ++axis) {
            const bool is_line = loop_.lines && axis == loop_.lines->part_axes[number];
            if (is_line)
                box[axis] = {loop_.first_line, loop_.tile == 1
                                                   ? loop_.first_line
                                                   : min(loop_.first_line + (loop_.tile - 1), box[axis].high)};
            if (!is_free(part.stage, axis)) box[axis].high = box[axis].low;
            most.push_back(pipeline_.number(is_line ? loop_.tile : static_cast<int64_t>(part.extents[axis])));
        }
        writer_.siblings = group.siblings;
        writer_.when(writer_.all_hold(pipeline_.region(id).conditions), [&] {
            write_shared_stage(writer_, group.head, part.stage, box, most);
            builder_.barrier();
        });
    }

    KernelWriter writer_;
    ir::Builder& builder_;
    Pipeline& pipeline_;
    const Schedule& schedule_;
    const KernelLoop& loop_;
    const LoopSite& site_;
    std::map<StageId, size_t> parts_;  ///< By head.
    std::vector<Home> homes_;
    Sym first_;
    Sym length_;
};

}  // namespace

Stint begin_stints(Lowering& lowering, const KernelLoop& loop, Register turns, std::optional<uint32_t> gate) {
    PlanBuilder& plan = lowering.plan;
    const Register length = plan.constant(loop.stint);
    const Register count = plan.step(PlanOp::Div, plan.step(PlanOp::Add, turns, plan.constant(loop.stint - 1)), length);
    const Register repeat = lowering.begin_repeat(count, gate);
    const Register first = plan.step(PlanOp::Mul, repeat, length);
    // Only a loop without a variable gets beyond 32 bits.
    return {repeat, plan.step(PlanOp::And, first, plan.constant(INT32_MAX)),
            plan.step(PlanOp::Min, plan.step(PlanOp::Sub, turns, first), length)};
}

void lower_kernel_loop(Lowering& lowering, const Schedule& schedule, const KernelLoop& loop, const Stint& stint,
                       std::optional<uint32_t> gate) {
    // A loop's own gate is closed whenever the one around it is.
    const std::optional<Lowering::Gate> around = lowering.gate;
    if (gate) lowering.gate.reset();
    LoopWriter(lowering, schedule, loop).write(stint, gate);
    lowering.gate = around;
}

}  // namespace weft::lower
