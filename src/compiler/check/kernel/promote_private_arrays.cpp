#include "compiler/check/kernel/promote_private_arrays.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"

namespace weft::check {
namespace {

using ir::BufferId;
using ir::Instruction;
using ir::Region;
using ir::Value;
using ir::Values;

constexpr uint32_t kMaxElements = 256;
constexpr int64_t kMaxGrowth = 16384;  ///< In instructions, most of which then fold away.

/// Loops, each named by its variable.
using Loops = std::set<Value>;

Value counter_of(const Instruction& loop) { return loop.regions[0].arguments[0]; }

/// For each value, the loops whose unrolling makes it a constant, if any do.
class Dependence {
  public:
    explicit Dependence(const ir::Kernel& kernel) : loops_(kernel.types.size()) {
        ir::walk(kernel.body, [&](const Instruction& instruction) {
            const Op op = instruction.op;
            if (op == Op::Const || op == Op::InBounds || is_scalar(op)) {
                loops_[instruction.result()] = of(instruction.operands);
            } else if (op == Op::For) {
                auto& loops = loops_[counter_of(instruction)] = of(std::span(instruction.operands).first(3));
                if (loops) loops->insert(counter_of(instruction));
            }
        });
    }

    std::optional<Loops> of(std::span<const Value> values) const {
        Loops all;
        for (const Value value : values) {
            if (!loops_[value]) return std::nullopt;
            all.insert(loops_[value]->begin(), loops_[value]->end());
        }
        return all;
    }

  private:
    std::vector<std::optional<Loops>> loops_;
};

/// The loops to unroll for each private array that can be promoted.
std::map<BufferId, Loops> find_candidates(const ir::Kernel& kernel) {
    std::map<BufferId, Loops> candidates;
    for (BufferId id = 0; id < kernel.buffers.size(); ++id) {
        if (kernel.buffers[id].space == ir::Space::Private && kernel.buffers[id].size <= kMaxElements) candidates[id];
    }
    if (candidates.empty()) return candidates;
    const Dependence dependence(kernel);
    ir::walk(kernel.body, [&](const Instruction& access) {
        if (!is_access(access.op) || !candidates.contains(access.buffer())) return;
        const bool is_single =
            access.op == Op::Load ? access.results.size() == 1 : access.op == Op::Store && access.operands.size() == 3;
        if (auto loops = is_single ? dependence.of(std::span(access.operands).first(2)) : std::nullopt) {
            candidates[access.buffer()].merge(*loops);
        } else {
            candidates.erase(access.buffer());
        }
    });
    return candidates;
}

int64_t unrolled_size(const Region& region, const Loops& unrolled, const std::vector<ir::Facts>& facts) {
    int64_t size = 0;
    for (const Instruction& instruction : region.body) {
        int64_t inner = 1;
        for (const Region& held : instruction.regions) inner += unrolled_size(held, unrolled, facts);
        if (instruction.op == Op::For && unrolled.contains(counter_of(instruction))) {
            const int64_t span = facts[instruction.operands[1]].high - facts[instruction.operands[0]].low;
            inner *=
                std::clamp<int64_t>(span / std::max<int64_t>(facts[instruction.operands[2]].low, 1), 1, kMaxGrowth);
        }
        size = std::min<int64_t>(size + inner, INT32_MAX);
    }
    return size;
}

class Promotion {
  public:
    /// Takes the arrays that fit the budget, in order.
    Promotion(const ir::Kernel& kernel, const std::map<BufferId, Loops>& candidates) {
        const std::vector<ir::Facts> facts = ir::analyse(kernel);
        const int64_t budget = unrolled_size(kernel.body, {}, facts) + kMaxGrowth;
        for (const auto& [buffer, loops] : candidates) {
            Loops wider = unrolled_;
            wider.insert(loops.begin(), loops.end());
            if (unrolled_size(kernel.body, wider, facts) > budget) continue;
            unrolled_ = std::move(wider);
            elements_[buffer];
        }
    }

    std::optional<Values> rewrite(ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        if (!std::exchange(started_, true)) {
            for (auto& [buffer, values] : elements_) {
                const ir::Buffer& array = rewriter.source.buffers[buffer];
                values.assign(array.size, rewriter.builder.integer(array.type, 0));
            }
        }
        switch (instruction.op) {
            case Op::InBounds: return fold_bounds(rewriter.builder, operands);
            case Op::Load:
            case Op::Store: return access(rewriter.builder, instruction, operands);
            case Op::If: return branch(rewriter, instruction, operands[0]);
            case Op::For:
                if (unrolled_.contains(counter_of(instruction))) return unroll(rewriter, instruction, operands);
                return loop(rewriter, instruction, operands);
            case Op::While: return loop(rewriter, instruction, operands);
            default: return std::nullopt;
        }
    }

  private:
    static std::optional<Values> fold_bounds(ir::Builder& builder, const Values& operands) {
        const auto i = builder.constant_of(operands[0]);
        const auto extent = builder.constant_of(operands[1]);
        if (!i || !extent || i->as_int() < 0 || i->as_int() >= extent->as_int()) return std::nullopt;
        return Values{builder.boolean(true)};
    }

    std::optional<Values> access(ir::Builder& builder, const Instruction& instruction, const Values& operands) {
        const auto found = elements_.find(instruction.buffer());
        if (found == elements_.end() || builder.constant_of(operands[1]) != Scalar::of_bool(true)) return std::nullopt;
        Value& element = found->second.at(builder.constant_of(operands[0])->bits);
        if (instruction.op == Op::Load) return Values{element};
        element = operands[2];
        return Values();
    }

    static Values unroll(ir::Rewriter& rewriter, const Instruction& loop, const Values& operands) {
        const auto known = [&](size_t operand) { return rewriter.builder.constant_of(operands[operand])->as_int(); };
        Values carried(operands.begin() + 3, operands.end());
        for (int64_t i = known(0); i < known(1); i += known(2)) {
            carried.insert(carried.begin(), rewriter.builder.i32(i));
            carried = rewriter.inline_region(loop.regions[0], carried);
        }
        return carried;
    }

    /// The registers of the arrays that are stored to within `control`.
    std::vector<Value*> changed_in(const Instruction& control) {
        std::set<BufferId> stored;
        for (const Region& region : control.regions) {
            ir::walk(region, [&](const Instruction& inner) {
                if (inner.op == Op::Store && elements_.contains(inner.buffer())) stored.insert(inner.buffer());
            });
        }
        std::vector<Value*> registers;
        for (const BufferId buffer : stored) {
            for (Value& element : elements_[buffer]) registers.push_back(&element);
        }
        return registers;
    }

    static Values append(Values values, const std::vector<Value*>& registers) {
        for (const Value* element : registers) values.push_back(*element);
        return values;
    }

    /// Undoes `append`.
    static Values restore(Values values, const std::vector<Value*>& registers) {
        const size_t own = values.size() - registers.size();
        for (size_t i = 0; i < registers.size(); ++i) *registers[i] = values[own + i];
        values.resize(own);
        return values;
    }

    std::optional<Values> branch(ir::Rewriter& rewriter, const Instruction& instruction, Value condition) {
        ir::Builder& builder = rewriter.builder;
        const std::vector<Value*> registers = changed_in(instruction);
        if (registers.empty() || builder.constant_of(condition)) return std::nullopt;
        const Values before = append({}, registers);
        Instruction copy{.op = Op::If, .operands = {condition}, .location = instruction.location};
        std::vector<Values> after;
        for (const Region& arm : instruction.regions) {
            builder.open({});
            copy.regions.push_back(builder.close(rewriter.inline_region(arm, {})));
            after.push_back(append({}, registers));
            restore(before, registers);
        }
        std::vector<Value*> differing;
        for (size_t i = 0; i < registers.size(); ++i) {
            if (after[0][i] == before[i] && after[1][i] == before[i]) continue;
            differing.push_back(registers[i]);
            for (size_t arm = 0; arm < 2; ++arm) copy.regions[arm].yields.push_back(after[arm][i]);
        }
        const std::vector<Type> types = builder.types_of(copy.regions[0].yields);
        return restore(builder.emit(std::move(copy), types), differing);
    }

    Values loop(ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        const std::vector<Value*> registers = changed_in(instruction);
        const auto turn = [&](const Values& carried) {
            return append(rewriter.inline_region(instruction.regions.back(), restore(carried, registers)), registers);
        };
        if (instruction.op == Op::While) {
            // What a test stores is an inlined fn's own array, which nothing outside the test reads.
            const auto test = [&](const Values& carried) {
                return rewriter.inline_region(instruction.regions[0], restore(carried, registers))[0];
            };
            return restore(rewriter.builder.while_loop(append(operands, registers), test, turn), registers);
        }
        const auto counted_turn = [&](Value i, Values carried) {
            carried.insert(carried.begin(), i);
            return turn(carried);
        };
        const Values initial = append({operands.begin() + 3, operands.end()}, registers);
        return restore(rewriter.builder.for_loop(operands[0], operands[1], operands[2], initial, counted_turn),
                       registers);
    }

    Loops unrolled_;
    std::map<BufferId, Values> elements_;  ///< The current value of each element of each promoted array.
    bool started_ = false;
};

}  // namespace

void promote_private_arrays(ir::Kernel& kernel) {
    const std::map<BufferId, Loops> candidates = find_candidates(kernel);
    if (candidates.empty()) return;
    Promotion promotion(kernel, candidates);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        return promotion.rewrite(rewriter, instruction, operands);
    });
}

}  // namespace weft::check
