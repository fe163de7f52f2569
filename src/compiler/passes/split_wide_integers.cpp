#include "compiler/passes/split_wide_integers.h"

#include <algorithm>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/word_pair.h"
#include "support/check.h"

namespace weft::passes {
namespace {

using ir::Instruction;
using ir::Term;
using ir::Value;
using ir::Values;

bool is_wide(Type type) { return type == Type::I64 || type == Type::U64; }

/// The rewriter maps a wide value to its low word, and `high_` to the other.
class Splitter {
  public:
    Splitter(size_t value_count, std::vector<uint32_t> parameter_places)
        : high_(value_count), parameter_places_(std::move(parameter_places)) {}

    std::optional<Values> rewrite(ir::Rewriter& rewriter, const Instruction& instruction) {
        rewriter_ = &rewriter;
        if (instruction.op == Op::Print) return Values{};
        const bool wide_buffer =
            is_access(instruction.op) && (has_wide(instruction.results) || has_wide(instruction.operands));
        if (wide_buffer) return define(instruction.results, access(instruction));
        if (instruction.op == Op::Parameter) return define(instruction.results, parameter(instruction));
        if (!has_wide(instruction.results) && !has_wide(instruction.operands)) return std::nullopt;
        return define(instruction.results, instruction.regions.empty() ? compute(instruction) : control(instruction));
    }

  private:
    ir::Builder& builder() const { return rewriter_->builder; }
    Type type_of(Value source) const { return rewriter_->source.type_of(source); }
    Term term(Value source) const { return {&builder(), rewriter_->mapped(source)}; }
    WordPair pair(Value source) const { return {term(source), {&builder(), high_[source]}}; }
    static Values words_of(WordPair pair) { return {pair.low, pair.high}; }

    bool has_wide(const Values& sources) const {
        return std::any_of(sources.begin(), sources.end(), [&](Value source) { return is_wide(type_of(source)); });
    }

    Values words_of(const Values& sources) const {
        Values words;
        for (const Value source : sources) {
            words.push_back(term(source));
            if (is_wide(type_of(source))) words.push_back(high_[source]);
        }
        return words;
    }

    /// The inverse of `words_of`.
    Values define(const Values& sources, const Values& words) {
        auto next = words.begin();
        for (const Value source : sources) {
            rewriter_->mapped(source) = *next++;
            if (is_wide(type_of(source))) high_[source] = *next++;
        }
        return rewriter_->mapped(sources);
    }

    Values parameter(const Instruction& instruction) const {
        const uint32_t place = parameter_places_[instruction.immediate];
        Values words = {builder().leaf(Op::Parameter, place)};
        if (has_wide(instruction.results)) words.push_back(builder().leaf(Op::Parameter, place + 1));
        return words;
    }

    Values access(const Instruction& instruction) const {
        WEFT_CHECK(!is_atomic(instruction.op));
        Values operands = words_of(instruction.operands);
        operands[0] = term(instruction.operands[0]) * 2;
        return builder().emit({instruction.op, instruction.flags, instruction.immediate, operands},
                              std::vector(2 * instruction.results.size(), Type::U32));
    }

    Values control(const Instruction& instruction) {
        const auto region = [&](size_t index, const Values& arguments) {
            define(instruction.regions[index].arguments, arguments);
            rewriter_->inline_region(instruction.regions[index], {});
            return words_of(instruction.regions[index].yields);
        };
        const Values operands = words_of(instruction.operands);
        if (instruction.op == Op::If) {
            return builder().if_else(operands[0], [&] { return region(0, {}); }, [&] { return region(1, {}); });
        }
        if (instruction.op == Op::While) {
            return builder().while_loop(
                operands, [&](const Values& carried) { return region(0, carried)[0]; },
                [&](const Values& carried) { return region(1, carried); });
        }
        WEFT_CHECK(instruction.op == Op::For);
        return builder().for_loop(operands[0], operands[1], operands[2], Values(operands.begin() + 3, operands.end()),
                                  [&](Value i, Values arguments) {
                                      arguments.insert(arguments.begin(), i);
                                      return region(0, arguments);
                                  });
    }

    Values compute(const Instruction& instruction) const {
        const Values& operands = instruction.operands;
        const Type type = type_of(instruction.result());
        if (instruction.op == Op::Const) {
            return {builder().constant(Scalar::of_bits(Type::U32, instruction.immediate)),
                    builder().constant(Scalar::of_bits(Type::U32, instruction.immediate >> 32U))};
        }
        const Type from = type_of(operands[0]);
        WEFT_CHECK(type != Type::F64 && from != Type::F64);
        const WordPair a = pair(operands[0]);
        const WordPair b = pair(operands.back());
        switch (instruction.op) {
            case Op::Cast:
            case Op::Bitcast:
                if (!is_wide(from)) return words_of(cast_to_pair(a.low, is_signed(type)));
                return is_wide(type) ? words_of(a) : Values{cast_from_pair(a, is_signed(from), type)};
            case Op::Select: return words_of(pair_select(a.low, pair(operands[1]), b));
            case Op::InBounds: return {pair_comparison(Op::Lt, false, a, b)};
            case Op::SubgroupBallot: return words_of(pair_ballot(a.low));
            case Op::SubgroupShuffle: {
                const auto shuffle = [&](Value word) {
                    return builder().emit({.op = Op::SubgroupShuffle, .operands = {word, b.low}}, {Type::U32})[0];
                };
                return {shuffle(a.low), shuffle(a.high)};
            }
            default: break;
        }
        if (is_comparison(instruction.op)) return {pair_comparison(instruction.op, is_signed(from), a, b)};
        return words_of(pair_operation(instruction.op, is_signed(from), a, b));
    }

    Values high_;
    std::vector<uint32_t> parameter_places_;
    ir::Rewriter* rewriter_ = nullptr;
};

/// Returns where each old parameter now starts.
std::vector<uint32_t> split_parameters(ir::Kernel& kernel) {
    std::vector<uint32_t> places;
    std::vector<ir::Parameter> parameters;
    for (const ir::Parameter& parameter : kernel.parameters) {
        places.push_back(static_cast<uint32_t>(parameters.size()));
        if (is_wide(parameter.type)) {
            parameters.push_back({parameter.name + " low", Type::U32});
            parameters.push_back({parameter.name + " high", Type::U32});
        } else {
            parameters.push_back(parameter);
        }
    }
    kernel.parameters = std::move(parameters);
    return places;
}

void split_buffer(ir::Buffer& buffer) {
    std::vector<uint64_t> words;
    for (const uint64_t bits : buffer.data) words.insert(words.end(), {bits & UINT32_MAX, bits >> 32U});
    buffer.data = std::move(words);
    buffer.type = Type::U32;
    buffer.size *= 2;
}

}  // namespace

void split_wide_integers(ir::Kernel& kernel) {
    const bool used = std::any_of(kernel.types.begin(), kernel.types.end(), is_wide);
    const std::vector<uint32_t> places = split_parameters(kernel);
    for (ir::Buffer& buffer : kernel.buffers) {
        if (buffer.size_parameter) buffer.size_parameter = places[*buffer.size_parameter];
        if (is_wide(buffer.type)) split_buffer(buffer);
    }
    if (!used && places.size() == kernel.parameters.size()) return;
    Splitter splitter(kernel.types.size(), places);
    ir::rewrite(kernel, [&](ir::Rewriter& rewriter, const Instruction& instruction, const Values&) {
        return splitter.rewrite(rewriter, instruction);
    });
}

}  // namespace weft::passes
