#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "compiler/ir/ranges.h"
#include "compiler/ir/rewriter.h"
#include "compiler/ir/text.h"
#include "compiler/ir/validate.h"
#include "compiler/passes/expand_integer_ops.h"
#include "compiler/passes/hoist_invariants.h"
#include "compiler/passes/merge_accesses.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/unroll_loops.h"
#include "interpreter/interpreter.h"
#include "random_kernel.h"

namespace weft::testing {
namespace {

using ir::Value;
using ir::Values;
using Arrays = std::vector<std::vector<uint64_t>>;

/// WEFT_TEST_ROUNDS asks for a longer search.
unsigned rounds() {
    const char* asked = std::getenv("WEFT_TEST_ROUNDS");
    return asked != nullptr ? std::stoul(asked) : 100;
}

void run_pass(const std::string& name, ir::Kernel& kernel) {
    const std::map<std::string, void (*)(ir::Kernel&)> passes = {
        {"simplify", passes::simplify},
        {"hoist", passes::hoist_invariants},
        {"unroll", [](ir::Kernel& k) { passes::unroll_loops(k, 64); }},
        {"expand", [](ir::Kernel& k) { passes::expand_integer_ops(k); }},
        {"pieces", [](ir::Kernel& k) { passes::merge_accesses(k, passes::Merge::AlignedPieces); }},
        {"interleave", [](ir::Kernel& k) { passes::merge_accesses(k, passes::Merge::InterleavedLanes); }},
    };
    passes.at(name)(kernel);
    const Status valid = ir::validate(kernel);
    ASSERT_TRUE(valid) << name << ": " << valid.error().message << '\n' << ir::print(kernel);
}

/// The first array starts with random words, the others with zeros.
Arrays run(const ir::Kernel& kernel, unsigned seed, size_t words) {
    std::mt19937_64 random(seed);
    Arrays arrays(kernel.buffers.size(), std::vector<uint64_t>(words));
    for (size_t i = 0; i < size_t{4} * kThreads; ++i) arrays[0][i] = awkward_bits(random);
    interpreter::KernelCall call{.grid = {kGroups, 1, 1}};
    for (auto& array : arrays) call.arrays.push_back(interpreter::Array::of(array));
    call.parameters = {Scalar::of_bits(Type::I32, awkward_bits(random)), {Type::I32, 4 * (random() % 5)}};
    const Status ran = interpreter::run_kernel(kernel, call, {.debug = false});
    EXPECT_TRUE(ran) << ran.error().message;
    return arrays;
}

std::optional<Value> keeps_promise(ir::Builder& b, Op op, Type type, const Values& operands, Value result) {
    const Value x = operands.front();
    const Value y = operands.back();
    const auto at_least = [&](Value value, int64_t bound) {
        return b.op(Op::Le, {b.integer(b.type_of(value), bound), value});
    };
    if (op == Op::Div || op == Op::Rem) return b.op(Op::And, {at_least(x, 0), at_least(y, 1)});
    if (op == Op::Shl || op == Op::Shr)
        return b.op(Op::And, {at_least(y, 0), b.op(Op::Not, {at_least(y, bits_of(type))})});
    if (op == Op::Cast) {
        const Value whole = is_float(b.type_of(x)) ? b.op(Op::Trunc, {x}) : x;
        return b.op(Op::Eq, {b.cast(Type::F64, whole), b.cast(Type::F64, result)});
    }
    if (bits_of(type) == 64) return std::nullopt;
    return b.op(Op::Eq, {b.op(op, {b.cast(Type::I64, x), b.cast(Type::I64, y)}), b.cast(Type::I64, result)});
}

/// The interpreter ignores `kPlain`. This spoils each result whose promise is broken, as a machine may.
void punish_broken_promises(ir::Kernel& kernel) {
    ir::rewrite(kernel,
                [](ir::Rewriter& rewriter, const ir::Instruction& instruction,
                   const Values& operands) -> std::optional<Values> {
                    if ((instruction.flags & ir::flag::kPlain) == 0) return std::nullopt;
                    ir::Builder& b = rewriter.builder;
                    const Value result = rewriter.copy(instruction, operands)[0];
                    const auto kept = keeps_promise(b, instruction.op, b.type_of(result), operands, result);
                    return Values{kept ? b.select(*kept, result, b.integer(b.type_of(result), 0x5A)) : result};
                });
}

void expect_same_results(const std::vector<std::string>& passes) {
    for (unsigned seed = 0; seed < rounds(); ++seed) {
        const RandomArithmetic random(seed);
        ir::Kernel kernel = random.kernel;
        for (const std::string& pass : passes) run_pass(pass, kernel);
        ir::Kernel punished = kernel;
        punish_broken_promises(punished);
        const size_t words = random.recorded.size() * kThreads;
        const Arrays expected = run(random.kernel, seed, words);
        const Arrays got = run(punished, seed, words);
        const auto wrong = std::mismatch(got[1].begin(), got[1].end(), expected[1].begin()).first - got[1].begin();
        ASSERT_TRUE(got == expected) << "seed " << seed << ", element " << wrong << '\n'
                                     << ir::print(random.kernel) << ir::print(kernel);
    }
}

TEST(Passes, SimplifyKeepsResults) { expect_same_results({"simplify"}); }
TEST(Passes, ExpandKeepsResults) { expect_same_results({"expand"}); }
TEST(Passes, AllTogetherKeepResults) { expect_same_results({"simplify", "unroll", "simplify", "hoist", "expand"}); }

TEST(Passes, ExpandLeavesOnlyPlainOperations) {
    for (unsigned seed = 0; seed < rounds(); ++seed) {
        ir::Kernel kernel = RandomArithmetic(seed).kernel;
        run_pass("expand", kernel);
        ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
            const Op op = instruction.op;
            ASSERT_NE(op, Op::CeilDiv);
            const bool truncates = op == Op::Cast && is_float(kernel.type_of(instruction.operands[0])) &&
                                   is_integer(kernel.type_of(instruction.result()));
            const bool has_corners = truncates || op == Op::Div || op == Op::Rem || op == Op::Shl || op == Op::Shr;
            ASSERT_TRUE(!has_corners || instruction.flags == ir::flag::kPlain) << "seed " << seed;
        });
    }
}

TEST(Passes, MergingKeepsResults) {
    for (unsigned seed = 0; seed < 4 * rounds(); ++seed) {
        const bool lanes = seed % 2 == 0;
        const ir::Kernel original = random_accesses(seed, lanes);
        ir::Kernel kernel = original;
        run_pass(lanes ? "interleave" : "pieces", kernel);
        ASSERT_TRUE(run(kernel, seed, 256) == run(original, seed, 256)) << ir::print(original) << ir::print(kernel);
        if (lanes) continue;
        const std::vector<ir::Facts> facts = ir::analyse(kernel);
        ir::walk(kernel.body, [&](const ir::Instruction& access) {
            if (!is_access(access.op)) return;
            const size_t count = access.results.size() + access.operands.size() - 2;
            EXPECT_EQ((facts[access.operands[0]].modulus | facts[access.operands[0]].remainder) % count, 0U);
            EXPECT_EQ(kernel.buffers[access.buffer()].alignment % (2 * count), 0U);
        });
    }
}

TEST(Analysis, FactsHoldOfEveryValue) {
    for (unsigned seed = 0; seed < rounds(); ++seed) {
        const RandomArithmetic random(seed);
        const std::vector<ir::Facts> all = ir::analyse(random.kernel);
        const Arrays arrays = run(random.kernel, seed, random.recorded.size() * kThreads);
        for (size_t at = 0; at < arrays[1].size(); ++at) {
            if (arrays[2][at] == 0) continue;
            const Type type = random.kernel.type_of(random.recorded[at / kThreads]);
            const ir::Facts& facts = all[random.recorded[at / kThreads]];
            const Scalar value = Scalar::of_bits(type, arrays[1][at]);
            const uint64_t lane = at % kGroup;
            const bool follows_first = facts.spread != ir::Spread::Varying && random.outermost[at / kThreads];
            ASSERT_TRUE(ir::interval_of(facts, type).contains({ir::wide_of(value), ir::wide_of(value)}) &&
                        value.bits % facts.modulus == facts.remainder &&
                        (!follows_first || value == Scalar::of_bits(type, arrays[1][at - lane] + lane * facts.stride)))
                << "seed " << seed << ", element " << at << '\n'
                << ir::print(random.kernel);
        }
    }
}

/// A case is a kernel, a line "// after: PASS...", and the kernel that those passes make of it.
TEST(Passes, CasesGiveTheirExpectedText) {
    const std::string marker = "// after:";
    int count = 0;
    for (const auto& file : std::filesystem::directory_iterator("cases")) {
        SCOPED_TRACE(file.path().string());
        std::stringstream stream;
        stream << std::ifstream(file.path()).rdbuf();
        const std::string text = stream.str();
        const size_t start = text.find(marker);
        const size_t end = text.find('\n', start);
        Result<ir::Kernel> kernel = ir::parse(text.substr(0, start));
        ASSERT_TRUE(kernel) << kernel.error().message;
        std::stringstream names(text.substr(start + marker.size(), end - start - marker.size()));
        for (std::string name; names >> name;) run_pass(name, *kernel);
        EXPECT_TRUE(ir::print(*kernel) == text.substr(end + 1)) << "got:\n" << ir::print(*kernel);
        ++count;
    }
    EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace weft::testing
