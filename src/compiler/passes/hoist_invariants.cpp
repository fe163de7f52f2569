#include "compiler/passes/hoist_invariants.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Value;

/// Each one holds a register throughout the loop, and no later compiler can move it back.
constexpr size_t kMostLoadedValues = 16;

class Hoister {
  public:
    explicit Hoister(ir::Kernel& kernel) : kernel_(kernel) {}

    void visit(Region& region) {
        std::vector<Instruction> body;
        for (Instruction& instruction : region.body) {
            for (Region& inner : instruction.regions) visit(inner);
            if (instruction.op == Op::For || instruction.op == Op::While) hoist(instruction, body);
            body.push_back(std::move(instruction));
        }
        region.body = std::move(body);
    }

    bool moved_any = false;

  private:
    void hoist(Instruction& loop, std::vector<Instruction>& before) {
        ++loop_number_;
        size_t loaded = 0;
        for (Region& region : loop.regions) {
            mark_inside(region.arguments);
            std::vector<Instruction> kept;
            for (Instruction& instruction : region.body) {
                const bool load = instruction.op == Op::Load && loop.op == Op::For &&
                                  !kernel_.buffers[instruction.buffer()].written &&
                                  loaded + instruction.results.size() <= kMostLoadedValues;
                if (!is_invariant(instruction) || !(load || is_harmless(instruction))) {
                    mark_inside(instruction.results);
                    kept.push_back(std::move(instruction));
                    continue;
                }
                if (load) {
                    loaded += instruction.results.size();
                    const Value runs = add_test(before, Op::Lt, loop.operands[0], loop.operands[1]);
                    instruction.operands[1] = add_test(before, Op::And, instruction.operands[1], runs);
                }
                before.push_back(std::move(instruction));
                moved_any = moved_any || info_of(before.back().op).op_class != OpClass::Leaf;
            }
            region.body = std::move(kept);
        }
    }

    /// An integer division may trap on the operands of a loop that never runs.
    static bool is_harmless(const Instruction& instruction) {
        const bool divides = instruction.op == Op::Div || instruction.op == Op::Rem;
        if (divides && (instruction.flags & ir::flag::kPlain) != 0) return false;
        return is_scalar(instruction.op) || info_of(instruction.op).op_class == OpClass::Leaf;
    }

    bool is_invariant(const Instruction& instruction) const {
        return std::none_of(instruction.operands.begin(), instruction.operands.end(),
                            [&](Value value) { return value < owners_.size() && owners_[value] == loop_number_; });
    }

    void mark_inside(const ir::Values& values) {
        owners_.resize(kernel_.types.size());
        for (const Value value : values) owners_[value] = loop_number_;
    }

    Value add_test(std::vector<Instruction>& body, Op op, Value a, Value b) {
        body.push_back({.op = op, .operands = {a, b}, .results = {kernel_.new_value(Type::Bool)}});
        return body.back().result();
    }

    ir::Kernel& kernel_;
    uint32_t loop_number_ = 0;
    std::vector<uint32_t> owners_;  ///< For each value, the last loop found to define it.
};

}  // namespace

void hoist_invariants(ir::Kernel& kernel) {
    Hoister hoister(kernel);
    hoister.visit(kernel.body);
    if (!hoister.moved_any) return;
    // A plain copy folds the new guards, and merges what now stands side by side.
    ir::rewrite(kernel,
                [](ir::Rewriter&, const Instruction&, const ir::Values&) { return std::optional<ir::Values>(); });
}

}  // namespace weft::passes
