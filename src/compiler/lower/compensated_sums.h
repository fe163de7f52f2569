#pragma once

#include "compiler/analysis/shape_of_work.h"
#include "compiler/lower/kernel_writer.h"
#include "compiler/lower/long_sums.h"

namespace weft::lower {

/// One step of an update at one point.
struct Assignment {
    Point site;
    Expr value = 0;
};

/// Adds to `sum` what the step `value` adds to the read `total`, and returns the new total with its remainder.
SplitSum add_step(KernelWriter& writer, SplitSum sum, Expr value, Expr total);

/// Writes the steps of an update that has `Pipeline::remainders`, by Kahan's summation.
class CompensatedSums {
  public:
    CompensatedSums(KernelWriter& writer, StageId id);

    bool is_running() const { return axis_.has_value(); }
    /// Each line has consecutive steps for one value of the free variables; a scatter's, only one. Returns what it
    /// stored, line by line.
    ir::Values write(const std::vector<std::vector<Assignment>>& lines);

  private:
    Expr total_of(Point site) const;
    Point remainder_of(Point site) const;

    KernelWriter& writer_;
    StageId id_;
    StageId remainders_;
    std::optional<size_t> axis_;  ///< Of a running sum.
    int64_t stride_ = 0;          ///< From the total to the site, along that axis.
};

/// Returns the flags of an update's stores. A CPU's lanes run along a free axis, so each has elements of its own.
inline uint8_t own_elements_flag(const KernelWriter& writer) {
    return writer.lowering.machine.is_gpu ? 0 : ir::flag::kPlain;
}

}  // namespace weft::lower
