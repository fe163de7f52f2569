#include "compiler/targets/wgsl/body.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "compiler/passes/expand_maths.h"
#include "compiler/targets/wgsl/expressions.h"
#include "support/check.h"
#include "support/function_ref.h"

namespace weft::wgsl {
namespace {

using ir::Instruction;
using ir::Value;
using ir::Values;

constexpr std::string_view kAxes = "xyzw";

const char* atomic_name(Op op) {
    constexpr std::array kNames = {"Add", "Min", "Max", "And", "Or", "Xor", "Exchange"};
    return kNames.at(static_cast<size_t>(op) - static_cast<size_t>(Op::AtomicAdd));
}

/// Writes one operation to a statement, so that neither precedence nor constant evaluation comes into play.
class BodyPrinter {
  public:
    BodyPrinter(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, const std::vector<Array>& arrays,
                const Synchronisation& synchronisation)
        : kernel_(kernel), facts_(facts), arrays_(arrays), synchronisation_(synchronisation) {
        for (const Type type : kernel.types) values_.push_back({fmt::format("v{}", values_.size()), type});
    }

    std::string print() {
        region(kernel_.body);
        return std::move(out_);
    }

  private:
    const std::string& name(Value value) const { return values_[value].text; }
    std::string zero(Value value) const { return literal({values_[value].type, 0}); }
    bool is_true(Value value) const { return values_[value].constant == Scalar::of_bool(true); }

    template <typename... Arguments>
    void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
        out_.append(4 * depth_, ' ');
        out_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
    }

    std::string temporary(const std::string& value) {
        std::string made = fmt::format("t{}", temporaries_++);
        line("let {} = {};", made, value);
        return made;
    }

    void define(Value result, const std::string& value) { line("let {} = {};", name(result), value); }

    void block(const std::string& head, FunctionRef<void()> body) {
        line("{} {{", head);
        ++depth_;
        body();
        --depth_;
        line("}}");
    }

    void guarded(Value guard, FunctionRef<void()> body) { is_true(guard) ? body() : block("if " + name(guard), body); }

    void region(const ir::Region& region) {
        for (const Instruction& held : region.body) instruction(held);
    }

    void instruction(const Instruction& instruction) {
        if (info_of(instruction.op).op_class == OpClass::Leaf) return leaf(instruction);
        if (is_atomic(instruction.op)) return atomic(instruction);
        switch (instruction.op) {
            case Op::Load: return load(instruction);
            case Op::Store: return guarded(instruction.operands[1], [&] { store(instruction); });
            case Op::Barrier:
                if (synchronisation_.order_storage.contains(&instruction)) line("storageBarrier();");
                return line("workgroupBarrier();");
            case Op::Prefetch:
            case Op::Print: return;
            case Op::If: return branch(instruction);
            case Op::For: return for_loop(instruction);
            case Op::While: return while_loop(instruction);
            default: return operation(instruction);
        }
    }

    void operation(const Instruction& instruction) {
        std::vector<Operand> operands;
        for (const Value operand : instruction.operands) operands.push_back(values_[operand]);
        const std::string value = expression(instruction.op, kernel_.type_of(instruction.result()), operands);
        // WGSL cannot forbid fusing or reordering, so such a result passes through a zero that no compiler can see:
        // `fold` is below 2^16.
        const bool ordered = (instruction.flags & passes::kPinned) != 0;
        define(instruction.result(),
               ordered ? fmt::format("bitcast<f32>(bitcast<u32>({}) | (launch.fold >> 16u))", value) : value);
    }

    std::string local_id(size_t axis) const {
        const std::array<uint32_t, 3>& group = kernel_.group;
        const uint32_t inner = axis == 0 ? 1 : axis == 1 ? group[0] : group[0] * group[1];
        const bool outermost = inner * group[axis] == group[0] * group[1] * group[2];
        return fmt::format("i32(thread{}{})", inner > 1 ? fmt::format(" / {}u", inner) : "",
                           outermost ? "" : fmt::format(" % {}u", group[axis]));
    }

    void leaf(const Instruction& leaf) {
        Operand& result = values_[leaf.result()];
        switch (leaf.op) {
            case Op::Const:
                result.constant = Scalar{result.type, leaf.immediate};
                result.text = literal(*result.constant);
                return;
            case Op::Parameter: return define(leaf.result(), fmt::format("launch.p{}", leaf.immediate));
            case Op::LocalId: return define(leaf.result(), local_id(leaf.immediate));
            case Op::GroupId: return define(leaf.result(), fmt::format("i32(group.{})", kAxes[leaf.immediate]));
            case Op::GridSize: return define(leaf.result(), fmt::format("i32(launch.{})", kAxes[leaf.immediate]));
            case Op::SubgroupLane:
            case Op::SubgroupSize: result.text = info_of(leaf.op).name; return;
            default: WEFT_UNREACHABLE("a leaf that no target sees");
        }
    }

    /// The index `skip` past an access's offset. It is never a constant, which WGSL would hold against the array's
    /// size.
    std::string offset(const Instruction& access, size_t skip) {
        const Operand& first = values_[access.operands[0]];
        const std::string start = first.constant ? temporary(first.text) : first.text;
        return skip == 0 ? start : temporary(fmt::format("{} + {}i", start, skip));
    }

    /// The vector that holds an element, or the element itself in an array of scalars.
    static std::string slot(const Array& array, const std::string& index) {
        if (array.width == 1) return fmt::format("{}[{}]", array.name, index);
        return fmt::format("{}[{} >> {}u]", array.name, index, std::countr_zero(array.width));
    }

    std::string element(const Instruction& load, size_t skip) {
        const Array& array = arrays_[load.buffer()];
        const std::string index = offset(load, skip);
        if (array.atomic) return fmt::format("atomicLoad(&{})", slot(array, index));
        if (array.width == 1) return slot(array, index);
        const ir::Facts& facts = facts_[load.operands[0]];
        if (facts.modulus >= array.width)
            return slot(array, index) + '.' + kAxes[(facts.remainder + skip) % array.width];
        return fmt::format("{}[{} & {}i]", slot(array, index), index, array.width - 1);
    }

    /// Any index is safe in WGSL, so a guard needs no branch.
    void load(const Instruction& load) {
        const Array& array = arrays_[load.buffer()];
        const Value guard = load.operands[1];
        const auto give = [&](Value result, const std::string& value) {
            define(result,
                   is_true(guard) ? value : fmt::format("select({}, {}, {})", zero(result), value, name(guard)));
        };
        for (size_t i = 0; i < load.results.size();) {
            const bool whole = array.width > 1 && i + array.width <= load.results.size() &&
                               starts_vector(facts_[load.operands[0]], i, array.width);
            if (!whole) {
                give(load.results[i], element(load, i));
                ++i;
                continue;
            }
            const std::string vector = temporary(slot(array, offset(load, i)));
            for (size_t lane = 0; lane < array.width; ++lane) give(load.results[i++], vector + '.' + kAxes[lane]);
        }
    }

    void store(const Instruction& store) {
        const Array& array = arrays_[store.buffer()];
        for (size_t i = 0; i + 2 < store.operands.size(); i += array.width) {
            const std::string place = slot(array, offset(store, i));
            std::string value = name(store.operands[2 + i]);
            for (size_t lane = 1; lane < array.width; ++lane) value += ", " + name(store.operands[2 + i + lane]);
            if (array.atomic) {
                line("atomicStore(&{}, {});", place, value);
            } else {
                line("{} = {};", place, array.width == 1 ? value : fmt::format("vec{}({})", array.width, value));
            }
        }
    }

    void atomic(const Instruction& atomic) {
        const std::string& old = name(atomic.result());
        const std::string& value = name(atomic.operands.back());
        line("var {} = {};", old, zero(atomic.result()));
        guarded(atomic.operands[1], [&] {
            const std::string place = slot(arrays_[atomic.buffer()], offset(atomic, 0));
            if (atomic.op != Op::AtomicCompareExchange) {
                return line("{} = atomic{}(&{}, {});", old, atomic_name(atomic.op), place, value);
            }
            // WGSL's may fail for no reason.
            block("loop", [&] {
                const std::string& expected = name(atomic.operands[2]);
                line("let attempt = atomicCompareExchangeWeak(&{}, {}, {});", place, expected, value);
                line("{} = attempt.old_value;", old);
                line("if attempt.exchanged | ({} != {}) {{ break; }}", old, expected);
            });
        });
    }

    /// A condition or bound of `control`, in a form that WGSL accepts above a barrier.
    std::string condition(const Instruction& control, Value value) {
        if (!synchronisation_.need_broadcast.contains(&control) || values_[value].constant) return name(value);
        line("if thread == 0u {{ broadcast = i32({}); }}", name(value));
        return temporary(fmt::format("{}(workgroupUniformLoad(&broadcast))", type_name(values_[value].type)));
    }

    void branch(const Instruction& branch) {
        const auto arm = [&](const ir::Region& taken) {
            region(taken);
            assign(branch.results, taken.yields);
        };
        for (const Value result : branch.results) line("var {} = {};", name(result), zero(result));
        block("if " + condition(branch, branch.operands[0]), [&] { arm(branch.regions[0]); });
        if (branch.results.empty() && branch.regions[1].body.empty()) return;
        block("else", [&] { arm(branch.regions[1]); });
    }

    /// Assigns all at once: a yield may be another of the variables.
    void assign(const Values& variables, const Values& values) {
        std::vector<std::string> sources;
        for (const Value value : values) {
            const auto is_source = [&](Value variable) { return name(variable) == name(value); };
            const bool overwritten = std::any_of(variables.begin(), variables.end(), is_source);
            sources.push_back(overwritten ? temporary(name(value)) : name(value));
        }
        for (size_t i = 0; i < variables.size(); ++i) line("{} = {};", name(variables[i]), sources[i]);
    }

    /// One variable stands for a loop's result and for the carried value in each of its regions.
    void declare_carried(const Instruction& loop) {
        const size_t count = loop.results.size();
        for (size_t i = 0; i < count; ++i) {
            line("var {} = {};", name(loop.results[i]), name(loop.operands[loop.operands.size() - count + i]));
            for (const ir::Region& inner : loop.regions) {
                values_[inner.arguments[inner.arguments.size() - count + i]].text = name(loop.results[i]);
            }
        }
    }

    void for_loop(const Instruction& loop) {
        const ir::Region& body = loop.regions[0];
        declare_carried(loop);
        const std::string begin = condition(loop, loop.operands[0]);
        const std::string end = condition(loop, loop.operands[1]);
        const std::string step = condition(loop, loop.operands[2]);
        block(fmt::format("for (var {0} = {1}; {0} < {2}; {0} += {3})", name(body.arguments[0]), begin, end, step),
              [&] {
                  region(body);
                  assign(loop.results, body.yields);
              });
    }

    void while_loop(const Instruction& loop) {
        declare_carried(loop);
        block("loop", [&] {
            region(loop.regions[0]);
            line("if !{} {{ break; }}", condition(loop, loop.regions[0].yields[0]));
            region(loop.regions[1]);
            assign(loop.results, loop.regions[1].yields);
        });
    }

    const ir::Kernel& kernel_;
    const std::vector<ir::Facts>& facts_;
    const std::vector<Array>& arrays_;
    const Synchronisation& synchronisation_;
    std::vector<Operand> values_;
    std::string out_;
    size_t depth_ = 1;
    uint32_t temporaries_ = 0;
};

}  // namespace

std::string print_body(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts, const std::vector<Array>& arrays,
                       const Synchronisation& synchronisation) {
    return BodyPrinter(kernel, facts, arrays, synchronisation).print();
}

}  // namespace weft::wgsl
