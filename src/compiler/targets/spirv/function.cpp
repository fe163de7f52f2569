#include "compiler/targets/spirv/function.h"

#include <algorithm>

#include "bundle/spirv_launch.h"
#include "compiler/targets/spirv/arithmetic.h"
#include "compiler/targets/spirv/matrices.h"
#include "support/check.h"

namespace weft::spirv {
namespace {

using ir::Instruction;

class FunctionWriter {
  public:
    FunctionWriter(const ir::Kernel& kernel, Module& module, uint32_t bound_buffers)
        : kernel_(kernel),
          module_(module),
          inputs_(kernel, module, bound_buffers),
          memory_(kernel, module, inputs_),
          ids_(kernel.types.size()) {}

    void write() {
        write_region(kernel_.body, {});
        if (has_loop_) probe_loop_limit();
        memory_.finish();
        const auto size = inputs_.local_size();
        module_.set_mode(spv::ExecutionModeLocalSize, {size[0], size[1], size[2]});
        if (kernel_.strict_float && (module_.features() & bundle::feature::kFloat64) != 0) demand_ieee();
        module_.finish(kernel_.name);
    }

  private:
    Words ids_of(const ir::Values& values) const {
        Words ids;
        ids.reserve(values.size());
        for (const ir::Value value : values) ids.push_back(ids_[value]);
        return ids;
    }

    Words types_of(const ir::Values& values) {
        Words types;
        for (const ir::Value value : values) types.push_back(module_.type(kernel_.type_of(value)));
        return types;
    }

    void define(const ir::Values& values, const Words& ids) {
        for (size_t i = 0; i < values.size(); ++i) ids_[values[i]] = ids[i];
    }

    Words write_region(const ir::Region& region, const Words& arguments) {
        define(region.arguments, arguments);
        for (const Instruction& instruction : region.body) {
            define(instruction.results, write_instruction(instruction, ids_of(instruction.operands)));
        }
        return ids_of(region.yields);
    }

    Words write_instruction(const Instruction& instruction, const Words& operands) {
        const auto region = [&](size_t index, const Words& arguments) {
            return write_region(instruction.regions[index], arguments);
        };
        switch (instruction.op) {
            case Op::Const: return {module_.constant({kernel_.type_of(instruction.result()), instruction.immediate})};
            case Op::Load: return memory_.load(instruction, operands);
            case Op::Store: memory_.store(instruction, operands); return {};
            case Op::Barrier:
                memory_.barrier();
                matrices_.forget_loads();
                return {};
            case Op::MultiplyTiles:
            case Op::StoreTile: return matrices_.write(instruction, operands);
            case Op::Prefetch: return {};
            case Op::Popcount: {
                // NVIDIA's driver may count the bits of a loaded byte as if it had a sign.
                const bool is_word = bytes_of(kernel_.type_of(instruction.result())) <= 4;
                return {write_scalar(module_, kernel_, instruction, {is_word ? hidden(operands[0]) : operands[0]})};
            }
            case Op::Bitcast: {
                // NVIDIA's driver drops a rounding to `f16` that is widened again.
                const Id bits = write_scalar(module_, kernel_, instruction, operands);
                return {kernel_.type_of(instruction.operands[0]) == Type::F16 ? hidden(bits) : bits};
            }
            case Op::SubgroupShuffle:
                return {write_subgroup(module_, instruction.op, kernel_.type_of(instruction.result()),
                                       {operands[0], operands[1], inputs_.leaf(Op::SubgroupSize, 0)})};
            case Op::If:
                return module_.if_else(
                    operands[0], types_of(instruction.results), [&] { return region(0, {}); },
                    [&] { return region(1, {}); });
            case Op::For: {
                Words initial(operands.begin() + 2, operands.end());
                initial[0] = operands[0];
                const Words last = counted_loop(types_of(instruction.regions[0].arguments), initial, operands[1],
                                                operands[2], [&](const Words& carried) { return region(0, carried); });
                return {last.begin() + 1, last.end()};
            }
            case Op::While:
                return loop(
                    types_of(instruction.results), operands,
                    [&](const Words& carried) { return region(0, carried)[0]; },
                    [&](const Words& carried) { return region(1, carried); });
            default: break;
        }
        if (is_atomic(instruction.op)) return {memory_.atomic(instruction, operands)};
        switch (info_of(instruction.op).op_class) {
            case OpClass::Leaf: return {inputs_.leaf(instruction.op, static_cast<uint32_t>(instruction.immediate))};
            case OpClass::Scalar: return {write_scalar(module_, kernel_, instruction, operands)};
            case OpClass::Subgroup:
                return {write_subgroup(module_, instruction.op, kernel_.type_of(instruction.result()), operands)};
            default: WEFT_UNREACHABLE("no SPIR-V for this operation");
        }
    }

    /// The same word, through a zero that no driver can see.
    Id hidden(Id word) {
        const Id type = module_.type(Type::U32);
        const Id zero = module_.value(spv::OpShiftRightLogical, type,
                                      {inputs_.launch_word(bundle::spirv::kLoopProbeWord), module_.word(16)});
        return module_.value(spv::OpBitwiseOr, type, {word, zero});
    }

    /// Carries bools as words. NVIDIA's driver crashes on a loop in which one bool takes over from another.
    Words loop(const Words& types, const Words& initial, FunctionRef<Id(const Words&)> test,
               FunctionRef<Words(const Words&)> body) {
        has_loop_ = true;
        const Id flag = module_.type(Type::Bool);
        const Id word = module_.type(Type::U32);
        const auto as_words = [&](Words ids) {
            for (size_t i = 0; i < ids.size(); ++i) {
                if (types[i] == flag)
                    ids[i] = module_.value(spv::OpSelect, word, {ids[i], module_.word(1), module_.word(0)});
            }
            return ids;
        };
        const auto as_bools = [&](Words ids) {
            for (size_t i = 0; i < ids.size(); ++i) {
                if (types[i] == flag) ids[i] = module_.value(spv::OpINotEqual, flag, {ids[i], module_.word(0)});
            }
            return ids;
        };
        Words carried = types;
        std::replace(carried.begin(), carried.end(), flag, word);
        return as_bools(module_.loop(
            carried, as_words(initial), [&](const Words& ids) { return test(as_bools(ids)); },
            [&](const Words& ids) { return as_words(body(as_bools(ids))); }));
    }

    /// The counter is the first carried value, which `body` leaves out of what it returns.
    Words counted_loop(const Words& types, const Words& initial, Id end, Id step,
                       FunctionRef<Words(const Words&)> body) {
        return loop(
            types, initial,
            [&](const Words& carried) {
                return module_.value(spv::OpSLessThan, module_.type(Type::Bool), {carried[0], end});
            },
            [&](const Words& carried) {
                Words next = body(carried);
                next.insert(next.begin(), module_.value(spv::OpIAdd, types[0], {carried[0], step}));
                return next;
            });
    }

    /// lavapipe allows a thread 65,535 turns of all its loops together, and then silently runs each loop once. So one
    /// more loop tells whether that happened. Its length is a launch word, which is 0 on other devices.
    void probe_loop_limit() {
        const Id word = module_.type(Type::U32);
        const Id zero = module_.word(0);
        const Id turns = inputs_.launch_word(bundle::spirv::kLoopProbeWord);
        const Id taken = counted_loop({word}, {zero}, turns, module_.word(1), [](const Words&) { return Words{}; })[0];
        const Id status = module_.variable(spv::StorageClassStorageBuffer, module_.block(word, 4));
        module_.name(status, "status");
        module_.decorate(status, spv::DecorationDescriptorSet, {0});
        module_.decorate(status, spv::DecorationBinding, {bundle::spirv::kStatusBinding});
        const auto report = [&] {
            const Id pointer = module_.pointer(spv::StorageClassStorageBuffer, word);
            module_.write(Section::Body, spv::OpStore,
                          {module_.value(spv::OpAccessChain, pointer, {status, zero, zero}), module_.word(1)});
            return Words{};
        };
        module_.if_else(module_.value(spv::OpINotEqual, module_.type(Type::Bool), {taken, turns}), {}, report,
                        [] { return Words{}; });
    }

    void demand_ieee() {
        module_.require(spv::CapabilityRoundingModeRTE);
        module_.require(spv::CapabilitySignedZeroInfNanPreserve);
        for (const uint32_t width : {32U, 64U}) {
            module_.set_mode(spv::ExecutionModeRoundingModeRTE, {width});
            module_.set_mode(spv::ExecutionModeSignedZeroInfNanPreserve, {width});
        }
    }

    const ir::Kernel& kernel_;
    Module& module_;
    Inputs inputs_;
    Memory memory_;
    Matrices matrices_{module_, memory_};
    Words ids_;
    bool has_loop_ = false;
};

}  // namespace

void write_function(const ir::Kernel& kernel, Module& module, uint32_t bound_buffers) {
    FunctionWriter(kernel, module, bound_buffers).write();
}

}  // namespace weft::spirv
