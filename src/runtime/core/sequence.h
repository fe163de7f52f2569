// The dispatches of one run, in order, with the plan's loops followed.
#pragma once

#include "runtime/core/plan.h"

namespace weft::runtime {

class Sequence {
  public:
    /// `call` holds the variant's evaluated plan. With `has_queue`, a loop takes several turns between two questions.
    Sequence(const bundle::Reader& reader, const record::Variant& variant, Call& call, uint32_t compute_units,
             bool has_queue)
        : reader_(reader), variant_(variant), call_(call), compute_units_(compute_units), has_queue_(has_queue) {
        find_loop(0);
    }

    /// Returns the next dispatch that has any groups, and leaves `call` holding the values of its turn. Returns null at
    /// the end, and where it has a `question`.
    const record::Dispatch* next();
    /// As `next`, but it takes every loop that asks to be over.
    const record::Dispatch* next_unasked();

    /// Ends the sequence early, at the start of a turn, once `flag` is set.
    void stop_on(const volatile uint32_t* flag) { interrupt_ = flag; }
    bool has_stopped() const { return has_stopped_; }

    /// The scratch buffer that says whether the present loop goes on, once all dispatches so far have run; or -1.
    int64_t question() const { return is_asking_ ? step(loops_[depth_ - 1].step).value : -1; }
    void answer(bool goes_on);
    /// Whether it has had a question, and whether it is now in turns that `next_unasked` would have left out.
    bool has_asked() const { return has_asked_; }
    bool is_past_question() const { return first_continued_ < depth_; }

  private:
    struct Loop {
        uint32_t step;
        int64_t turns;  ///< Those that have started.
    };

    const record::Step& step(uint32_t number) const { return reader_.steps[variant_.steps][number]; }
    void find_loop(uint32_t first);
    /// Starts the innermost loop's next turn, or leaves it.
    void turn(bool may_go_on);
    /// Follows the loops that start or end at the position.
    void follow_loops();

    const bundle::Reader& reader_;
    const record::Variant& variant_;
    Call& call_;
    uint32_t compute_units_;
    const volatile uint32_t* interrupt_ = nullptr;
    bool has_queue_;
    bool has_stopped_ = false;
    bool is_asking_ = false;
    bool has_asked_ = false;
    uint32_t position_ = 0;   ///< Among the variant's dispatches.
    uint32_t next_loop_ = 0;  ///< The step of the next loop to start; past the last step if there is none.
    uint32_t depth_ = 0;
    uint32_t first_continued_ = UINT32_MAX;  ///< The depth of the outermost loop that has gone on after a question.
    Loop loops_[bundle::kDeepestLoops];
};

}  // namespace weft::runtime
