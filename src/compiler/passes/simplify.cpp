#include "compiler/passes/simplify.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/fold.h"
#include "compiler/passes/remove_dead_code.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Value;
using ir::Values;

/// Whether a region is a few operations that cost less than a branch around them.
bool is_cheap(const Region& region) {
    constexpr int kMostOperations = 4;
    int operations = 0;
    for (const Instruction& instruction : region.body) {
        const Op op = instruction.op;
        if (info_of(op).op_class == OpClass::Leaf) continue;
        const bool slow = (op >= Op::Div && op <= Op::CeilDiv) || (op >= Op::Sqrt && op <= Op::Atan2);
        if (!is_scalar(op) || slow || ++operations > kMostOperations) return false;
    }
    return true;
}

bool only_computes(const Region& region) {
    return std::all_of(region.body.begin(), region.body.end(), [](const Instruction& instruction) {
        return is_scalar(instruction.op) || info_of(instruction.op).op_class == OpClass::Leaf;
    });
}

/// Carries what conditions and loop bounds say into their regions, where `Folder` uses it.
class Simplifier {
  public:
    Simplifier(ir::Rewriter& rewriter, const std::vector<ir::Facts>& source_facts)
        : rewriter_(rewriter),
          builder_(rewriter.builder),
          source_facts_(source_facts),
          prover_(builder_.kernel()),
          folder_(builder_, prover_) {
        define_as(builder_.kernel().body.arguments, rewriter.source.body.arguments);
    }

    Values visit(const Instruction& instruction, Values operands) {
        for (Value& operand : operands) operand = folder_.constant_if_known(operand);
        if (instruction.regions.empty()) return visit_simple(instruction, operands);
        const Values results = visit_control(instruction, operands);
        define_as(results, instruction.results);
        return results;
    }

  private:
    void define_as(const Values& values, const Values& source_values) {
        for (size_t i = 0; i < values.size(); ++i) prover_.define(values[i], source_facts_[source_values[i]]);
    }

    Values visit_simple(const Instruction& source, const Values& operands) {
        Instruction instruction{
            .op = source.op, .flags = source.flags, .immediate = source.immediate, .operands = operands};
        const bool never = is_access(source.op) && source.op != Op::Prefetch && prover_.range(operands[1]).high == 0;
        std::vector<Type> types;
        Values zeros;
        for (const Value result : source.results) {
            types.push_back(rewriter_.source.type_of(result));
            if (never) zeros.push_back(folder_.constant({types.back(), 0}));
        }
        if (never) return zeros;
        if (is_scalar(source.op) || source.op == Op::InBounds) return {folder_.fold(std::move(instruction), types[0])};
        return folder_.emit(instruction, types);
    }

    Values visit_control(const Instruction& control, const Values& operands) {
        switch (control.op) {
            case Op::If: return visit_if(control, operands[0]);
            case Op::For: return visit_for(control, operands);
            case Op::While: return visit_while(control, operands);
            default: return visit_lanes(control, operands[0]);
        }
    }

    Values inline_assuming(const Region& region, const Values& arguments, FunctionRef<void()> assume) {
        const size_t mark = prover_.mark();
        define_as(arguments, region.arguments);
        assume();
        Values yields = rewriter_.inline_region(region, arguments);
        prover_.forget_since(mark);
        return yields;
    }

    Values visit_if(const Instruction& branch, Value condition) {
        if (!builder_.constant_of(condition) && is_cheap(branch.regions[0]) && is_cheap(branch.regions[1])) {
            Values results = rewriter_.inline_region(branch.regions[0], {});
            const Values others = rewriter_.inline_region(branch.regions[1], {});
            for (size_t i = 0; i < results.size(); ++i)
                results[i] = folder_.op(Op::Select, {condition, results[i], others[i]});
            return results;
        }
        const auto arm = [&](bool holds) {
            return inline_assuming(branch.regions[holds ? 0 : 1], {}, [&] { prover_.assume(condition, holds); });
        };
        return builder_.if_else(condition, [&] { return arm(true); }, [&] { return arm(false); });
    }

    Values visit_for(const Instruction& loop, const Values& operands) {
        const Value begin = operands[0];
        const Value end = operands[1];
        const Value step = operands[2];
        Values initial(operands.begin() + 3, operands.end());
        if (prover_.proves_ordered(end, begin, 0)) return initial;
        return builder_.for_loop(begin, end, step, initial, [&](Value i, Values arguments) {
            prover_.define(i, ir::counter_facts(prover_.facts(begin), prover_.facts(end), prover_.facts(step)));
            arguments.insert(arguments.begin(), i);
            return inline_assuming(loop.regions[0], arguments, [&] {
                prover_.assume_ordered(begin, i, 0);
                prover_.assume_ordered(i, end, 1);
            });
        });
    }

    Values visit_while(const Instruction& loop, const Values& initial) {
        const Region& test = loop.regions[0];
        return builder_.while_loop(
            initial, [&](const Values& carried) { return inline_assuming(test, carried, [] {})[0]; },
            [&](const Values& carried) {
                return inline_assuming(loop.regions[1], carried, [&] {
                    // The test is repeated on the body's own arguments, only to be assumed.
                    if (only_computes(test)) prover_.assume(rewriter_.inline_region(test, carried)[0], true);
                });
            });
    }

    Values visit_lanes(const Instruction& lanes, Value count) {
        return builder_.lanes(static_cast<uint32_t>(lanes.immediate), count, [&](Value lane) {
            return inline_assuming(lanes.regions[0], {lane}, [&] { prover_.assume_ordered(lane, count, 1); });
        });
    }

    ir::Rewriter& rewriter_;
    ir::Builder& builder_;
    const std::vector<ir::Facts>& source_facts_;
    Prover prover_;
    Folder folder_;
};

}  // namespace

void simplify(ir::Kernel& kernel) {
    const std::vector<ir::Facts> facts = ir::analyse(kernel);
    std::optional<Simplifier> simplifier;
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values& operands) {
        if (!simplifier) simplifier.emplace(rewriter, facts);
        return std::optional(simplifier->visit(instruction, operands));
    });
    remove_dead_code(kernel);
}

}  // namespace weft::passes
