// What one instruction does to ranges and alignments. `analyse` applies it to a whole kernel.
#pragma once

#include <span>

#include "compiler/ir/analysis.h"

namespace weft::ir {

/// Holds every value of every integer type, and their sums.
using Wide = __int128;

struct Interval {
    Wide low = 0;
    Wide high = 0;

    bool is_point() const { return low == high; }
    bool contains(Interval other) const { return low <= other.low && other.high <= high; }
};

/// The values of an integer type or `bool`.
Interval limits_of(Type type);
Interval interval_of(const Facts& facts, Type type);
Wide wide_of(Scalar integer);

/// Knows only the type.
Facts facts_of_type(Type type);
/// Narrows the range in `facts`, unless nothing would be left of it.
void restrict_range(Facts& facts, Type type, Interval interval);
/// The range and alignment that hold for both.
Facts either_of(const Facts& a, const Facts& b);

/// The range and alignment of a result of `type`, for any instruction without regions.
Facts result_facts(const Kernel& kernel, const Instruction& instruction, Type type, std::span<const Facts> operands);
/// Those of a `for` loop's variable.
Facts counter_facts(const Facts& begin, const Facts& end, const Facts& step);

/// Whether the ranges alone show that an integer `add`, `sub`, `mul`, `neg`, `shl` or `cast` does not wrap.
bool cannot_wrap(const Kernel& kernel, const Instruction& instruction, Type type, std::span<const Facts> operands);

}  // namespace weft::ir
