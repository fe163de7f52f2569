#include "compiler/lower/products/thirds.h"

namespace weft::lower {
namespace {

constexpr double kScale = 1 << 24;

}  // namespace

std::array<ir::Value, kThirds> cut_in_thirds(ir::Builder& builder, ir::Value value) {
    constexpr double kShift = 1 << 16;
    const auto real = [&](double number) { return builder.real(Type::F32, number); };
    const auto narrow = [&](ir::Value part) { return builder.cast(Type::BF16, part, ir::flag::kPlain); };
    // Veltkamp's splitting rounds to 8 bits with multiplications alone, of which a GPU does most.
    const ir::Value shifted = builder.op(Op::Mul, {value, real((kShift + 1) * kScale)});
    const ir::Value high = builder.op(Op::Fma, {value, real(-kShift * kScale), shifted});
    const ir::Value rest = builder.op(Op::Fma, {value, real(kScale), builder.op(Op::Neg, {high})});
    const ir::Value middle = builder.bitcast(
        Type::F32, builder.op(Op::And, {builder.bitcast(Type::U32, rest), builder.integer(Type::U32, 0xFFFF0000)}));
    return {narrow(high), narrow(middle), narrow(builder.op(Op::Sub, {rest, middle}))};
}

ir::Values multiply_thirds(KernelWriter& writer, Multiplier& units, const Operands& left, const Operands& right,
                           int depth, ir::Values totals) {
    ir::Builder& builder = writer.builder;
    // The units truncate what they add, so each step starts from zero, and its small products come first.
    static constexpr std::pair<int, int> kPairs[] = {{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
    const auto third = [](Operands whole, int which) {
        whole.stage = whole.stage * kThirds + which;
        return whole;
    };
    ir::Values step(totals.size(), builder.real(Type::F32, 0));
    for (const auto& [of_left, of_right] : kPairs)
        step = units.multiply(third(left, of_left), third(right, of_right), depth, left.first + depth, step);
    step = units.await(std::move(step), 0);
    for (size_t i = 0; i < totals.size(); ++i)
        totals[i] = builder.op(Op::Fma, {step[i], builder.real(Type::F32, 1 / (kScale * kScale)), totals[i]});
    return totals;
}

ir::Values mend_totals(KernelWriter& writer, ir::Values totals, FunctionRef<ir::Values()> multiply_plainly) {
    ir::Builder& builder = writer.builder;
    const ir::Value zero = builder.real(Type::F32, 0);
    const ir::Value always = builder.boolean(true);
    const ir::Value first = builder.integer(Type::Index, 0);
    const auto nan_unless_finite = [&](ir::Value total, ir::Value others) {
        return builder.op(Op::Fma, {total, zero, others});
    };
    ir::Value probe = zero;
    for (const ir::Value total : totals) probe = nan_unless_finite(total, probe);

    const ir::BufferId is_spoilt = writer.add_shared("is_spoilt", Type::I32, writer.pipeline.number(1));
    builder.store(is_spoilt, first, always, builder.i32(0));
    builder.barrier();
    builder.store(is_spoilt, first, builder.op(Op::IsNan, {probe}), builder.i32(1));
    builder.barrier();
    const auto mend = [&] {
        const KernelWriter::Scope scope(writer);
        ir::Values mended = multiply_plainly();
        // The others stay, so that equal operands give equal totals in every tile.
        for (size_t i = 0; i < totals.size(); ++i)
            mended[i] =
                builder.select(builder.op(Op::IsNan, {nan_unless_finite(totals[i], zero)}), mended[i], totals[i]);
        return mended;
    };
    return builder.if_else(builder.op(Op::Ne, {builder.load(is_spoilt, first, always), builder.i32(0)}), mend,
                           [&] { return totals; });
}

}  // namespace weft::lower
