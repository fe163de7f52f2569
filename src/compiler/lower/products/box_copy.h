// Hopper's copy engine fills a panel with a box of a global array, on one thread's word.
#pragma once

#include "compiler/lower/products/panel.h"

namespace weft::lower {

class BoxCopy {
  public:
    /// Nothing unless every slice like this one is a box of an aligned array, laid out as the panel is.
    static std::optional<BoxCopy> plan(KernelWriter& writer, const Panel& panel, const Slice& slice);

    /// Gives the kernel its tensor map.
    void declare();
    void start(const Slice& slice, Sym stage, ir::BufferId signals) const;

  private:
    BoxCopy(KernelWriter& writer, const Panel& panel) : writer_(&writer), panel_(&panel) {}
    bool place(Expr variable, int64_t length, size_t& next_axis);

    KernelWriter* writer_;
    const Panel* panel_;
    std::vector<int64_t> box_;  ///< These two are by axis of the array.
    Syms extents_;
    uint16_t number_ = 0;
};

}  // namespace weft::lower
