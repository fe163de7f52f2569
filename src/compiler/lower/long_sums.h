// Float sums whose error does not grow with their length. Terms are added in blocks, and each block is then moved into
// a high part. What that addition loses to rounding starts the next block.
#pragma once

#include "compiler/lower/kernel_writer.h"

namespace weft::lower {

/// The most terms in one block: of a plain reduction, of a product, and of a product on matrix units, which truncate
/// after every 16 terms.
constexpr int64_t kBlockTerms = 128;
constexpr int64_t kProductBlockTerms = 256;
constexpr int64_t kUnitBlockTerms = 1024;
constexpr int64_t kUnitBlockTermsOfHalves = 8192;  ///< Where the result is `f16` or `bf16`.

struct SplitSum {
    ir::Value high = 0;
    ir::Value low = 0;
};

/// Returns `high + low` rounded, and what the rounding lost.
SplitSum renormalise(ir::Builder& builder, SplitSum sum);

/// The high parts of some totals. They are seldom touched, so they lie in the thread's memory and take no registers.
class HighParts {
  public:
    /// Returns the stored values in the scale of `current`, which has one value for each.
    using Rescale = FunctionRef<ir::Values(const ir::Values& stored, const ir::Values& current)>;

    /// `is_sum` marks those of `totals` that are float sums. If there is a `rescale`, the others are stored for it.
    HighParts(KernelWriter& writer, const ir::Values& totals, std::vector<bool> is_sum,
              std::optional<Rescale> rescale = std::nullopt);

    /// Moves each sum into its high part, and returns the totals to go on from. `has_parts` says whether that has been
    /// done before.
    ir::Values absorb(ir::Values totals, ir::Value has_parts) const;
    /// Returns the totals with their high parts, if there are any.
    ir::Values finish(const ir::Values& totals, ir::Value has_parts) const;

  private:
    struct Slot {
        ir::BufferId buffer = 0;
        int64_t offset = 0;
    };

    ir::Value load(size_t i, ir::Value has_parts) const;
    /// Returns, for each sum, the factor that brings its high part to the scale of `totals`.
    ir::Values find_scales(const ir::Values& totals, ir::Value has_parts) const;

    KernelWriter& writer_;
    std::vector<bool> is_sum_;
    std::optional<Rescale> rescale_;
    std::vector<std::optional<Slot>> slots_;
};

/// Takes `count` steps from `first` on, and returns the totals.
using RunSteps = FunctionRef<ir::Values(Sym first, Sym count, const ir::Values& totals)>;

/// Runs all `steps` in blocks of `block_steps`, and returns the totals. The other arguments are those of `HighParts`.
ir::Values run_in_blocks(KernelWriter& writer, Sym steps, int64_t block_steps, const ir::Values& initial,
                         const std::vector<bool>& is_sum, RunSteps run,
                         std::optional<HighParts::Rescale> rescale = std::nullopt);

}  // namespace weft::lower
