#include "compiler/targets/ptx/dot_products.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace weft::ptx {
namespace {

using ir::Instruction;
using ir::Value;

bool fits_register(Type type) { return is_integer(type) && bits_of(type) <= 32; }

/// One instruction takes its weights as all signed or all unsigned bytes.
bool fit_bytes(const std::array<int64_t, 4>& weights) {
    const auto [low, high] = std::minmax_element(weights.begin(), weights.end());
    return *low >= INT8_MIN && *high <= (*low < 0 ? INT8_MAX : UINT8_MAX);
}

/// In halves of an instruction, as one addition takes three operands.
int cost_of_term(int64_t weight) { return weight == 0 ? 0 : std::abs(weight) == 1 ? 1 : 2; }

class Finder {
  public:
    explicit Finder(const ir::Kernel& kernel) : kernel_(kernel), origins_(kernel.types.size()) {
        found_.replaced.resize(kernel.types.size());
    }

    DotProducts run() {
        index(kernel_.body);
        if (any_packed_) search(kernel_.body);
        return std::move(found_);
    }

  private:
    struct Origin {
        const Instruction* instruction = nullptr;
        const ir::Region* region = nullptr;
        uint32_t uses = 0;
        bool packed = false;
        bool seen = false;  ///< As part of a larger sum.
    };
    using Weights = std::map<Value, int64_t>;

    void index(const ir::Region& region) {
        for (const Instruction& instruction : region.body) {
            for (const Value operand : instruction.operands) ++origins_[operand].uses;
            for (const Value result : instruction.results)
                origins_[result] = {&instruction, &region, 0, is_packed(instruction)};
            any_packed_ = any_packed_ || is_packed(instruction);
            for (const ir::Region& inner : instruction.regions) index(inner);
        }
        for (const Value value : region.yields) ++origins_[value].uses;
    }

    bool is_packed(const Instruction& load) const {
        if (load.op != Op::Load || load.results.size() < 2) return false;
        const ir::Buffer& buffer = kernel_.buffers[load.buffer()];
        return is_integer(buffer.type) && bits_of(buffer.type) < 32 &&
               (buffer.space == ir::Space::Global || buffer.space == ir::Space::Shared);
    }

    /// Backwards, to meet each sum before its parts.
    void search(const ir::Region& region) {
        for (const Instruction& instruction : std::views::reverse(region.body)) {
            for (const ir::Region& inner : instruction.regions) search(inner);
            if (instruction.op != Op::Add && instruction.op != Op::Sub) continue;
            const Value result = instruction.result();
            if (fits_register(kernel_.type_of(result)) && !origins_[result].seen && !found_.replaced[result])
                consider(instruction);
        }
    }

    std::optional<int64_t> constant_of(Value value) const {
        const Instruction* made = origins_[value].instruction;
        return made != nullptr && made->op == Op::Const ? std::optional(static_cast<int64_t>(made->immediate))
                                                        : std::nullopt;
    }

    /// Adds `weight` times a value to the sum for `root`, opening what only that sum needs. A product or a cast may
    /// be shared: it costs nothing to repeat.
    void gather(Value root, Value value, int64_t weight, Weights& weights) {
        const Type type = kernel_.type_of(root);
        const auto wrap = [&](uint64_t bits) {
            return Scalar::of_bits(integer_type(bits_of(type), true), bits).as_int();
        };
        const auto times = [&](int64_t factor) {
            return wrap(static_cast<uint64_t>(weight) * static_cast<uint64_t>(factor));
        };
        const auto as_wide = [&](Value part) {
            return fits_register(kernel_.type_of(part)) && bits_of(kernel_.type_of(part)) >= bits_of(type);
        };
        Origin& origin = origins_[value];
        const Instruction* made = origin.instruction;
        const Op op = made != nullptr && as_wide(value) ? made->op : Op::Const;
        if (op == Op::Cast && (as_wide(made->operands[0]) || origins_[made->operands[0]].packed)) {
            const Value inner = made->operands[0];
            if (origin.uses == 1 || origins_[inner].packed) return gather(root, inner, weight, weights);
        }
        for (size_t side = 0; op == Op::Mul && side < 2; ++side) {
            const Value other = made->operands[1 - side];
            const auto factor = constant_of(made->operands[side]);
            if (factor && (origin.uses == 1 || is_element(other))) return gather(root, other, times(*factor), weights);
        }
        if ((op == Op::Add || op == Op::Sub) &&
            (value == root || (origin.uses == 1 && origin.region == origins_[root].region))) {
            origin.seen = true;
            gather(root, made->operands[0], weight, weights);
            return gather(root, made->operands[1], times(op == Op::Add ? 1 : -1), weights);
        }
        weights[value] = wrap(weights[value] + weight);
    }

    bool is_element(Value value) const {
        const Instruction* made = origins_[value].instruction;
        return origins_[made != nullptr && made->op == Op::Cast ? made->operands[0] : value].packed;
    }

    void consider(const Instruction& root) {
        Weights weights;
        gather(root.result(), root.result(), 1, weights);
        DotProduct sum;
        int saving = 0;
        for (const auto& [value, weight] : weights) {
            if (!origins_[value].packed || !fit_bytes({weight})) {
                sum.others.push_back({value, weight});
                continue;
            }
            // A load's results are numbered in order.
            const uint32_t slot =
                (value - origins_[value].instruction->result()) % (4 / bytes_of(kernel_.type_of(value)));
            if (sum.words.empty() || sum.words.back().element != value - slot ||
                !takes(sum.words.back(), slot, weight)) {
                sum.words.push_back({value - slot});
                saving -= 2;
            }
            sum.words.back().weights[slot] = weight;
            saving += cost_of_term(weight);
        }
        if (saving <= 0) return;
        for (const DotProduct::Term& term : sum.others) ++origins_[term.value].uses;
        for (const Value operand : root.operands) release(operand);
        found_.by_result[root.result()] = std::move(sum);
    }

    static bool takes(DotProduct::Word word, uint32_t slot, int64_t weight) {
        word.weights[slot] = weight;
        return fit_bytes(word.weights);
    }

    void release(Value value) {
        Origin& origin = origins_[value];
        if (--origin.uses > 0 || origin.instruction == nullptr || !is_scalar(origin.instruction->op)) return;
        found_.replaced[value] = true;
        for (const Value operand : origin.instruction->operands) release(operand);
    }

    const ir::Kernel& kernel_;
    std::vector<Origin> origins_;
    bool any_packed_ = false;
    DotProducts found_;
};

/// What one instruction multiplies.
struct Factors {
    std::string word;
    Type type = Type::U8;
    std::array<int64_t, 4> weights = {};

    int slots() const { return 4 / bytes_of(type); }
    int count() const { return 4 - static_cast<int>(std::ranges::count(weights, 0)); }
};

/// Puts the elements of two half-used words in one, if it can. Another unit does that while the multiplier works.
bool join(Assembler& out, Factors& first, const Factors& second) {
    if (first.type != second.type || first.count() + second.count() > first.slots()) return false;
    std::array<int64_t, 4> weights = {};
    const int bytes = bytes_of(first.type);
    int selector = 0;
    for (int slot = 0, taken = 0; slot < 2 * first.slots(); ++slot) {
        const int64_t weight = slot < first.slots() ? first.weights[slot] : second.weights[slot - first.slots()];
        if (weight == 0) continue;
        for (int byte = 0; byte < bytes; ++byte) selector |= (slot * bytes + byte) << 4 * (taken * bytes + byte);
        weights[taken++] = weight;
    }
    if (!fit_bytes(weights)) return false;
    first = {out.value(Type::U32, "prmt.b32 {}, {}, {:#x}", first.word, second.word, selector).text, first.type,
             weights};
    return true;
}

}  // namespace

DotProducts find_dot_products(const ir::Kernel& kernel) { return Finder(kernel).run(); }

Operand emit_dot_product(Assembler& out, Type type, const DotProduct& sum, const std::vector<Operand>& values) {
    std::vector<Factors> products;
    size_t spare = SIZE_MAX;  // The last one that has room left.
    for (const DotProduct::Word& word : sum.words) {
        const Factors next{values[word.element].word, values[word.element].type, word.weights};
        if (spare != SIZE_MAX && join(out, products[spare], next)) {
            spare = SIZE_MAX;
            continue;
        }
        if (2 * next.count() <= next.slots()) spare = products.size();
        products.push_back(next);
    }
    Operand total = out.constant({type, 0});
    for (const Factors& factors : products) {
        uint32_t bytes = 0;
        bool any_negative = false;
        for (size_t slot = 0; slot < factors.weights.size(); ++slot) {
            bytes |= uint32_t{static_cast<uint8_t>(factors.weights[slot])} << (8 * slot);
            any_negative = any_negative || factors.weights[slot] < 0;
        }
        total = out.value(type, "{}.{}.{} {}, {:#x}, {}", bytes_of(factors.type) == 1 ? "dp4a" : "dp2a.lo",
                          arithmetic_suffix(factors.type), any_negative ? "s32" : "u32", factors.word, bytes, total);
    }
    for (const auto [value, weight] : sum.others)
        total = out.value(type, "mad.lo.s32 {}, {}, {}", values[value], weight, total);
    return out.wrapped(total);
}

}  // namespace weft::ptx
