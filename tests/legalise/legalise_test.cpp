// The passes that SPIR-V and WGSL share: a kernel must compute the same before and after them, on random values.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "compiler/ir/term.h"
#include "compiler/ir/text.h"
#include "compiler/ir/validate.h"
#include "compiler/passes/add_view_offsets.h"
#include "compiler/passes/classify_floats_by_bits.h"
#include "compiler/passes/convert_unsigned_in_halves.h"
#include "compiler/passes/emulate_subgroups.h"
#include "compiler/passes/expand_integer_ops.h"
#include "compiler/passes/float_atomics_to_loops.h"
#include "compiler/passes/merge_accesses.h"
#include "compiler/passes/own_words.h"
#include "compiler/passes/remove_dead_code.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/split_wide_integers.h"
#include "compiler/passes/strict_floats_in_f64.h"
#include "compiler/passes/widen_narrow_values.h"
#include "interpreter/interpreter.h"

namespace weft {
namespace {

using ir::Term;
using ir::Values;
using Bytes = std::vector<uint8_t>;
using Pass = std::function<void(ir::Kernel&)>;

constexpr int kThreads = 64;
constexpr Type kIntegers[] = {Type::I8, Type::U8, Type::I16, Type::U16, Type::I32, Type::U32, Type::I64, Type::U64};
constexpr Type kCoreTypes[] = {Type::Bool, Type::I8,  Type::U8,  Type::I16, Type::U16,  Type::I32,
                               Type::U32,  Type::I64, Type::U64, Type::F16, Type::BF16, Type::F32};
constexpr Op kUnary[] = {Op::Neg, Op::Not, Op::Abs, Op::Popcount};
constexpr Op kBinary[] = {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem, Op::CeilDiv, Op::Shl,
                          Op::Shr, Op::And, Op::Or,  Op::Xor, Op::Min, Op::Max};
constexpr Op kComparisons[] = {Op::Eq, Op::Ne, Op::Lt, Op::Le};

void to_core(ir::Kernel& kernel) {
    passes::own_words(kernel);
    passes::float_atomics_to_loops(kernel);
    passes::widen_narrow_values(kernel);
    passes::split_wide_integers(kernel);
    passes::convert_unsigned_in_halves(kernel);
    passes::simplify(kernel);
    passes::expand_integer_ops(kernel);
    passes::classify_floats_by_bits(kernel);
    passes::remove_dead_code(kernel);
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) {
        for (const ir::Value result : instruction.results) {
            const Type type = kernel.type_of(result);
            ASSERT_TRUE(type == Type::Bool || type == Type::Index || bytes_of(type) == 4) << name_of(type);
        }
    });
}

/// A kernel in which each thread reads one element of each input, and writes one of each output.
class Experiment {
  public:
    explicit Experiment(int count, uint64_t seed = 1) : count_(count), random_(seed), builder_(kernel_) {
        kernel_.name = "test";
        kernel_.group = {kThreads, 1, 1};
        kernel_.small_indices = true;
    }

    ir::Builder& builder() { return builder_; }
    Term term(ir::Value value) { return {&builder_, value}; }
    Term always() { return term(builder_.boolean(true)); }
    Term thread() {
        return (term(builder_.leaf(Op::GroupId)) * kThreads + term(builder_.leaf(Op::LocalId))).cast(Type::Index);
    }
    template <typename List>
    auto pick(const List& list) {
        return list[random_() % std::size(list)];
    }

    /// Favours the corners: runs of zeros and ones, small numbers, and ties between floats.
    Scalar random_value(Type type) {
        uint64_t bits = random_();
        const auto some = [&] { return random_() % bits_of(type); };
        if (random_() % 2 == 0) bits = (bits & UINT64_MAX >> (64 - bits_of(type))) >> some();
        if (random_() % 2 == 0) bits <<= some();
        if (random_() % 4 == 0) bits = ~bits;
        if (random_() % 4 == 0) bits += random_() % 3 - 1;
        if (type == Type::Bool) return Scalar::of_bool(random_() % 2 == 0);
        if (!is_float(type) || random_() % 3 == 0) return Scalar::of_bits(type, bits);
        if (random_() % 16 == 0) return random_() % 2 == 0 ? Scalar::lowest(type) : Scalar::highest(type);
        const auto significand = static_cast<double>(static_cast<int64_t>(random_() % 8192) - 4096);
        const Scalar round = Scalar::of_float(type, std::ldexp(significand, static_cast<int>(random_() % 96) - 40));
        return Scalar::of_bits(type, round.bits + random_() % 3 - 1);
    }

    ir::BufferId array(Type type, size_t size, bool written, uint32_t alignment = 16) {
        kernel_.buffers.push_back({.name = "a", .type = type, .written = written, .alignment = alignment});
        Bytes& bytes = arrays_.emplace_back(size * bytes_of(type));
        for (size_t i = 0; i < size; ++i) {
            const uint64_t bits = random_value(type).bits;
            std::memcpy(&bytes[i * bytes_of(type)], &bits, bytes_of(type));
        }
        return static_cast<ir::BufferId>(kernel_.buffers.size() - 1);
    }

    Term input(Type type) { return term(builder_.load(array(type, count_, false), thread(), always())); }
    void output(Term value) { builder_.store(array(value.type(), count_, true), thread(), always(), value); }

    std::vector<Bytes> run(const ir::Kernel& kernel, uint32_t subgroup_size) const {
        const Status valid = ir::validate(kernel);
        EXPECT_TRUE(valid) << valid.error().message;
        std::vector<Bytes> arrays = arrays_;
        interpreter::KernelCall call{.grid = {count_ / kThreads, 1, 1}, .parameters = parameters};
        for (size_t i = 0; i < arrays.size(); ++i) {
            call.arrays.push_back({arrays[i].data(), arrays[i].size() / bytes_of(kernel.buffers[i].type)});
        }
        const Status done = interpreter::run_kernel(kernel, call, {.debug = false, .subgroup_size = subgroup_size});
        EXPECT_TRUE(done) << done.error().message;
        return arrays;
    }

    /// Any NaN equals any other. Returns the kernel after the pass.
    ir::Kernel expect_same_after(const Pass& pass, uint32_t subgroup_before = 32, uint32_t subgroup_after = 32) {
        const std::vector<Bytes> wanted = run(kernel_, subgroup_before);
        ir::Kernel changed = kernel_;
        pass(changed);
        const std::vector<Bytes> got = run(changed, subgroup_after);
        for (size_t i = 0; i < got.size(); ++i) {
            for (size_t at = 0; at < got[i].size(); at += bytes_of(kernel_.buffers[i].type)) {
                if (bits_at(got, i, at) == bits_at(wanted, i, at)) continue;
                ADD_FAILURE() << "array " << i << ", byte " << at << ": " << bits_at(got, i, at) << " should be "
                              << bits_at(wanted, i, at) << "\n"
                              << ir::print(kernel_);
                return changed;
            }
        }
        return changed;
    }

    std::vector<Scalar> parameters;

  private:
    uint64_t bits_at(const std::vector<Bytes>& arrays, size_t array, size_t at) const {
        const Type type = kernel_.buffers[array].type;
        uint64_t bits = 0;
        std::memcpy(&bits, &arrays[array][at], bytes_of(type));
        return is_float(type) && std::isnan(Scalar{type, bits}.as_float()) ? UINT64_MAX : bits;
    }

    int count_;
    std::mt19937_64 random_;
    ir::Kernel kernel_;
    ir::Builder builder_;
    std::vector<Bytes> arrays_;
};

int count_of(const ir::Kernel& kernel, Op op) {
    int count = 0;
    ir::walk(kernel.body, [&](const ir::Instruction& instruction) { count += instruction.op == op ? 1 : 0; });
    return count;
}

TEST(Legalise, EveryIntegerOperation) {
    for (const Type type : kIntegers) {
        Experiment test(2048);
        const Term a = test.input(type);
        const Term b = test.input(type);
        for (const Op op : kUnary) test.output(a.op(op));
        for (const Op op : kBinary) test.output(a.op(op, b));
        for (const Op op : kComparisons) test.output(a.op(op, b));
        test.expect_same_after(to_core);
    }
}

TEST(Legalise, EveryCast) {
    for (const Type from : kCoreTypes) {
        Experiment test(4096);
        const Term value = test.input(from);
        for (const Type to : kCoreTypes) test.output(value.cast(to));
        if (from == Type::F32) test.output(value.op(Op::IsNan));
        if (from == Type::F32) test.output(value.op(Op::IsInf));
        test.expect_same_after(to_core);
        test.expect_same_after([](ir::Kernel& kernel) { passes::widen_narrow_values(kernel, {true, true}); });
    }
}

TEST(Legalise, F64RoundsToHalvesOnlyOnce) {
    Experiment test(8192);
    const Term value = test.input(Type::F64);
    for (const Type to : kCoreTypes) test.output(value.cast(to));
    test.output(value.op(Op::IsNan));
    test.output(value.op(Op::IsInf));
    test.expect_same_after([](ir::Kernel& kernel) {
        passes::widen_narrow_values(kernel);
        passes::classify_floats_by_bits(kernel);
    });
}

TEST(Legalise, EveryF16Decodes) {
    Experiment test(65536);
    test.output(test.thread().cast(Type::U16).bitcast(Type::F16).cast(Type::F32));
    test.expect_same_after(to_core);
}

Term random_expression(Experiment& test, Type type, const std::vector<Term>& leaves, int depth) {
    const auto inner = [&](Type of) { return random_expression(test, of, leaves, depth - 1); };
    constexpr int kKinds[] = {0, 1, 2, 3, 4, 5, 6, 6, 6, 6, 6};
    if (depth == 0) return test.pick(leaves).cast(type);
    const int kind = test.pick(kKinds);
    if (kind == 0) return inner(test.pick(kIntegers)).cast(type);
    if (kind == 1) return inner(integer_type(bits_of(type), !is_signed(type))).bitcast(type);
    const Term a = inner(type);
    if (kind == 2) return a.op(test.pick(kUnary));
    if (kind == 3) return a.op(test.pick(kBinary), test.term(test.builder().constant(test.random_value(type))));
    const Term b = inner(type);
    if (kind == 4) return a.op(test.pick(kComparisons), b).select(a, b + 1);
    if (kind != 5) return a.op(test.pick(kBinary), b);
    ir::Builder& builder = test.builder();
    return test.term(
        builder.for_loop(builder.i32(0), builder.i32(3), builder.i32(1), {a}, [&](ir::Value, const Values& carried) {
            const Term sum = test.term(carried[0]);
            return builder.if_else(sum.below(b), [&] { return Values{sum * b}; }, [&] { return Values{sum - b}; });
        })[0]);
}

TEST(Legalise, RandomProgramsWrapWhereverItShows) {
    for (uint64_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
        Experiment test(kThreads, seed);
        std::vector<Term> leaves;
        for (int i = 0; i < 3; ++i) leaves.push_back(test.input(test.pick(kIntegers)));
        const Term result = random_expression(test, test.pick(kIntegers), leaves, 4);
        test.output(result.cast(test.pick(kCoreTypes)));
        test.expect_same_after(to_core);
    }
}

TEST(Legalise, SumsThatAreStoredNarrowWrapOnce) {
    Experiment test(kThreads);
    Term sum = test.input(Type::I16);
    for (int i = 0; i < 8; ++i) sum = sum * 3 + test.input(Type::I16);
    test.output(sum);
    const ir::Kernel kernel = test.expect_same_after([](ir::Kernel& k) { passes::widen_narrow_values(k); });
    EXPECT_EQ(count_of(kernel, Op::Shl) + count_of(kernel, Op::And), 0);
}

TEST(Legalise, ParametersBecomeWords) {
    Experiment test(kThreads);
    for (const Type type : {Type::I8, Type::I64, Type::Bool, Type::F16}) {
        test.builder().kernel().parameters.push_back({"p", type});
        test.output(test.term(test.builder().leaf(Op::Parameter, test.parameters.size())).cast(Type::F32));
        test.parameters.push_back(type == Type::Bool ? Scalar::of_bool(false) : Scalar::of_int(type, -3));
    }
    test.expect_same_after([&](ir::Kernel& kernel) {
        to_core(kernel);
        test.parameters.clear();
        for (const uint32_t word : {0x123456FDU, 0xFFFFFFFDU, 0xFFFFFFFFU, 0x100U, 0x7777C200U}) {
            test.parameters.push_back({Type::U32, word});
        }
    });
}

/// Each thread moves `length` elements that start at `thread * stride + start`.
ir::Kernel move_runs(Type type, int length, int stride, int start) {
    Experiment test(kThreads, length * 100 + stride);
    const size_t size = (kThreads * stride + start + length + 3) / 4 * 4;
    const ir::BufferId from = test.array(type, size, false);
    const ir::BufferId to = test.array(type, size, true);
    const Term offset = test.thread() * stride + start;
    const Term guard = test.thread().differs(7);
    Values values = test.builder().emit({.op = Op::Load, .immediate = from, .operands = {offset, guard}},
                                        std::vector(length, type));
    values.insert(values.begin(), {offset, test.thread().differs(9)});
    test.builder().emit({.op = Op::Store, .immediate = to, .operands = values}, {});
    return test.expect_same_after(to_core);
}

TEST(OwnWords, RunsAtAnyPlaceKeepTheirNeighbours) {
    for (const Type type : {Type::I8, Type::Bool, Type::F16}) {
        for (const int length : {1, 2, 3, 4, 5, 8, 13}) {
            for (int gap = 0; gap < 4; ++gap) {
                for (int start = 0; start < 4 && !HasFailure(); ++start) move_runs(type, length, length + gap, start);
            }
        }
    }
}

TEST(OwnWords, OnlyRaggedEdgesUseAtomics) {
    const ir::Kernel whole = move_runs(Type::U8, 16, 16, 0);
    EXPECT_EQ(count_of(whole, Op::Load), 1);
    EXPECT_EQ(count_of(whole, Op::Store), 1);
    EXPECT_EQ(count_of(whole, Op::AtomicAnd), 0);
    const ir::Kernel ragged = move_runs(Type::U8, 16, 17, 0);
    EXPECT_EQ(count_of(ragged, Op::AtomicAnd), 2);
    EXPECT_EQ(count_of(ragged, Op::AtomicCompareExchange), 0);
}

TEST(OwnWords, UnalignedNeighboursAreMergedFirst) {
    Experiment test(kThreads);
    const ir::BufferId from = test.array(Type::U8, 16 * kThreads, false);
    const ir::BufferId to = test.array(Type::U8, 16 * kThreads, true);
    const Term start = test.thread() * 15;
    for (int i = 0; i < 12; ++i) {
        const auto neighbour = [&](int at) { return test.term(test.builder().load(from, start + at, test.always())); };
        test.builder().store(to, start + i, test.always(), neighbour(i) + neighbour(i + 2));
    }
    const ir::Kernel kernel = test.expect_same_after([](ir::Kernel& changed) {
        passes::merge_accesses(changed, passes::Merge::PiecesAndNarrowRuns);
        to_core(changed);
    });
    EXPECT_EQ(count_of(kernel, Op::Load), 2);
    EXPECT_EQ(count_of(kernel, Op::AtomicAnd), 2);
}

TEST(OwnWords, SharedPrivateAndConstantArrays) {
    for (const Type type : {Type::I8, Type::BF16, Type::I64}) {
        for (const uint32_t shared_size : {64U, 8000U}) {
            Experiment test(kThreads);
            ir::Builder& builder = test.builder();
            const Term value = test.input(type);
            const ir::BufferId out = test.array(type, kThreads, true);
            std::vector<ir::Buffer>& buffers = builder.kernel().buffers;
            buffers.push_back({"shared", type, ir::Space::Shared, true, 16, shared_size});
            buffers.push_back({"private", type, ir::Space::Private, true, 16, 2});
            buffers.push_back(
                {"table", type, ir::Space::Constant, false, 16, 2, {}, {Scalar::of_int(type, -5).bits, 3}});
            const Term at = test.thread();
            builder.store(out + 1, at, test.always(), value);
            builder.barrier();
            builder.store(out + 2, at & 1, test.always(), builder.load(out + 1, at ^ 5, test.always()));
            builder.store(out + 2, ~at & 1, test.always(), builder.load(out + 3, (at >> 2) & 1, test.always()));
            builder.store(out, at, test.always(), builder.load(out + 2, (at >> 1) & 1, test.always()));
            const ir::Kernel kernel = test.expect_same_after(to_core);
            const bool packed = shared_size > 4096;
            EXPECT_EQ(count_of(kernel, Op::AtomicAnd), type == Type::I64 ? 0 : packed ? 2 : 1);
        }
    }
}

TEST(ViewOffsets, MoveEveryAccess) {
    Experiment test(kThreads);
    const ir::BufferId bytes = test.array(Type::U8, kThreads + 8, true, 1);
    const Term value = test.term(test.builder().load(bytes, test.thread(), test.always()));
    test.builder().store(bytes, test.thread(), test.always(), value + 1);
    ir::Kernel kernel = test.builder().kernel();
    std::vector<Bytes> wanted = test.run(kernel, 1);
    for (int i = 0; i < 3; ++i) --wanted[0][i];
    for (int i = 0; i < 3; ++i) ++wanted[0][kThreads + i];

    passes::add_view_offsets(kernel);
    to_core(kernel);
    test.parameters = {Scalar::of_int(Type::Index, 3)};
    EXPECT_EQ(test.run(kernel, 1), wanted);
}

TEST(FloatAtomics, BecomeLoops) {
    Experiment test(kThreads);
    const Term value = test.input(Type::F32);
    for (const Op op : {Op::AtomicAdd, Op::AtomicMin, Op::AtomicMax, Op::AtomicExchange}) {
        const Values operands = {test.thread(), test.thread().differs(3), value};
        const ir::BufferId sums = test.array(Type::F32, kThreads, true);
        test.output(
            test.term(test.builder().emit({.op = op, .immediate = sums, .operands = operands}, {Type::F32})[0]));
    }
    EXPECT_EQ(count_of(test.expect_same_after(to_core), Op::AtomicCompareExchange), 3);
    const auto keep_add = [](ir::Kernel& kernel) { passes::float_atomics_to_loops(kernel, true); };
    EXPECT_EQ(count_of(test.expect_same_after(keep_add), Op::AtomicCompareExchange), 2);
}

TEST(FloatAtomics, LoseNothingWhenThreadsCollide) {
    Experiment test(4 * kThreads);
    const ir::BufferId sum = test.array(Type::F32, 1, true);
    const Term first = test.thread().like(0);
    test.builder().store(sum, first, test.thread().equals(0), test.builder().real(Type::F32, 0));
    test.builder().barrier();
    test.builder().emit(
        {.op = Op::AtomicAdd, .immediate = sum, .operands = {first, test.always(), test.thread().cast(Type::F32)}},
        {Type::F32});
    test.expect_same_after(to_core);
}

TEST(Subgroups, WorkOnPairsAndAlone) {
    for (const Type type : {Type::I32, Type::I64, Type::U64}) {
        Experiment test(4 * kThreads);
        ir::Builder& builder = test.builder();
        const Term value = test.input(type);
        for (const Op op : {Op::SubgroupSum, Op::SubgroupPrefixSum, Op::SubgroupMin, Op::SubgroupMax})
            test.output(value.op(op));
        const Term lane = test.term(builder.leaf(Op::SubgroupLane));
        test.output(lane + test.term(builder.leaf(Op::SubgroupSize)));
        test.output(test.term(builder.emit({.op = Op::SubgroupShuffle, .operands = {value, lane + 1}}, {type})[0]));
        test.output(test.term(builder.emit({.op = Op::SubgroupBallot, .operands = {value.above(9)}}, {Type::U64})[0]));
        test.expect_same_after(to_core, 64, 64);
        test.expect_same_after([](ir::Kernel& kernel) { passes::emulate_subgroups(kernel); }, 1, 32);
    }
}

TEST(StrictFloats, F64GivesTheIeeeResults) {
    Experiment test(8192);
    const Term a = test.input(Type::F32);
    const Term b = test.input(Type::F32);
    for (const Op op : {Op::Neg, Op::Abs, Op::Sqrt, Op::Floor, Op::Ceil}) test.output(a.op(op));
    for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Eq, Op::Lt}) test.output(a.op(op, b));
    // Adding zero hides which of two zeros was taken.
    for (const Op op : {Op::Min, Op::Max}) test.output(a.op(op, b) + a.real(0));
    test.expect_same_after([](ir::Kernel& kernel) { passes::strict_floats_in_f64(kernel); });
}

}  // namespace
}  // namespace weft
