// Random kernels against the interpreter. WEFT_RANDOM_KERNELS asks for more of them.
#include <cstdlib>

#include "../passes/random_kernel.h"
#include "harness.h"

namespace weft::cpu {
namespace {

unsigned kernel_count() {
    const char* asked = std::getenv("WEFT_RANDOM_KERNELS");
    return asked != nullptr ? std::stoul(asked) : 8;
}

Array awkward_array(Type type, size_t size, std::mt19937_64& random) {
    std::vector<Scalar> elements(size);
    for (Scalar& element : elements) element = Scalar::of_bits(type, testing::awkward_bits(random));
    return Array::of(type, elements);
}

TEST_P(OnEachLevel, RandomThreadsMatchTheInterpreter) {
    for (unsigned seed = 0; seed < kernel_count(); ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937_64 random(seed);
        const testing::RandomArithmetic arithmetic(seed);
        const Array results = Array::random(Type::U64, arithmetic.recorded.size() * testing::kThreads, seed);
        const Call call = {
            {testing::kGroups, 1, 1},
            {awkward_array(Type::U64, size_t{4} * testing::kThreads, random), results, results},
            {static_cast<int32_t>(testing::awkward_bits(random)), static_cast<int64_t>(random() % 6 * 4)}};
        expect_as_interpreted(arithmetic.kernel, {call});
    }
}

TEST_P(OnEachLevel, RandomOverlappingLanesMatchTheInterpreter) {
    for (unsigned seed = 0; seed < kernel_count(); ++seed) {
        SCOPED_TRACE(seed);
        const Call call = {.arrays = {Array::random(Type::U16, 128, 1), Array::random(Type::U16, 128, 2)},
                           .parameters = {0, 4}};
        expect_as_interpreted(testing::random_accesses(seed, true), {call});
    }
}

/// Formulas on 8- and 16-bit data in wider types, as image code has them.
class NarrowFormulas {
  public:
    static constexpr std::array kTypes = {Type::U8, Type::I8, Type::U16, Type::I16};
    static constexpr int64_t kWidth = 32;
    static constexpr int64_t kGroups = 16;
    static constexpr int64_t kRows = 4;

    static ir::Kernel kernel(unsigned seed) {
        ir::Kernel kernel{.name = "narrow"};
        for (const bool written : {false, true}) {
            for (const Type type : kTypes) kernel.buffers.push_back({.type = type, .written = written});
        }
        NarrowFormulas(kernel, seed).write();
        return kernel;
    }

  private:
    NarrowFormulas(ir::Kernel& kernel, unsigned seed) : random_(seed), builder_(kernel) {}

    uint64_t below(uint64_t limit) { return random_() % limit; }

    void write() {
        builder_.lanes(kWidth, builder_.i32(kWidth), [&](ir::Value lane) {
            const ir::Value first = builder_.op(Op::Mul, {builder_.leaf(Op::GroupId), builder_.i32(kWidth)});
            x_ = builder_.cast(Type::Index, builder_.op(Op::Add, {first, lane}), ir::flag::kPlain);
            for (int64_t i = 0; i < kRows * 4; ++i) {
                const Type type =
                    std::array{Type::I32, Type::U32, Type::I32, Type::U64, Type::I16, Type::U16}[below(6)];
                usual_source_ = below(4);
                const ir::Value value = below(4) == 0 ? mean(type) : formula(type, 3);
                builder_.store(4 + i % 4, in_row(i / 4), builder_.boolean(true), builder_.cast(kTypes[i % 4], value));
            }
            return ir::Values{};
        });
    }

    ir::Value in_row(int64_t row) {
        return builder_.op(Op::Add, {x_, builder_.integer(Type::Index, row * kWidth * kGroups)});
    }
    ir::Value number(Type type, uint64_t limit) { return builder_.integer(type, static_cast<int64_t>(below(limit))); }

    ir::Value input(Type type) {
        const auto source = static_cast<ir::BufferId>(below(4) == 0 ? below(4) : usual_source_);
        return builder_.cast(type,
                             builder_.load(source, in_row(static_cast<int64_t>(below(kRows))), builder_.boolean(true)));
    }

    ir::Value mean(Type type) {
        ir::Value sum = number(type, 9);
        for (uint64_t i = below(5); i < 6; ++i)
            sum = builder_.op(Op::Add, {sum, builder_.op(Op::Mul, {input(type), number(type, 5)})});
        return below(2) == 0 ? builder_.op(Op::Div, {sum, number(type, 300)})
                             : builder_.op(Op::Shr, {sum, number(type, 9)});
    }

    ir::Value formula(Type type, int depth) {
        if (depth == 0) return input(type);
        const ir::Value a = formula(type, depth - 1);
        constexpr std::array kOps = {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem, Op::Shl, Op::Shr, Op::And, Op::Or,
                                     Op::Xor, Op::Min, Op::Max, Op::Abs, Op::Neg, Op::Not, Op::Lt,  Op::Cast};
        const Op op = kOps[below(kOps.size())];
        if (op == Op::Cast) return builder_.cast(type, builder_.cast(kTypes[below(4)], a));
        if (info_of(op).operand_count == 1) return builder_.op(op, {a});
        const bool is_constant = below(2) == 0 || op == Op::Shl || op == Op::Shr;
        const ir::Value b = is_constant ? number(type, below(3) == 0 ? 300 : 18) : formula(type, depth - 1);
        const ir::Value result = builder_.op(op, {a, b});
        return op == Op::Lt ? builder_.select(result, input(type), a) : result;
    }

    std::mt19937_64 random_;
    ir::Builder builder_;
    ir::Value x_ = 0;
    uint64_t usual_source_ = 0;
};

TEST_P(OnEachLevel, RandomNarrowFormulasMatchTheInterpreter) {
    for (unsigned seed = 0; seed < kernel_count(); ++seed) {
        SCOPED_TRACE(seed);
        std::mt19937_64 random(seed);
        Call call = {{NarrowFormulas::kGroups, 1, 1}};
        for (size_t i = 0; i < 8; ++i) {
            const size_t size = NarrowFormulas::kRows * NarrowFormulas::kWidth * NarrowFormulas::kGroups;
            call.arrays.push_back(awkward_array(NarrowFormulas::kTypes[i % 4], size, random));
        }
        expect_as_interpreted(NarrowFormulas::kernel(seed), {call});
    }
}

}  // namespace
}  // namespace weft::cpu
