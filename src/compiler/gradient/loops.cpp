// A loop runs backwards from checkpoints: one at the start of each block of turns, and one for each turn of one block.
#include <algorithm>
#include <utility>

#include "compiler/bounds/loops.h"
#include "compiler/gradient/reverser.h"

namespace weft::gradient {
namespace {

/// The length of a block where data decide the number of turns.
constexpr int64_t kOpenBlock = 32;

bool is_branch(const graph::Entry& entry, const graph::Loop& loop) {
    return loop.name.empty() && entry.exprs.type_of(loop.count) == Type::I32;
}

/// Returns a number from 1 to 1.7 times the square root, and at least 3. It is the least of some tangents.
Sym above_root(Sym value) {
    Sym least = value / 8 + 3;
    for (int64_t root = 32; root < INT16_MAX; root *= 8) least = min(least, value / (2 * root) + (root / 2 + 1));
    return least;
}

}  // namespace

void Reverser::emit_for(const char* name, Sym begin, Sym end, bool reversed, FunctionRef<void(Sym)> emit_body) {
    const Sym variable = algebra_.variable(name);
    emit({.kind = Kind::For, .loops = {{variable.expr, begin.expr, end.expr, reversed}}, .body = collect([&] {
                                                                                             emit_body(variable);
                                                                                         })});
}

Sym Reverser::emit_let(const char* name, Sym value) {
    if (value.number()) return value;
    const Sym named = algebra_.variable(name, algebra_.range(value.expr));
    emit({.kind = Kind::Let, .places = {named.expr}, .value = value.expr});
    return named;
}

/// Returns a `var` for each thing that the loop carries, as it is before the first turn.
std::vector<StageId> Reverser::start_state(uint32_t number) {
    std::vector<StageId> state;
    for (const StageId result : plain_.entry.loops[number].results) {
        const Stage& carried = stages_[stages_[result].carried];
        state.push_back(add_stage(carried.name + ".now", carried.type, carried.rank));
        emit({Kind::Declare, state.back(), pipeline_.stage(result).shape.value_or(ExprList())});
        emit_copy(state.back(), carried.source);
    }
    return state;
}

void Reverser::emit_turn(uint32_t number, const std::vector<StageId>& state, std::optional<Sym> turn) {
    const std::vector<StageId>& results = plain_.entry.loops[number].results;
    if (turn) emit({.kind = Kind::Let, .places = {turn_of(pipeline_, number)}, .value = turn->expr});
    for (size_t i = 0; i < state.size(); ++i) emit_copy(stages_[results[i]].carried, state[i]);
    std::ranges::copy(bodies_.at(number), std::back_inserter(*block_));
    for (size_t i = 0; i < state.size(); ++i) emit_copy(state[i], stages_[results[i]].source);
}

/// Of a branch.
Expr Reverser::condition_of(uint32_t number) {
    const graph::Loop& loop = plain_.entry.loops[number];
    const Expr planned = loop.condition.value_or(algebra_.boolean(true));
    if (!loop.is_gated) return planned;
    const Expr gate = read(stages_[stages_[loop.results.back()].carried].source, {});
    return exprs_.op(Op::And, {planned, exprs_.op(Op::Ne, {gate, exprs_.integer(Type::I32, 0)})});
}

/// Emits the loop as it was written.
void Reverser::emit_turns(uint32_t number, const std::vector<StageId>& state, FunctionRef<void()> at_each_turn) {
    const graph::Loop& loop = plain_.entry.loops[number];
    const auto gate_is = [&](Op op) { return exprs_.op(op, {read(state.back(), {}), exprs_.integer(Type::I32, 0)}); };
    if (loop.name.empty()) {
        const bool is_once = is_branch(plain_.entry, loop);
        return emit({.kind = is_once ? Kind::If : Kind::While,
                     .value = is_once ? condition_of(number) : gate_is(Op::Ne),
                     .body = collect([&] {
                         at_each_turn();
                         emit_turn(number, state, std::nullopt);
                     })});
    }
    emit_for(loop.name.c_str(), pipeline_.number(0), pipeline_.sym(pipeline_.entry.loops[number].count), false,
             [&](Sym turn) {
                 at_each_turn();
                 emit_turn(number, state, turn);
                 if (loop.is_gated) emit({.kind = Kind::If, .value = gate_is(Op::Eq), .body = {{.kind = Kind::Break}}});
             });
}

void Reverser::forward_loop(uint32_t number) {
    const std::vector<StageId>& results = plain_.entry.loops[number].results;
    bodies_[number] = collect([&] { forward(stages_[results.back()].carried + 1, results[0]); });
    const std::vector<StageId> state = start_state(number);
    emit_turns(number, state, [] {});
    for (size_t i = 0; i < state.size(); ++i)
        emit_copy(results[i], saved_.contains(results[i]) ? saved_.at(results[i]) : state[i]);
}

/// Emits loops whose body has the statements of one turn, from the last to the first, and then `reverse_turn`'s.
void Reverser::emit_turns_backwards(uint32_t number, FunctionRef<void()> reverse_turn) {
    const graph::Loop& loop = plain_.entry.loops[number];
    const Sym zero = pipeline_.number(0);
    const Sym count = pipeline_.sym(pipeline_.entry.loops[number].count);
    Sym turns = count;
    if (loop.is_gated) {
        const StageId counter = add_stage("turns", Type::I32, 0);
        emit({Kind::Declare, counter});
        emit_turns(number, start_state(number), [&] { emit({Kind::Add, counter, {}, exprs_.integer(Type::I32, 1)}); });
        turns = pipeline_.sym(read(counter, {}));
    }
    const bool is_counted = !loop.name.empty();
    const Sym block =
        emit_let("block", loop.is_gated ? zero + kOpenBlock : above_root(most_in_any_turn(pipeline_, count)));
    // Past as many blocks as there are checkpoints, several blocks start from one.
    const Sym spacing = !loop.is_gated
                            ? block
                            : emit_let("spacing", max(ceil_div(turns, kOpenBlock * kOpenBlock), zero + 1) * kOpenBlock);
    const auto as_turn = [&](Sym turn) {
        return is_counted ? std::optional(max(min(turn, count - 1), zero)) : std::nullopt;
    };
    const auto slot = [&](Sym place) { return min(max(place, zero), block - 1).expr; };
    const auto declare_slots = [&](const char* suffix) {
        std::vector<StageId> slots;
        for (const StageId result : loop.results) {
            ExprList shape = pipeline_.stage(result).shape.value_or(ExprList());
            shape.insert(shape.begin(), block.expr);
            slots.push_back(add_stage(stages_[result].name + suffix, stages_[result].type, shape.size()));
            emit({Kind::Declare, slots.back(), shape});
        }
        return slots;
    };
    const std::vector<StageId> state = start_state(number);
    const auto save = [&](const std::vector<StageId>& slots, Expr place) {
        for (size_t i = 0; i < slots.size(); ++i) {
            ExprList site = variables_of(ranges_over(pipeline_.whole(loop.results[i]), state[i]));
            const Expr value = read(state[i], site);
            site.insert(site.begin(), place);
            emit({Kind::Assign, slots[i], site, value});
        }
    };
    const std::vector<StageId> marks = declare_slots(".marks");
    const std::vector<StageId> tape = declare_slots(".tape");
    // The last checkpoint's turns are taken only on the way back.
    const Sym last_mark = (turns - 1) / spacing;
    emit_for("mark", zero, last_mark + 1, false, [&](Sym mark) {
        save(marks, slot(mark));
        emit_for("t", mark * spacing, min(mark + 1, last_mark) * spacing, false,
                 [&](Sym turn) { emit_turn(number, state, as_turn(turn)); });
    });
    emit_for("b", zero, (turns - 1) / block + 1, true, [&](Sym which) {
        const Sym mark = loop.is_gated ? which * block / spacing : which;
        const Sym end = min((which + 1) * block, turns);
        for (size_t i = 0; i < state.size(); ++i) emit_copy(state[i], marks[i], {slot(mark)});
        emit_for("t", mark * spacing, end, false, [&](Sym turn) {
            save(tape, slot(turn - which * block));
            emit_turn(number, state, as_turn(turn));
        });
        emit_for("t", which * block, end, true, [&](Sym turn) {
            if (const auto own = as_turn(turn))
                emit({.kind = Kind::Let, .places = {turn_of(pipeline_, number)}, .value = own->expr});
            for (size_t i = 0; i < state.size(); ++i)
                emit_copy(stages_[loop.results[i]].carried, tape[i], {slot(turn - which * block)});
            reverse_turn();
        });
    });
}

/// Adds a turn's contributions to a stage from outside the loop to a `var`, which starts at the corner of `box`.
void Reverser::accumulate(StageId id, StageId into, const Box& box) {
    std::vector<Contribution> all = std::move(pending_.extract(id).mapped());
    for (Contribution& contribution : all) {
        Box reach = reach_of(contribution).value_or(box);
        const Box valid = box_of(id);
        for (size_t axis = 0; axis < box.size(); ++axis)
            reach[axis] = {max(reach[axis].low, valid[axis].low), min(reach[axis].high, valid[axis].high)};
        const Ranges elements = ranges_over(reach, id);
        if (const auto total = gather(pipeline_, contribution, pipeline_.syms(variables_of(elements)), reach))
            contribution = {elements, variables_of(elements), {*total, algebra_.boolean(true)}};
        for (size_t axis = 0; axis < box.size(); ++axis)
            contribution.subscripts[axis] = (as_index(pipeline_, contribution.subscripts[axis]) - box[axis].low).expr;
        scatter(into, std::move(contribution));
    }
}

void Reverser::backward_loop(uint32_t number) {
    const graph::Loop& loop = plain_.entry.loops[number];
    if (std::ranges::none_of(loop.results, [&](StageId result) { return pending_.contains(result); })) return;
    const StageId first = stages_[loop.results[0]].carried;
    std::map<StageId, StageId> flows;  // By result: its gradient, and then that of what each turn started from.
    for (const StageId result : loop.results) {
        if (!has_gradient(result)) continue;
        const StageId total = total_of(result, pipeline_.whole(result));
        flows[result] = add_gradient(result, stages_[result].rank);
        emit({Kind::Declare, flows[result], pipeline_.stage(result).shape.value_or(ExprList())});
        emit_copy(flows[result], total);
    }
    auto outside = std::exchange(pending_, {});
    std::map<StageId, std::pair<StageId, Box>> sums;  // By stage from outside: the sum of the turns' contributions.
    const auto reverse_turn = [&] {
        std::ranges::copy(bodies_.at(number), std::back_inserter(*block_));
        for (const auto& [result, flow] : flows) {
            const StageId after = add_gradient(result, stages_[result].rank);
            emit_copy(after, flow);
            contribute_all(stages_[result].source, after, pipeline_.whole(result));
        }
        backward(stages_[loop.results.back()].carried + 1, loop.results[0]);
        std::map<StageId, StageId> totals;
        for (const auto& [result, flow] : flows)
            totals[flow] = total_of(stages_[result].carried, pipeline_.whole(result));
        while (!pending_.empty()) {
            const StageId id = pending_.rbegin()->first;
            if (id < first && stages_[id].kind == StageKind::Extend) {
                backward_extension(id);
                continue;
            }
            Box box = box_of(id);
            for (Bounds& bounds : box)
                bounds = {-most_in_any_turn(pipeline_, -bounds.low), most_in_any_turn(pipeline_, bounds.high)};
            const auto& [into, held] = sums.try_emplace(id, add_gradient(id, box.size()), box).first->second;
            accumulate(id, into, held);
        }
        for (const auto& [flow, total] : totals) emit_copy(flow, total);
    };
    ++open_loops_;
    const Block turns = collect([&] {
        if (!is_branch(plain_.entry, loop)) return emit_turns_backwards(number, reverse_turn);
        emit({.kind = Kind::If, .value = condition_of(number), .body = collect([&] {
                                                                   for (const StageId result : loop.results)
                                                                       emit_copy(
                                                                           stages_[result].carried,
                                                                           stages_[stages_[result].carried].source);
                                                                   reverse_turn();
                                                               })});
    });
    --open_loops_;
    pending_ = std::move(outside);
    for (const auto& [id, sum] : sums) {
        const auto& [into, box] = sum;
        ExprList shape;
        ExprList at;
        const Ranges domain = ranges_over(box, id);
        for (size_t axis = 0; axis < box.size(); ++axis) {
            shape.push_back(max(box[axis].extent(), pipeline_.number(0)).expr);
            at.push_back((pipeline_.sym(domain[axis].variable) - box[axis].low).expr);
        }
        emit({Kind::Declare, into, shape});
        pending_[id].push_back({domain, variables_of(domain), {read(into, at), algebra_.boolean(true)}});
    }
    std::ranges::copy(turns, std::back_inserter(*block_));
    for (const auto& [result, flow] : flows)
        contribute_all(stages_[stages_[result].carried].source, flow, pipeline_.whole(result));
}

}  // namespace weft::gradient
