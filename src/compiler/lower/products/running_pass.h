#pragma once

#include "compiler/lower/long_sums.h"
#include "compiler/lower/products/stream.h"

namespace weft::lower {

/// A product with a running maximum, on a GPU. Each step's scores and weights stay on the chip.
class RunningPass {
  public:
    /// What a thread holds: its totals; and for each of its rows the peak, and each sum.
    struct State {
        ir::Values totals;
        ir::Values peaks;
        std::vector<ir::Values> sums;
    };

    RunningPass(KernelWriter& writer, const Contraction& contraction, const RunningMaximum& running,
                const ProductTile& tile);

    Multiplier& multiplier() const { return *outer_; }
    State run(const Place& batch, const Window& rows, const Window& columns);

  private:
    /// Raises the peaks, rescales, and returns the left operands of the step that starts at `first`.
    ir::Values weigh(Sym first, const ir::Values& scores, State& state);
    ir::Values run_on_units(const Window& columns, Sym steps, const ir::Values& initial);
    ir::Values run_through_panels(const Window& columns, Sym steps, const ir::Values& initial);
    /// As `lower::run_in_blocks`, with the high parts rescaled as the peaks grow.
    ir::Values in_blocks(Sym steps, const ir::Values& initial, RunSteps run) const;
    void scale_row(State& state, size_t row, ir::Value factor) const;
    Window terms_from(Sym first, int length) const;
    ir::Values flatten(const State& state) const;
    State unflatten(const ir::Values& values) const;

    KernelWriter& writer_;
    Pipeline& pipeline_;
    const Contraction& contraction_;
    const RunningMaximum& running_;
    const ProductTile& tile_;
    std::unique_ptr<Multiplier> inner_;
    std::unique_ptr<Multiplier> outer_;

    Place batch_;
    Window rows_;
    Bounds range_;
};

}  // namespace weft::lower
