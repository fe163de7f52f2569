#include "compiler/ir/validate.h"

#include <fmt/core.h>

#include <algorithm>

#include "compiler/ir/matrix.h"

namespace weft::ir {
namespace {

using Types = std::vector<Type>;

Status require(bool holds, const char* complaint) {
    if (holds) return Ok{};
    return Error{complaint};
}

std::string spelled(const Types& types) {
    std::string text;
    for (const Type type : types) text += fmt::format("{}{}", text.empty() ? "" : ", ", name_of(type));
    return '(' + text + ')';
}

Types joined(Types first, const Types& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

/// Whether a scalar operation other than a select or a conversion is defined on `type`.
bool is_defined(Op op, Type type) {
    if (is_half(type)) return false;
    switch (op) {
        case Op::Eq:
        case Op::Ne: return true;
        case Op::Not:
        case Op::And:
        case Op::Or:
        case Op::Xor: return !is_float(type);
        case Op::CeilDiv:
        case Op::Shl:
        case Op::Shr:
        case Op::Popcount: return is_integer(type);
        case Op::Fma: return is_float(type);
        default: return op >= Op::Floor && op <= Op::IsInf ? is_float(type) : type != Type::Bool;
    }
}

class Validator {
  public:
    explicit Validator(const Kernel& kernel) : kernel_(kernel), states_(kernel.types.size(), State::Unborn) {}

    Status validate() {
        WEFT_TRY(require(std::count(kernel_.group.begin(), kernel_.group.end(), 0) == 0, "the group is empty"));
        for (const Buffer& buffer : kernel_.buffers) {
            const Status status = declaration(buffer);
            if (!status) return Error{fmt::format("buffer '{}' {}", buffer.name, status.error().message)};
        }
        return region(kernel_.body);
    }

  private:
    enum class State : uint8_t { Unborn, InScope, Gone };

    Status declaration(const Buffer& buffer) const {
        if (const auto size = buffer.size_parameter) {
            WEFT_TRY(require(buffer.space == Space::Shared, "is sized by a parameter, but is not shared"));
            WEFT_TRY(require(*size < kernel_.parameters.size() && kernel_.parameters[*size].type == Type::I32,
                             "is not sized by an i32 parameter"));
        }
        if (buffer.space != Space::Constant) return Ok{};
        return require(!buffer.written && buffer.data.size() == buffer.size, "is constant: it needs data, unwritten");
    }

    Status define(const Values& values) {
        for (const Value value : values) {
            WEFT_TRY(require(value < states_.size(), "a value has no type"));
            WEFT_TRY(require(states_[value] == State::Unborn, "a value is defined twice"));
            states_[value] = State::InScope;
        }
        return Ok{};
    }

    Status use(const Values& values) const {
        const auto in_scope = [&](Value value) { return value < states_.size() && states_[value] == State::InScope; };
        return require(std::all_of(values.begin(), values.end(), in_scope), "a value is used outside its scope");
    }

    Types types_of(const Values& values) const {
        Types types;
        for (const Value value : values) types.push_back(kernel_.type_of(value));
        return types;
    }

    Status match(const Values& values, const Types& wanted, std::string_view what) const {
        if (types_of(values) == wanted) return Ok{};
        return Error{fmt::format("its {} are {}, not {}", what, spelled(types_of(values)), spelled(wanted))};
    }

    Status signature(const Instruction& instruction, const Types& operands, const Types& results) const {
        WEFT_TRY(match(instruction.operands, operands, "operands"));
        return match(instruction.results, results, "results");
    }

    Status signature(const Region& region, const Types& arguments, const Types& yields) const {
        WEFT_TRY(match(region.arguments, arguments, "region's arguments"));
        return match(region.yields, yields, "region's yields");
    }

    Status region(const Region& region) {
        WEFT_TRY(define(region.arguments));
        for (const Instruction& held : region.body) {
            const Status status = instruction(held);
            if (status) continue;
            const Location inner = status.error().location;
            return Error{fmt::format("in '{}': {}", info_of(held.op).name, status.error().message),
                         inner ? inner : held.location};
        }
        WEFT_TRY(use(region.yields));
        for (const Value value : region.arguments) states_[value] = State::Gone;
        for (const Instruction& held : region.body) {
            for (const Value value : held.results) states_[value] = State::Gone;
        }
        return Ok{};
    }

    Status instruction(const Instruction& instruction) {
        const Op op = instruction.op;
        const OpInfo& info = info_of(op);
        const size_t regions = op == Op::If || op == Op::While ? 2 : info.op_class == OpClass::Control ? 1 : 0;
        WEFT_TRY(require(info.op_class != OpClass::Graph, "it belongs to the stage graph"));
        WEFT_TRY(require(info.operand_count < 0 || std::cmp_equal(info.operand_count, instruction.operands.size()),
                         "it has the wrong number of operands"));
        WEFT_TRY(require(instruction.regions.size() == regions, "it has the wrong number of regions"));
        WEFT_TRY(use(instruction.operands));
        if (op == Op::Lanes) WEFT_TRY(require(!std::exchange(in_lanes_, true), "it is nested"));
        for (const Region& inner : instruction.regions) WEFT_TRY(region(inner));
        if (op == Op::Lanes) in_lanes_ = false;
        WEFT_TRY(define(instruction.results));

        if (info.op_class == OpClass::Control) return control(instruction);
        if (is_access(op)) return access(instruction);
        if (is_matrix(op)) return matrix(instruction);
        if (op == Op::DotProduct || op == Op::MixedDotProduct)
            return signature(instruction, Types(3, Type::I32), {Type::I32});
        if (op == Op::Barrier) return signature(instruction, {}, {});
        if (op == Op::Print) {
            WEFT_TRY(require(instruction.immediate < kernel_.formats.size(), "its format does not exist"));
            return match(instruction.results, {}, "results");
        }
        WEFT_TRY(require(instruction.results.size() == 1, "it needs one result"));
        if (info.op_class == OpClass::Leaf) return leaf(instruction);
        if (info.op_class == OpClass::Subgroup) return subgroup(instruction);
        return op == Op::InBounds ? in_bounds(instruction) : scalar(instruction);
    }

    Status leaf(const Instruction& instruction) const {
        const uint64_t immediate = instruction.immediate;
        switch (instruction.op) {
            case Op::Const:
                return require(Scalar::of_bits(kernel_.type_of(instruction.result()), immediate).bits == immediate,
                               "its bits are not those of a value of its type");
            case Op::Parameter:
                WEFT_TRY(require(immediate < kernel_.parameters.size(), "it does not exist"));
                return signature(instruction, {}, {kernel_.parameters[immediate].type});
            case Op::HasMatrixUnits: return signature(instruction, {}, {Type::Bool});
            case Op::Stride: {
                const BufferId buffer = Place::of(immediate).buffer;
                WEFT_TRY(require(buffer < kernel_.buffers.size() && kernel_.buffers[buffer].space == Space::Global,
                                 "its buffer is not a global one"));
                return signature(instruction, {}, {Type::Index});
            }
            default:
                WEFT_TRY(require(immediate < 3, "its axis does not exist"));
                return signature(instruction, {}, {Type::I32});
        }
    }

    Status in_bounds(const Instruction& instruction) const {
        WEFT_TRY(require(Place::of(instruction.immediate).buffer < kernel_.buffers.size(), "its buffer is unknown"));
        const Type type = kernel_.type_of(instruction.operands[0]) == Type::I64 ? Type::I64 : Type::I32;
        return signature(instruction, {type, type}, {Type::Bool});
    }

    Status scalar(const Instruction& instruction) const {
        const Type type = kernel_.type_of(instruction.operands.back());
        const Type result = kernel_.type_of(instruction.result());
        if (instruction.op == Op::Cast) return Ok{};
        if (instruction.op == Op::Bitcast) return require(bits_of(type) == bits_of(result), "it changes the width");
        if (instruction.op == Op::Select) return signature(instruction, {Type::Bool, type, type}, {type});
        if (!is_defined(instruction.op, type)) return Error{fmt::format("it is not defined on {}", name_of(type))};
        return signature(instruction, Types(instruction.operands.size(), type),
                         {yields_bool(instruction.op) ? Type::Bool : type});
    }

    Status subgroup(const Instruction& instruction) const {
        const Type type = kernel_.type_of(instruction.operands[0]);
        if (instruction.op == Op::SubgroupBallot) return signature(instruction, {Type::Bool}, {Type::U64});
        if (instruction.op == Op::SubgroupShuffle) return signature(instruction, {type, Type::I32}, {type});
        WEFT_TRY(require(is_defined(Op::Add, type), "its type has no arithmetic"));
        return signature(instruction, {type}, {type});
    }

    Status matrix(const Instruction& instruction) const {
        const MatrixForm form = MatrixForm::of(instruction.immediate);
        const Types totals(instruction.results.size(), form.type == Type::I8 ? Type::I32 : Type::F32);
        const auto is_shared = [&](BufferId id) {
            return id < kernel_.buffers.size() && kernel_.buffers[id].space == Space::Shared;
        };
        const bool is_held = form.has(MatrixForm::kLeftInRegisters);
        switch (instruction.op) {
            case Op::PackPair:
                return signature(instruction, Types(2, kernel_.type_of(instruction.operands[0])), {Type::U32});
            case Op::LoadFragments:
                WEFT_TRY(require(is_shared(form.left), "its buffer is not a shared one"));
                return signature(instruction, {Type::Index}, Types(4, Type::U32));
            case Op::InitSignal:
            case Op::ExpectBytes: return signature(instruction, {Type::Index}, {});
            case Op::AwaitSignal: return signature(instruction, {Type::Index, Type::I32}, {});
            case Op::CopyBox:
                WEFT_TRY(require(form.left_lines < kernel_.tensor_maps.size(), "its tensor map does not exist"));
                return signature(
                    instruction,
                    joined(Types(2, Type::Index), Types(kernel_.tensor_maps[form.left_lines].rank, Type::I32)), {});
            case Op::MultiplyTiles:
                return signature(instruction, joined(Types(2, Type::Index), Types(8, Type::F32)), Types(8, Type::F32));
            case Op::StoreTile: return signature(instruction, joined({Type::Index}, Types(8, Type::F32)), {});
            case Op::MultiplyFragments:
                if (form.type == Type::F64) return signature(instruction, Types(10, Type::F64), Types(4, Type::F64));
                return signature(instruction, joined(Types(6, Type::U32), totals), totals);
            case Op::MultiplyPanels: {
                WEFT_TRY(require(is_shared(form.right) && (is_held || is_shared(form.left)),
                                 "its buffers are not shared ones"));
                const Types operands = joined(is_held ? Types(4, Type::U32) : Types{Type::Index}, {Type::Index});
                return signature(instruction, joined(operands, totals), totals);
            }
            default: return match(instruction.operands, types_of(instruction.results), "operands");
        }
    }

    Status access(const Instruction& instruction) const {
        WEFT_TRY(require(instruction.immediate < kernel_.buffers.size(), "its buffer is unknown"));
        const Buffer& buffer = kernel_.buffers[instruction.buffer()];
        const Types address = {Type::Index, Type::Bool};
        if (instruction.op == Op::Prefetch) return signature(instruction, {Type::Index}, {});
        if (instruction.op == Op::Load) {
            return signature(instruction, address, Types(std::max<size_t>(instruction.results.size(), 1), buffer.type));
        }
        WEFT_TRY(require(buffer.written, "its buffer is not declared written"));
        const Types operands =
            joined(address, Types(std::max<size_t>(instruction.operands.size(), 3) - 2, buffer.type));
        return signature(instruction, operands, instruction.op == Op::Store ? Types{} : Types{buffer.type});
    }

    Status control(const Instruction& instruction) const {
        const Types results = types_of(instruction.results);
        const std::vector<Region>& regions = instruction.regions;
        switch (instruction.op) {
            case Op::If:
                WEFT_TRY(match(instruction.operands, {Type::Bool}, "operands"));
                WEFT_TRY(signature(regions[0], {}, results));
                return signature(regions[1], {}, results);
            case Op::For:
                WEFT_TRY(match(instruction.operands, joined(Types(3, Type::I32), results), "operands"));
                return signature(regions[0], joined({Type::I32}, results), results);
            case Op::While:
                WEFT_TRY(match(instruction.operands, results, "operands"));
                WEFT_TRY(signature(regions[0], results, {Type::Bool}));
                return signature(regions[1], results, results);
            default:
                WEFT_TRY(require(kernel_.group == Kernel().group, "its group has more than one thread"));
                WEFT_TRY(require(instruction.immediate > 0, "it has no width"));
                WEFT_TRY(match(instruction.operands, {Type::I32}, "operands"));
                return signature(regions[0], {Type::I32}, results);
        }
    }

    const Kernel& kernel_;
    std::vector<State> states_;
    bool in_lanes_ = false;
};

}  // namespace

Status validate(const Kernel& kernel) { return Validator(kernel).validate(); }

}  // namespace weft::ir
