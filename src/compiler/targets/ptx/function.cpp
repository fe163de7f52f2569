#include "compiler/targets/ptx/function.h"

#include <algorithm>
#include <map>
#include <utility>

#include <unordered_set>
#include "compiler/targets/ptx/arithmetic.h"
#include "compiler/targets/ptx/bit_fields.h"
#include "compiler/targets/ptx/casts.h"
#include "compiler/targets/ptx/dot_products.h"
#include "compiler/targets/ptx/matrix.h"
#include "compiler/targets/ptx/memory.h"
#include "compiler/targets/ptx/subgroups.h"
#include "support/check.h"

namespace weft::ptx {
namespace {

using ir::Instruction;
using ir::Region;
using ir::Value;
using Operands = std::vector<Operand>;

/// Returns the sums in which some unknown value has a negative sign.
std::unordered_set<Value> find_negated(const ir::Kernel& kernel, const std::vector<ir::Facts>& facts) {
    std::unordered_set<Value> found;
    const auto is_unknown = [&](Value value) { return facts[value].low != facts[value].high; };
    ir::walk(kernel.body, [&](const Instruction& instruction) {
        const Op op = instruction.op;
        if (op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Neg && op != Op::Not && op != Op::Cast) return;
        const bool negates = op == Op::Mul ? std::ranges::any_of(instruction.operands,
                                                                 [&](Value value) { return facts[value].high < 0; })
                                           : op != Op::Add && op != Op::Cast && is_unknown(instruction.operands.back());
        if (negates || std::ranges::any_of(instruction.operands, [&](Value value) { return found.contains(value); }))
            found.insert(instruction.result());
    });
    return found;
}

/// Repeating a short `while` lets the driver share work between its test and the body that follows.
int turns_per_round(const Instruction& loop) {
    constexpr int kShort = 24;
    int instructions = 0;
    bool only_arithmetic = true;
    for (const Region& region : loop.regions) {
        for (const Instruction& instruction : region.body) {
            if (instruction.op == Op::Const) continue;
            ++instructions;
            only_arithmetic = only_arithmetic && is_scalar(instruction.op);
        }
    }
    return only_arithmetic && instructions <= kShort ? 4 : 1;
}

class FunctionPrinter {
  public:
    FunctionPrinter(const ir::Kernel& kernel, const Target& target, Module& module)
        : kernel_(kernel),
          facts_(ir::analyse(kernel)),
          dots_(find_dot_products(kernel)),
          fields_(find_bit_fields(kernel)),
          copies_(find_copies(kernel)),
          out_(kernel, target),
          frame_(out_, facts_, module),
          values_(kernel.types.size()),
          displaced_(kernel.types.size()),
          wide_sums_(kernel.types.size()),
          used_(kernel.types.size()) {}

    std::string print() {
        mark_uses(kernel_.body);
        emit(kernel_.body);
        out_.line("ret");
        return frame_.opening() + out_.text() + "}\n";
    }

  private:
    void mark_uses(const Region& region) {
        for (const Instruction& instruction : region.body) {
            const size_t count = copies_.contains(&instruction) ? 0 : instruction.operands.size();
            for (size_t i = 0; i < count; ++i) {
                const Value operand = instruction.operands[i];
                const bool is_offset = is_matrix(instruction.op) ? kernel_.type_of(operand) == Type::Index
                                                                 : i == 0 && is_access(instruction.op);
                if (!is_offset) used_[operand] = true;
            }
            for (const Region& inner : instruction.regions) mark_uses(inner);
        }
        for (const Value value : region.yields) used_[value] = true;
    }

    void bind(Value value, Operand operand) {
        operand.facts = facts_[value];
        values_[value] = std::move(operand);
    }

    void bind(std::span<const Value> values, const Operands& operands) {
        for (size_t i = 0; i < values.size(); ++i) bind(values[i], operands[i]);
    }

    Operands operands_of(std::span<const Value> values) const {
        Operands operands;
        operands.reserve(values.size());
        for (const Value value : values) operands.push_back(values_[value]);
        return operands;
    }

    Operands copies_of(std::span<const Value> values) {
        Operands copies;
        for (const Value value : values) copies.push_back(out_.copy(values_[value]));
        return copies;
    }

    /// Goes through copies, since one of the sources may be another of the destinations.
    void assign(const Operands& registers, std::span<const Value> values) {
        Operands sources = operands_of(values);
        const auto changes = [&](size_t i) { return sources[i].text != registers[i].text; };
        for (size_t i = 0; i < registers.size() && registers.size() > 1; ++i) {
            if (changes(i)) sources[i] = out_.copy(sources[i]);
        }
        for (size_t i = 0; i < registers.size(); ++i) {
            if (changes(i)) out_.move(registers[i], sources[i]);
        }
    }

    void emit(const Region& region) {
        const auto outer_addresses = addresses_;
        for (const Instruction& instruction : region.body) emit(instruction);
        addresses_ = outer_addresses;
    }

    void emit(const Instruction& instruction) {
        switch (instruction.op) {
            case Op::If: return emit_if(instruction);
            case Op::For: return emit_for(instruction);
            case Op::While: return emit_while(instruction);
            case Op::Barrier: return out_.line("bar.sync 0");
            default: break;
        }
        if (is_access(instruction.op)) return emit_access(instruction);
        if (is_matrix(instruction.op)) return emit_matrix_step(instruction);
        WEFT_CHECK(instruction.results.size() == 1);
        const Value result = instruction.result();
        if (dots_.replaced[result]) return;
        if (const auto field = fields_.find(result); field != fields_.end()) {
            const std::string& word = values_[field->second.element].word;
            if (!word.empty()) return bind(result, emit_bit_field(out_, field->second, word));
        }
        if (const auto sum = dots_.by_result.find(result); sum != dots_.by_result.end()) {
            return bind(result, emit_dot_product(out_, kernel_.type_of(result), sum->second, values_));
        }
        if (instruction.op == Op::Add && kernel_.type_of(result) == Type::Index && is_plain(instruction) &&
            fits_displacement(instruction.operands[1])) {
            displaced_[result] = &instruction;
            if (!used_[result]) return;
        }
        if (instruction.op == Op::Add && kernel_.type_of(result) == Type::Index && !kernel_.small_indices &&
            !displaced_[result])
            wide_sums_[result] = &instruction;
        if (instruction.op == Op::Select && is_minus_zero(instruction.operands[2])) masked_[result] = &instruction;
        if (instruction.op == Op::Add && masked_.contains(instruction.operands[1])) {
            const Operands term = operands_of(masked_[instruction.operands[1]]->operands);
            return bind(result, emit_masked_add(out_, values_[instruction.operands[0]], term[0], term[1]));
        }
        bind(result, value_of(instruction, kernel_.type_of(result)));
    }

    bool is_minus_zero(Value value) const { return values_[value].constant == Scalar::of_float(Type::F32, -0.0); }

    static bool is_plain(const Instruction& instruction) { return (instruction.flags & ir::flag::kPlain) != 0; }

    bool fits_displacement(Value value) const {
        constexpr int64_t kLimit = INT32_MAX / 16;
        const std::optional<Scalar>& known = values_[value].constant;
        return known && known->as_int() > -kLimit && known->as_int() < kLimit;
    }

    Operand value_of(const Instruction& instruction, Type type) {
        if (instruction.op == Op::Const) return out_.constant({type, instruction.immediate});
        if (info_of(instruction.op).op_class == OpClass::Leaf) return frame_.leaf(instruction);
        const Operands operands = operands_of(instruction.operands);
        if (instruction.op == Op::Cast) return emit_cast(out_, out_.sized(type), is_plain(instruction), operands[0]);
        if (instruction.op == Op::Bitcast) return emit_bitcast(out_, out_.sized(type), operands[0]);
        if (is_scalar(instruction.op)) return emit_arithmetic(out_, instruction.op, is_plain(instruction), operands);
        WEFT_CHECK(info_of(instruction.op).op_class == OpClass::Subgroup);
        return emit_subgroup(out_, instruction.op, operands);
    }

    Address address_of(const Instruction& access) {
        Address address = address_of(access.buffer(), access.operands[0]);
        if (access.op != Op::Prefetch && values_[access.operands[1]].constant != Scalar::of_bool(true)) {
            address.predicate = fmt::format("@{} ", values_[access.operands[1]]);
        }
        return address;
    }

    Address address_of(ir::BufferId buffer, Value base) {
        const Storage& storage = frame_.storage(buffer);
        const int bytes = bytes_of(kernel_.buffers[buffer].type);
        Address address{.space = storage.space, .base = storage.start.text};
        const auto absorb = [&](Value constant) {
            address.displacement = values_[constant].constant.value_or(Scalar{}).as_int() * bytes;
        };
        if (fits_displacement(base)) {
            absorb(base);
            return address;
        }
        if (const Instruction* sum = displaced_[base]) {
            absorb(sum->operands[1]);
            base = sum->operands[0];
        }
        address.base = pointer_to(buffer, base).text;
        return address;
    }

    /// A 64-bit offset is added a term at a time, so that accesses which differ in the last share the rest.
    Operand pointer_to(ir::BufferId buffer, Value offset) {
        if (const auto known = addresses_.find({buffer, offset}); known != addresses_.end()) return known->second;
        const Operand& start = frame_.storage(buffer).start;
        const int bytes = bytes_of(kernel_.buffers[buffer].type);
        const Instruction* sum = start.type == Type::U64 ? wide_sums_[offset] : nullptr;
        return addresses_[{buffer, offset}] = sum != nullptr ? element_address(pointer_to(buffer, sum->operands[0]),
                                                                               values_[sum->operands[1]], bytes)
                                                             : element_address(start, values_[offset], bytes);
    }

    Operand element_address(const Operand& start, const Operand& offset, int bytes) {
        if (start.type == Type::U32) {
            return out_.value(Type::U32, "mad.lo.s32 {}, {}, {}", emit_cast(out_, Type::I32, true, offset), bytes,
                              start);
        }
        return out_.value(Type::U64, "mad.{} {}, {}, {}", offset.type == Type::I32 ? "wide.s32" : "lo.s64", offset,
                          bytes, start);
    }

    void emit_matrix_step(const Instruction& instruction) {
        const ir::MatrixForm form = ir::MatrixForm::of(instruction.immediate);
        std::vector<Address> addresses;
        Operands operands;
        for (const Value operand : instruction.operands) {
            if (kernel_.type_of(operand) != Type::Index) {
                if (const auto home = homes_.extract(operand)) {
                    out_.move(home.mapped(), values_[operand]);
                    operands.push_back(home.mapped());
                } else {
                    operands.push_back(values_[operand]);
                }
            } else {
                addresses.push_back(
                    address_of(addresses.empty() && operands.empty() ? form.left : form.right, operand));
            }
        }
        bind(instruction.results, emit_matrix(out_, instruction, addresses, operands));
    }

    void emit_access(const Instruction& access) {
        const ir::Buffer& buffer = kernel_.buffers[access.buffer()];
        const auto is_used = [&](Value value) { return used_[value]; };
        if (access.op == Op::Load && buffer.type != Type::Index &&
            std::none_of(access.results.begin(), access.results.end(), is_used))
            return;
        Address address = address_of(access);
        if (const auto copy = copies_.find(&access); copy != copies_.end())
            return emit_copy(out_, address, address_of(*copy->second),
                             copy->second->results.size() * bytes_of(buffer.type));
        if (access.op == Op::Prefetch) {
            if (address.space == "global") out_.line("prefetch.global.L2 [{}+{}]", address.base, address.displacement);
            return;
        }
        const Operands values = operands_of(std::span(access.operands).subspan(2));
        if (is_atomic(access.op))
            return bind(access.result(), emit_atomic(out_, access.op, address, values, used_[access.result()]));

        const size_t count = access.op == Op::Load ? access.results.size() : values.size();
        const bool merged = buffer.space == ir::Space::Global || buffer.space == ir::Space::Shared;
        const size_t piece = merged ? count : 1;
        for (size_t first = 0; first < count; first += piece, address.displacement += bytes_of(buffer.type)) {
            if (access.op == Op::Load) {
                bind(std::span(access.results).subspan(first, piece),
                     emit_load(out_, address, out_.sized(buffer.type), piece, !buffer.written));
            } else {
                emit_store(out_, address, std::span(values).subspan(first, piece),
                           (access.flags & ir::flag::kStreaming) != 0);
            }
        }
    }

    void emit_if(const Instruction& branch) {
        Operands results;
        for (const Value result : branch.results) results.push_back(out_.fresh(out_.sized(kernel_.type_of(result))));
        const auto emit_arm = [&](const Region& arm) {
            emit(arm);
            for (size_t i = 0; i < results.size(); ++i) out_.move(results[i], values_[arm.yields[i]]);
        };
        std::string label = out_.new_label();
        out_.line("@!{} bra {}", values_[branch.operands[0]], label);
        emit_arm(branch.regions[0]);
        if (!results.empty() || !branch.regions[1].body.empty()) {
            const std::string end = out_.new_label();
            out_.line("bra {}", end);
            out_.place(std::exchange(label, end));
            emit_arm(branch.regions[1]);
        }
        out_.place(label);
        bind(branch.results, results);
    }

    void emit_for(const Instruction& loop) {
        const Region& body = loop.regions[0];
        const Operand counter = out_.copy(values_[loop.operands[0]]);
        // NVIDIA's compiler loses the sign when it counts the turns from -r to r + 1, and takes one. This hides the
        // start.
        if (negated_.contains(loop.operands[0]) && facts_[loop.operands[1]].low != facts_[loop.operands[1]].high)
            out_.line("min.s32 {0}, {0}, {1}", counter, values_[loop.operands[1]]);
        const Operands carried = copies_of(std::span(loop.operands).subspan(3));
        const auto continues = [&] {
            return out_.value(Type::Bool, "setp.lt.s32 {}, {}", counter, values_[loop.operands[1]]);
        };
        const std::string top = out_.new_label();
        const std::string end = out_.new_label();
        if (facts_[loop.operands[0]].high >= facts_[loop.operands[1]].low) out_.line("@!{} bra {}", continues(), end);
        out_.place(top);
        bind(body.arguments[0], counter);
        bind(std::span(body.arguments).subspan(1), carried);
        for (const auto& [slot, first] : find_restarted_totals(body)) homes_[first] = carried[slot];
        emit(body);
        assign(carried, body.yields);
        out_.line("add.s32 {0}, {0}, {1}", counter, values_[loop.operands[2]]);
        out_.line("@{} bra {}", continues(), top);
        out_.place(end);
        bind(loop.results, carried);
    }

    void emit_while(const Instruction& loop) {
        const Operands carried = copies_of(loop.operands);
        for (const Region& region : loop.regions) bind(region.arguments, carried);
        const std::string top = out_.new_label();
        const std::string end = out_.new_label();
        out_.place(top);
        for (int turn = turns_per_round(loop); turn > 0; --turn) {
            emit(loop.regions[0]);
            out_.line("@!{} bra {}", values_[loop.regions[0].yields[0]], end);
            emit(loop.regions[1]);
            assign(carried, loop.regions[1].yields);
        }
        out_.line("bra {}", top);
        out_.place(end);
        bind(loop.results, carried);
    }

    const ir::Kernel& kernel_;
    const std::vector<ir::Facts> facts_;
    const std::unordered_set<Value> negated_ = find_negated(kernel_, facts_);
    const DotProducts dots_;
    const std::unordered_map<Value, BitField> fields_;
    const std::unordered_map<const Instruction*, const Instruction*> copies_;
    Assembler out_;
    Frame frame_;
    Operands values_;
    std::vector<const Instruction*> displaced_;  ///< For an offset that is a base and a constant, that addition.
    std::vector<const Instruction*> wide_sums_;  ///< For any other 64-bit offset that is a sum, that addition.
    std::unordered_map<Value, const Instruction*> masked_;  ///< Selects of a term, or of the -0 that adds nothing.
    std::unordered_map<Value, Operand> homes_;              ///< Where totals must be before a matrix unit takes them.
    std::vector<bool> used_;                                ///< Other than as an offset.
    std::map<std::pair<ir::BufferId, Value>, Operand> addresses_;  ///< The registers in scope.
};

}  // namespace

std::string print_function(const ir::Kernel& kernel, const Target& target, Module& module) {
    return FunctionPrinter(kernel, target, module).print();
}

}  // namespace weft::ptx
