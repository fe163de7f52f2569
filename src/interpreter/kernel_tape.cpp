#include "interpreter/kernel_tape.h"

#include <algorithm>

#include "support/check.h"

namespace weft::interpreter {
namespace {

class Translator {
  public:
    Translator(const ir::Kernel& kernel, const KernelCall& call, KernelTape& out)
        : kernel_(kernel), call_(call), out_(out), tape_(out.tape) {}

    void region(const ir::Region& region) {
        for (const ir::Instruction& held : region.body) instruction(held);
    }

  private:
    void request(const ir::Instruction& instruction) {
        tape_.pause(out_.requests.size());
        out_.requests.push_back(&instruction);
    }

    void move(const ir::Values& to, const ir::Values& from) {
        for (size_t i = 0; i < to.size(); ++i) tape_.move(to[i], from[i]);
    }

    /// Runs a loop's body. Its yields may be the carried values in another order, so they go by way of copies.
    void turn(const ir::Region& body, const ir::Values& carried) {
        region(body);
        Registers copies(carried.size());
        for (Register& copy : copies) copy = tape_.fresh();
        move(copies, body.yields);
        move(carried, copies);
        if (in_lanes_) tape_.pause(KernelTape::kMeet);
    }

    void for_loop(const ir::Instruction& loop) {
        const ir::Region& body = loop.regions[0];
        const Register i = body.arguments[0];
        const ir::Values carried(body.arguments.begin() + 1, body.arguments.end());
        tape_.move(i, loop.operands[0]);
        move(carried, ir::Values(loop.operands.begin() + 3, loop.operands.end()));
        tape_.loop([&] { return tape_.compute(Op::Lt, Type::I64, {i, loop.operands[1]}); },
                   [&] {
                       turn(body, carried);
                       tape_.compute_into(i, Op::Add, Type::I64, Type::I64, {i, loop.operands[2]});
                   });
        move(loop.results, carried);
    }

    void while_loop(const ir::Instruction& loop) {
        const ir::Region& test = loop.regions[0];
        move(test.arguments, loop.operands);
        tape_.loop(
            [&] {
                region(test);
                return test.yields[0];
            },
            [&] {
                move(loop.regions[1].arguments, test.arguments);
                turn(loop.regions[1], test.arguments);
            });
        move(loop.results, test.arguments);
    }

    void arm(const ir::Instruction& owner, size_t index) {
        region(owner.regions[index]);
        move(owner.results, owner.regions[index].yields);
    }

    void lanes(const ir::Instruction& lanes) {
        request(lanes);
        in_lanes_ = true;
        region(lanes.regions[0]);
        in_lanes_ = false;
        tape_.pause(KernelTape::kEnd);
    }

    void dot_product(const ir::Instruction& dot) {
        const auto apply = [&](Op op, Register a, Register b) {
            const Register result = tape_.fresh();
            tape_.compute_into(result, op, Type::I32, Type::I32, ir::Values{a, b});
            return result;
        };
        const auto by_constant = [&](Op op, Register word, uint64_t value) {
            const Register constant = tape_.fresh();
            tape_.preset(constant, value);
            return apply(op, word, constant);
        };
        const bool is_mixed = dot.op == Op::MixedDotProduct;
        const uint64_t bits = is_mixed ? 8 : 32 / dot.immediate;
        Register total = dot.operands[2];
        for (uint64_t above = 0; above < 32; above += bits) {
            const auto term = [&](Register word) {
                return by_constant(Op::Shr, by_constant(Op::Shl, word, above), 32 - bits);
            };
            const Register left = is_mixed ? by_constant(Op::And, term(dot.operands[0]), 0xFF) : term(dot.operands[0]);
            total = apply(Op::Add, total, apply(Op::Mul, left, term(dot.operands[1])));
        }
        tape_.move(dot.result(), total);
    }

    int64_t stride(ir::Place place) const {
        const auto is_global = [](const ir::Buffer& buffer) { return buffer.space == ir::Space::Global; };
        const auto array = std::count_if(kernel_.buffers.begin(), kernel_.buffers.begin() + place.buffer, is_global);
        return call_.arrays.at(array).strides.at(place.axis);
    }

    void leaf(Op op, uint64_t immediate, Register result) {
        switch (op) {
            case Op::Const: return tape_.preset(result, immediate);
            case Op::Parameter:
                return tape_.preset(result,
                                    Scalar::of_bits(kernel_.type_of(result), call_.parameters.at(immediate).bits).bits);
            case Op::HasMatrixUnits: return tape_.preset(result, 0);
            case Op::GridSize: return tape_.preset(result, call_.grid.at(immediate));
            case Op::Stride: return tape_.preset(result, stride(ir::Place::of(immediate)));
            case Op::LocalId: return tape_.move(result, out_.local_id.at(immediate));
            case Op::GroupId: return tape_.move(result, out_.group_id.at(immediate));
            case Op::SubgroupLane: return tape_.move(result, out_.subgroup_lane);
            case Op::SubgroupSize: return tape_.move(result, out_.subgroup_size);
            default: WEFT_UNREACHABLE("not a leaf");
        }
    }

    void instruction(const ir::Instruction& instruction) {
        const Op op = instruction.op;
        if (info_of(op).op_class == OpClass::Leaf) return leaf(op, instruction.immediate, instruction.result());
        if (is_scalar(op)) {
            return tape_.compute_into(instruction.result(), op, kernel_.type_of(instruction.result()),
                                      kernel_.type_of(instruction.operands.back()), instruction.operands);
        }
        switch (op) {
            case Op::If:
                return tape_.branch(
                    instruction.operands[0], [&] { arm(instruction, 0); }, [&] { arm(instruction, 1); });
            case Op::For: return for_loop(instruction);
            case Op::While: return while_loop(instruction);
            case Op::Lanes: return lanes(instruction);
            case Op::DotProduct:
            case Op::MixedDotProduct: return dot_product(instruction);
            case Op::Prefetch: return;
            default: return request(instruction);
        }
    }

    const ir::Kernel& kernel_;
    const KernelCall& call_;
    KernelTape& out_;
    Tape& tape_;
    bool in_lanes_ = false;
};

}  // namespace

KernelTape::KernelTape(const ir::Kernel& kernel, const KernelCall& call) {
    for (size_t value = 0; value < kernel.types.size(); ++value) tape.fresh();
    for (Register& id : local_id) id = tape.fresh();
    for (Register& id : group_id) id = tape.fresh();
    subgroup_lane = tape.fresh();
    subgroup_size = tape.fresh();
    Translator(kernel, call, *this).region(kernel.body);
    tape.pause(kEnd);
}

}  // namespace weft::interpreter
