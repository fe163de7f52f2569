// Lets the parts of a scan run in one pass. Each publishes its total, and sums those before it as they appear.
#pragma once

#include "compiler/lower/scans.h"

namespace weft::lower {

/// `progress` has a zero for each part of the row through `row`, and one more.
class LookBack {
  public:
    LookBack(KernelWriter& writer, const Scan& scan, StageId progress, Point row, Sym parts);

    /// Parts are handed out in the order in which groups start, so none waits for one that has not.
    Sym take_part();
    /// The total of all the parts before this one.
    ir::Value total_before(Sym part, ir::Value own_total);

  private:
    /// The upper half of a word. The lower holds the total's bits.
    enum State : uint8_t { kEmpty, kOwnTotal, kRunningTotal };

    ir::Value atomic(Op op, Sym slot, ir::Value guard, ir::Value value);
    void publish(Sym part, State state, ir::Value total);
    /// Waits for a part's word to reach a state. Before the first part stands a running total of nothing.
    ir::Value await(Sym part, State state);
    ir::Value word_of(State state, ir::Value total);
    ir::Value has_reached(ir::Value word, State state);
    ir::Value total_in(ir::Value word);
    ir::Value sum_backwards(Sym part);

    KernelWriter& writer_;
    ir::Builder& builder_;
    const Scan& scan_;
    StageId progress_;
    Point row_;
    Sym parts_;
    Type type_;
    ir::Value identity_;
    ir::Value is_first_thread_;
};

}  // namespace weft::lower
