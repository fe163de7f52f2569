// Lets the parts of a scan run in one pass. Each publishes its total, and sums those before it as they appear.
// Floats are grouped by the parts' numbers alone, so no result depends on which part was late.
#pragma once

#include "compiler/lower/long_sums.h"
#include "compiler/lower/scans.h"

namespace weft::lower {

/// `progress` has a zero for each part of the row through `row`, and one more. For a float sum on the CPU, another
/// for each part follows, which takes what its running total has lost to rounding.
class LookBack {
  public:
    LookBack(KernelWriter& writer, const Scan& scan, StageId progress, Point row, Sym parts);

    /// Parts are handed out in the order in which groups start, so none waits for one that has not.
    Sym take_part();
    /// For a GPU, whose groups keep running once they have started. Returns the total of the parts before this one.
    ir::Value await_total_before(Sym part, ir::Value own_total);
    /// The same for the CPU, where a thread may lose its core. It works out a late part's total itself.
    ir::Value work_out_total_before(Sym part, FunctionRef<ir::Value(Sym part)> total_of);

  private:
    /// The upper half of a word. The lower holds the total's bits.
    enum State : uint8_t { kEmpty, kOwnTotal, kRunningTotal };

    ir::Value atomic(Op op, Sym slot, ir::Value guard, const ir::Values& values);
    void publish(Sym part, State state, ir::Value total);
    Sym bind_part(ir::Value number);
    /// Returns a part's word. Before the first part stands a running total of nothing.
    ir::Value read(Sym part);
    /// Reads until the word is at least `least`.
    ir::Value await(Sym part, ir::Value least);
    /// Reads until the word holds a total, but only for about as long as working one out would take.
    ir::Value await_briefly(Sym part);
    ir::Value word_of(State state, ir::Value total);
    ir::Value least_word(State state);
    ir::Value has_reached(ir::Value word, State state);
    ir::Value total_in(ir::Value word);

    ir::Value sum_backwards(Sym part);
    ir::Value sum_within_batch(Sym part);
    ir::Value find_missing_total(Sym part);
    SplitSum sum_in_order(Sym part);
    SplitSum running_total(Sym part, ir::Value word);
    SplitSum add(SplitSum sum, ir::Value total);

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
