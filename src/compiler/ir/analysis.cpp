#include "compiler/ir/analysis.h"

#include <algorithm>

#include "compiler/ir/ranges.h"

namespace weft::ir {
namespace {

struct Shape {
    Spread spread = Spread::Varying;
    int64_t stride = 0;
    bool exact = true;  ///< No lane has wrapped where another has not, so a wider type sees the same stride.

    bool operator==(const Shape&) const = default;
};

constexpr Shape kUniform = {Spread::Uniform};
constexpr Shape kVarying = {Spread::Varying};
constexpr Shape kLane = {Spread::Linear, 1};

Shape either_shape(Shape a, Shape b) {
    if (a.spread != b.spread || a.stride != b.stride) return kVarying;
    return {a.spread, a.stride, a.exact && b.exact};
}

/// Walks the whole kernel until no loop's carried values change, which keeps nested loops from multiplying the work.
class Analysis {
  public:
    explicit Analysis(const Kernel& kernel)
        : kernel_(kernel),
          alone_(kernel.group == std::array<uint32_t, 3>{1, 1, 1}),
          facts_(kernel.types.size()),
          shapes_(kernel.types.size()),
          growths_(kernel.types.size(), -1) {}

    std::vector<Facts> run() {
        for (const Value argument : kernel_.body.arguments) {
            define(argument, facts_of_type(kernel_.type_of(argument)), kVarying);
        }
        do {
            changed_ = false;
            visit(kernel_.body);
        } while (changed_);
        for (size_t value = 0; value < facts_.size(); ++value) {
            facts_[value].spread = shapes_[value].spread;
            facts_[value].stride = shapes_[value].stride;
        }
        return std::move(facts_);
    }

  private:
    void define(Value value, const Facts& facts, Shape shape) {
        facts_[value] = facts;
        shapes_[value] = alone_ && !in_lanes_ ? kUniform : shape;
    }

    bool is_uniform(Value value) const { return shapes_[value].spread == Spread::Uniform; }

    void visit(const Region& region) {
        for (const Instruction& instruction : region.body) {
            switch (instruction.op) {
                case Op::If: visit_if(instruction); break;
                case Op::For: visit_for(instruction); break;
                case Op::While: visit_while(instruction); break;
                case Op::Lanes: visit_lanes(instruction); break;
                default: visit_simple(instruction); break;
            }
        }
    }

    void visit_simple(const Instruction& instruction) {
        if (instruction.results.empty()) return;
        operands_.clear();
        for (const Value operand : instruction.operands) operands_.push_back(facts_[operand]);
        const Type type = kernel_.type_of(instruction.result());
        const Facts facts = result_facts(kernel_, instruction, type, operands_);
        const Shape shape = shape_of(instruction, type);
        for (const Value result : instruction.results) define(result, facts, shape);
    }

    void visit_if(const Instruction& branch) {
        for (const Region& arm : branch.regions) visit(arm);
        for (size_t slot = 0; slot < branch.results.size(); ++slot) {
            const Value a = branch.regions[0].yields[slot];
            const Value b = branch.regions[1].yields[slot];
            define(branch.results[slot], either_of(facts_[a], facts_[b]),
                   is_uniform(branch.operands[0]) ? either_shape(shapes_[a], shapes_[b]) : kVarying);
        }
    }

    /// Adds one more source to a loop's carried value. A bound that keeps moving is given up.
    void carry(Value carried, Value source, bool diverges) {
        const Shape shape = diverges ? kVarying : shapes_[source];
        if (growths_[carried] < 0) {
            growths_[carried] = 0;
            define(carried, facts_[source], shape);
            return;
        }
        const Facts before = facts_[carried];
        const Shape shape_before = shapes_[carried];
        Facts after = either_of(before, facts_[source]);
        if (after.low == before.low && after.high == before.high && after.modulus == before.modulus &&
            either_shape(shape_before, shape) == shape_before) {
            return;
        }
        if (growths_[carried]++ > 0) {
            const Facts anything = facts_of_type(kernel_.type_of(carried));
            if (after.low < before.low) after.low = anything.low;
            if (after.high > before.high) after.high = anything.high;
        }
        define(carried, after, either_shape(shape_before, shape));
        changed_ = true;
    }

    void copy(Value to, Value from) { define(to, facts_[from], shapes_[from]); }

    void visit_for(const Instruction& loop) {
        const Region& body = loop.regions[0];
        const Value begin = loop.operands[0];
        const Value end = loop.operands[1];
        const Value step = loop.operands[2];
        const bool diverges = !is_uniform(begin) || !is_uniform(end) || !is_uniform(step);
        define(body.arguments[0], counter_facts(facts_[begin], facts_[end], facts_[step]),
               is_uniform(step) ? shapes_[begin] : kVarying);
        for (size_t slot = 0; slot < loop.results.size(); ++slot) {
            carry(body.arguments[slot + 1], loop.operands[slot + 3], diverges);
        }
        visit(body);
        for (size_t slot = 0; slot < loop.results.size(); ++slot) {
            carry(body.arguments[slot + 1], body.yields[slot], diverges);
            copy(loop.results[slot], body.arguments[slot + 1]);
        }
    }

    void visit_while(const Instruction& loop) {
        const Region& test = loop.regions[0];
        const Region& body = loop.regions[1];
        for (size_t slot = 0; slot < loop.results.size(); ++slot) {
            carry(test.arguments[slot], loop.operands[slot], false);
            copy(body.arguments[slot], test.arguments[slot]);
        }
        visit(test);
        visit(body);
        for (size_t slot = 0; slot < loop.results.size(); ++slot) {
            carry(test.arguments[slot], body.yields[slot], !is_uniform(test.yields[0]));
            copy(loop.results[slot], test.arguments[slot]);
        }
    }

    void visit_lanes(const Instruction& lanes) {
        const Region& body = lanes.regions[0];
        const int64_t most =
            std::clamp<int64_t>(facts_[lanes.operands[0]].high, 1, static_cast<int64_t>(lanes.immediate));
        in_lanes_ = true;
        define(body.arguments[0], {.low = 0, .high = most - 1}, kLane);
        visit(body);
        in_lanes_ = false;
        for (size_t slot = 0; slot < lanes.results.size(); ++slot) copy(lanes.results[slot], body.yields[slot]);
    }

    Shape shape_of(const Instruction& instruction, Type type) const {
        const Values& operands = instruction.operands;
        const bool all_uniform = std::all_of(operands.begin(), operands.end(), [&](Value v) { return is_uniform(v); });
        switch (instruction.op) {
            case Op::LocalId:
                if (kernel_.group[instruction.immediate] == 1) return kUniform;
                return instruction.immediate == 0 ? kLane : kVarying;
            case Op::SubgroupLane: return in_lanes_ ? kLane : kVarying;
            case Op::Load:
                return all_uniform && kernel_.buffers[instruction.buffer()].space != Space::Private ? kUniform
                                                                                                    : kVarying;
            case Op::SubgroupSum:
            case Op::SubgroupMin:
            case Op::SubgroupMax:
            case Op::SubgroupBallot: return in_lanes_ ? kUniform : kVarying;
            case Op::SubgroupPrefixSum:
            case Op::SubgroupShuffle: return kVarying;
            default: break;
        }
        if (is_atomic(instruction.op)) return kVarying;
        if (all_uniform) return kUniform;
        if (!is_integer(type)) return kVarying;
        if (instruction.op == Op::Select) {
            return is_uniform(operands[0]) ? either_shape(shapes_[operands[1]], shapes_[operands[2]]) : kVarying;
        }
        return linear_shape(instruction, type);
    }

    Shape linear_shape(const Instruction& instruction, Type type) const {
        const Shape a = shapes_[instruction.operands.front()];
        const Shape b = shapes_[instruction.operands.back()];
        if (a.spread == Spread::Varying || b.spread == Spread::Varying) return kVarying;
        const std::optional<Wide> stride = stride_of(instruction, type, a, b);
        if (!stride) return kVarying;

        // A lane whose result does not matter may wrap in spite of `kPlain`. Only in a wide signed type is that too
        // far from the others to be one stride away.
        const bool promised = (instruction.flags & flag::kPlain) != 0 && instruction.op != Op::Shl;
        const bool no_wrap = type == Type::Index || (promised && is_signed(type) && bits_of(type) >= 32) ||
                             cannot_wrap(kernel_, instruction, type, operands_);
        const int64_t wrapped =
            Scalar::of_int(integer_type(bits_of(type), true), static_cast<int64_t>(*stride)).as_int();
        const bool exact = type == Type::Index || (a.exact && b.exact && no_wrap && wrapped == *stride);
        return {Spread::Linear, wrapped, exact};
    }

    std::optional<Wide> stride_of(const Instruction& instruction, Type type, Shape a, Shape b) const {
        const auto known = [&](Shape shape, const Facts& facts) {
            return shape.spread == Spread::Uniform && facts.low == facts.high;
        };
        const Facts& last = operands_.back();
        switch (instruction.op) {
            case Op::Neg: return -Wide{a.stride};
            case Op::Add: return Wide{a.stride} + b.stride;
            case Op::Sub: return Wide{a.stride} - b.stride;
            case Op::Mul:
                if (known(a, operands_[0])) return Wide{b.stride} * operands_[0].low;
                return known(b, last) ? std::optional(Wide{a.stride} * last.low) : std::nullopt;
            case Op::Shl:
                if (!known(b, last) || last.low < 0 || last.low >= bits_of(type)) return std::nullopt;
                return a.stride * (Wide{1} << last.low);
            case Op::Cast:
            case Op::Bitcast: return survives_cast(instruction, type, a) ? std::optional<Wide>(a.stride) : std::nullopt;
            default: return std::nullopt;
        }
    }

    bool survives_cast(const Instruction& cast, Type type, Shape shape) const {
        constexpr int64_t kSmallStride = 1
                                         << 16;  // No two lanes this close can both be valid subscripts across a wrap.
        const Type from = kernel_.type_of(cast.operands[0]);
        if (shape.exact || bits_of(type) <= bits_of(from)) return true;
        return (cast.flags & flag::kPlain) != 0 && from == Type::I32 && std::abs(shape.stride) <= kSmallStride;
    }

    const Kernel& kernel_;
    const bool alone_;
    bool in_lanes_ = false;
    bool changed_ = false;
    std::vector<Facts> facts_;
    std::vector<Shape> shapes_;
    std::vector<int> growths_;     ///< How often a carried value's facts have grown; -1 before it has any.
    std::vector<Facts> operands_;  ///< Of the instruction being visited.
};

}  // namespace

std::vector<Facts> analyse(const Kernel& kernel) { return Analysis(kernel).run(); }

}  // namespace weft::ir
