#include "interpreter/subgroup.h"

namespace weft::interpreter {
namespace {

/// The source lane counts modulo the subgroup's size. One that takes no part gives the asking lane's own value.
void shuffle(const ir::Instruction& instruction, std::span<uint64_t* const> lanes) {
    for (uint64_t* lane : lanes) {
        if (lane == nullptr) continue;
        const uint64_t* source = lanes[lane[instruction.operands[1]] % lanes.size()];
        lane[instruction.result()] = (source != nullptr ? source : lane)[instruction.operands[0]];
    }
}

uint64_t ballot(ir::Value vote, std::span<uint64_t* const> lanes) {
    uint64_t votes = 0;
    for (size_t i = 0; i < lanes.size() && i < 64; ++i) votes |= lanes[i] != nullptr ? lanes[i][vote] << i : 0;
    return votes;
}

/// Leaves in each lane's result the total of the lanes before it, and returns that of all.
uint64_t scan(const ir::Instruction& instruction, Type type, std::span<uint64_t* const> lanes) {
    const Op op = instruction.op == Op::SubgroupMin ? Op::Min : instruction.op == Op::SubgroupMax ? Op::Max : Op::Add;
    Scalar total = op == Op::Min ? Scalar::highest(type) : op == Op::Max ? Scalar::lowest(type) : Scalar{type, 0};
    for (uint64_t* lane : lanes) {
        if (lane == nullptr) continue;
        lane[instruction.result()] = total.bits;
        total = evaluate(op, type, std::array{total, Scalar{type, lane[instruction.operands[0]]}});
    }
    return total.bits;
}

}  // namespace

void run_subgroup_op(const ir::Kernel& kernel, const ir::Instruction& instruction, std::span<uint64_t* const> lanes) {
    if (instruction.op == Op::SubgroupShuffle) return shuffle(instruction, lanes);
    const uint64_t total = instruction.op == Op::SubgroupBallot
                               ? ballot(instruction.operands[0], lanes)
                               : scan(instruction, kernel.type_of(instruction.result()), lanes);
    if (instruction.op == Op::SubgroupPrefixSum) return;
    for (uint64_t* lane : lanes) {
        if (lane != nullptr) lane[instruction.result()] = total;
    }
}

}  // namespace weft::interpreter
