#include "compiler/passes/threads_to_lanes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/analysis.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/term.h"
#include "compiler/passes/arrange_threads.h"

namespace weft::passes {
namespace {

using ir::BufferId;
using ir::Instruction;
using ir::Region;
using ir::Term;
using ir::Value;
using ir::Values;
using ir::flag::kPlain;

constexpr uint32_t kMaxRecomputed = 32;

/// A barrier, or a branch or loop around one.
bool synchronises(const Instruction& instruction) {
    bool found = instruction.op == Op::Barrier;
    for (const Region& region : instruction.regions) {
        ir::walk(region, [&](const Instruction& inner) { found = found || inner.op == Op::Barrier; });
    }
    return found;
}

bool is_per_thread(Op op) { return op == Op::LocalId || op == Op::SubgroupLane || op == Op::SubgroupSize; }

/// Gives `target`, which lives in memory, the value of `source`.
struct Move {
    Value target = 0;
    Value source = 0;
};

/// What each thread does between two barriers.
struct Phase {
    Region code;
    std::vector<Move> moves;  ///< Done together, after the code.
};

class Splitter {
  public:
    Splitter(const ir::Kernel& source, ir::Kernel& kernel, uint32_t register_lanes)
        : source_(source),
          builder_(kernel),
          shape_(arrange_threads(source, register_lanes)),
          facts_(ir::analyse(source)),
          uses_(count_uses(source.body)),
          recipes_(source.types.size()) {}

    void run() {
        size_t phase = 0;
        std::unordered_map<BufferId, size_t> first_phases;
        share_lasting_arrays(source_.body, false, phase, first_phases);
        split(source_.body);
        flush();
    }

  private:
    using Uses = std::unordered_map<Value, uint32_t>;

    struct Recipe {
        const Instruction* instruction = nullptr;
        uint32_t cost = 0;
    };

    static Uses count_uses(const Region& region) {
        Uses uses;
        ir::walk(region, [&](const Instruction& instruction) {
            for (const Value operand : instruction.operands) ++uses[operand];
            for (const Region& inner : instruction.regions) {
                for (const Value yielded : inner.yields) ++uses[yielded];
            }
        });
        return uses;
    }

    bool is_uniform(Value value) const { return facts_[value].spread == ir::Spread::Uniform; }
    Term term(Value value) { return {&builder_, value}; }

    /// Gives each thread its own part of a shared buffer, for each private array whose contents may cross a barrier.
    void share_lasting_arrays(const Region& region, bool repeats, size_t& phase,
                              std::unordered_map<BufferId, size_t>& first_phases) {
        for (const Instruction& instruction : region.body) {
            const bool is_boundary = synchronises(instruction);
            for (const Region& inner : instruction.regions) {
                phase += is_boundary ? 1 : 0;
                share_lasting_arrays(inner, repeats || (is_boundary && instruction.op != Op::If), phase, first_phases);
            }
            phase += is_boundary ? 1 : 0;
            if (!is_access(instruction.op)) continue;
            ir::Buffer& buffer = builder_.kernel().buffers[instruction.buffer()];
            const size_t first = first_phases.emplace(instruction.buffer(), phase).first->second;
            if (buffer.space != ir::Space::Private || (first == phase && !repeats)) continue;
            buffer.space = ir::Space::Shared;
            buffer.size = static_cast<uint32_t>(std::min<uint64_t>(uint64_t{buffer.size} * shape_.threads, UINT32_MAX));
        }
    }

    void split(const Region& region) {
        for (const Instruction& instruction : region.body) {
            if (instruction.op == Op::Barrier) {
                flush();
            } else if (synchronises(instruction)) {
                split_control(instruction);
            } else if (!compute_once(instruction) && !note_recipe(instruction)) {
                phase_.code.body.push_back(instruction);
            }
        }
    }

    bool compute_once(const Instruction& instruction) {
        if (info_of(instruction.op).op_class > OpClass::Pure || is_per_thread(instruction.op)) return false;
        Instruction copy = instruction;
        for (Value& operand : copy.operands) {
            const auto found = common_.find(operand);
            if (found == common_.end()) return false;
            operand = found->second;
        }
        common_[instruction.result()] = builder_.emit(copy, {source_.type_of(instruction.result())})[0];
        return true;
    }

    /// Notes cheap arithmetic on the thread's position, which each phase that needs it does anew.
    bool note_recipe(const Instruction& instruction) {
        if (info_of(instruction.op).op_class > OpClass::Pure) return false;
        const Type type = source_.type_of(instruction.result());
        uint32_t cost = is_float(type) && instruction.op >= Op::Sqrt ? kMaxRecomputed + 1 : 1;
        for (const Value operand : instruction.operands) {
            if (common_.contains(operand)) continue;
            if (recipes_[operand].instruction == nullptr) return false;
            cost += recipes_[operand].cost;
        }
        if (cost > kMaxRecomputed) return false;
        recipes_[instruction.result()] = {&instruction, cost};
        return true;
    }

    BufferId slot_of(Value value) {
        std::vector<ir::Buffer>& buffers = builder_.kernel().buffers;
        const auto [slot, is_new] = slots_.emplace(value, static_cast<BufferId>(buffers.size()));
        if (is_new) {
            buffers.push_back({.name = "across_barrier",
                               .type = source_.type_of(value),
                               .space = ir::Space::Shared,
                               .written = true,
                               .alignment = 16,
                               .size = is_uniform(value) ? 1 : shape_.threads});
        }
        return slot->second;
    }

    Value slot_offset(Value value) { return is_uniform(value) ? builder_.integer(Type::Index, 0) : thread_; }

    /// A value that is the same in the whole group, outside any loop over threads. The current phase must be empty.
    Value for_group(Value value) {
        if (const auto found = common_.find(value); found != common_.end()) return found->second;
        enter_thread(builder_.i32(0), builder_.i32(0), builder_.i32(0));
        std::unordered_set<Value> ready;
        Value result = 0;
        with_rewriter([&](ir::Rewriter& rewriter) { result = provide(rewriter, value, ready); });
        return result;
    }

    void split_control(const Instruction& control) {
        const size_t first_initial = control.operands.size() - (control.op == Op::If ? 0 : control.results.size());
        for (size_t i = 0; i < control.results.size(); ++i) {
            if (is_uniform(control.results[i])) continue;
            const BufferId slot = slot_of(control.results[i]);
            if (control.op == Op::If) continue;
            phase_.moves.push_back({control.results[i], control.operands[first_initial + i]});
            for (const Region& region : control.regions) slots_[carried_arguments(control, region)[i]] = slot;
        }
        flush();

        Instruction copy{.op = control.op, .location = control.location};
        for (size_t i = 0; i < control.operands.size(); ++i) {
            if (i < first_initial || is_uniform(control.results[i - first_initial])) {
                copy.operands.push_back(for_group(control.operands[i]));
            }
        }
        for (const Region& region : control.regions) copy.regions.push_back(split_inner(control, region));
        const Values kept = in_registers(control.results);
        bind(kept, builder_.emit(std::move(copy), types_of(kept)));
    }

    static Values carried_arguments(const Instruction& control, const Region& region) {
        return {region.arguments.begin() + (control.op == Op::For ? 1 : 0), region.arguments.end()};
    }

    Region split_inner(const Instruction& control, const Region& region) {
        const Values arguments = in_registers(region.arguments);
        bind(arguments, builder_.open(types_of(arguments)));
        split(region);
        const bool is_test = control.op == Op::While && &region == control.regions.data();
        Values sources;
        for (size_t i = 0; i < region.yields.size(); ++i) {
            if (is_test || is_uniform(control.results[i])) {
                sources.push_back(region.yields[i]);
            } else {
                phase_.moves.push_back({control.results[i], region.yields[i]});
            }
        }
        flush();
        for (Value& value : sources) value = for_group(value);
        return builder_.close(sources);
    }

    Values in_registers(Values values) const {
        std::erase_if(values, [&](Value value) { return slots_.contains(value); });
        return values;
    }

    std::vector<Type> types_of(const Values& values) const {
        std::vector<Type> types;
        for (const Value value : values) types.push_back(source_.type_of(value));
        return types;
    }

    void bind(const Values& sources, const Values& copies) {
        for (size_t i = 0; i < sources.size(); ++i) common_[sources[i]] = copies[i];
    }

    /// Writes the current phase as a loop over the threads.
    void flush() {
        Phase phase = std::move(phase_);
        phase_ = {};
        if (phase.code.body.empty() && phase.moves.empty()) return;

        Uses inside = count_uses(phase.code);
        for (const Move& move : phase.moves) ++inside[move.source];
        for (const Instruction& instruction : phase.code.body) {
            for (const Value result : instruction.results) {
                if (uses_[result] > inside[result]) phase.moves.push_back({result, result});
            }
        }
        const uint32_t whole = shape_.row_length / shape_.width * shape_.width;
        builder_.repeat(builder_.i32(0), builder_.i32(shape_.threads / shape_.row_length), builder_.i32(1),
                        [&](Value row) {
                            builder_.repeat(builder_.i32(0), builder_.i32(whole), builder_.i32(shape_.width),
                                            [&](Value first) { run_lanes(phase, row, first, shape_.width); });
                            if (whole < shape_.row_length)
                                run_lanes(phase, row, builder_.i32(whole), shape_.row_length - whole);
                        });
    }

    void run_lanes(const Phase& phase, Value row, Value first, uint32_t count) {
        builder_.lanes(shape_.width, builder_.i32(count), [&](Value lane) {
            enter_thread(row, first, lane);
            with_rewriter([&](ir::Rewriter& rewriter) { run_phase(rewriter, phase); });
            return Values{};
        });
    }

    void run_phase(ir::Rewriter& rewriter, const Phase& phase) {
        std::unordered_set<Value> ready;
        ir::walk(phase.code, [&](const Instruction& instruction) {
            ready.insert(instruction.results.begin(), instruction.results.end());
            for (const Region& inner : instruction.regions)
                ready.insert(inner.arguments.begin(), inner.arguments.end());
        });
        ir::walk(phase.code, [&](const Instruction& instruction) {
            for (const Value operand : instruction.operands) provide(rewriter, operand, ready);
            for (const Region& inner : instruction.regions) {
                for (const Value yielded : inner.yields) provide(rewriter, yielded, ready);
            }
        });
        rewriter.inline_region(phase.code, {});
        for (const Move& move : phase.moves) provide(rewriter, move.source, ready);
        for (const Move& move : phase.moves) {
            builder_.store(slot_of(move.target), slot_offset(move.target), builder_.boolean(true),
                           rewriter.mapped(move.source));
        }
    }

    /// Makes a value from before the phase available in it.
    Value provide(ir::Rewriter& rewriter, Value value, std::unordered_set<Value>& ready) {
        if (!ready.insert(value).second) return rewriter.mapped(value);
        if (const auto found = common_.find(value); found != common_.end()) {
            rewriter.mapped(value) = found->second;
        } else if (const Instruction* recipe = recipes_[value].instruction) {
            for (const Value operand : recipe->operands) provide(rewriter, operand, ready);
            rewriter.inline_region({.body = {*recipe}}, {});
        } else {
            rewriter.mapped(value) = builder_.load(slot_of(value), slot_offset(value), builder_.boolean(true));
        }
        return rewriter.mapped(value);
    }

    void enter_thread(Value row, Value first, Value lane) {
        const Term column = term(first).op(Op::Add, term(lane), kPlain);
        const Term row_start = term(row).op(Op::Mul, column.like(shape_.row_length), kPlain);
        thread_ = row_start.cast(Type::Index, kPlain) + column.cast(Type::Index, kPlain);
        lane_ = lane;
        const bool is_flat = shape_.row_length != source_.group[0];
        Term rest = is_flat ? column : term(row);
        local_id_[0] = column;
        for (size_t axis = is_flat ? 0 : 1; axis < 3; ++axis) {
            const Term size = column.like(source_.group[axis]);
            local_id_[axis] = source_.group[axis] == 1 ? column.like(0) : rest.op(Op::Rem, size, kPlain);
            rest = rest.op(Op::Div, size, kPlain);
        }
    }

    void with_rewriter(FunctionRef<void(ir::Rewriter&)> body) {
        const auto rule = [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
            return replace(rewriter, instruction, operands);
        };
        ir::Rewriter rewriter(source_, builder_, rule);
        body(rewriter);
    }

    std::optional<Values> replace(ir::Rewriter& rewriter, const Instruction& instruction, Values operands) {
        if (instruction.op == Op::LocalId) return Values{local_id_[instruction.immediate]};
        if (instruction.op == Op::SubgroupLane) return Values{lane_};
        if (instruction.op == Op::SubgroupSize) return Values{builder_.i32(shape_.width)};
        if (!is_access(instruction.op) ||
            source_.buffers[instruction.buffer()].space == builder_.kernel().buffers[instruction.buffer()].space) {
            return std::nullopt;
        }
        operands[0] = term(operands[0]) * shape_.threads + term(thread_);
        return rewriter.copy(instruction, operands);
    }

    const ir::Kernel& source_;
    ir::Builder builder_;
    const Arrangement shape_;
    const std::vector<ir::Facts> facts_;
    Uses uses_;
    std::unordered_map<Value, Value> common_;  ///< The values computed once for the group.
    std::vector<Recipe> recipes_;
    std::unordered_map<Value, BufferId> slots_;
    Phase phase_;

    // Of the thread being written.
    Value thread_ = 0;
    Value lane_ = 0;
    std::array<Value, 3> local_id_ = {};
};

}  // namespace

void threads_to_lanes(ir::Kernel& kernel, uint32_t register_lanes) {
    keep_threads_abreast(kernel);
    const ir::Kernel source = kernel;
    kernel.types.clear();
    kernel.group = {1, 1, 1};
    Splitter(source, kernel, register_lanes).run();
}

}  // namespace weft::passes
