#include "runtime/core/sequence.h"

#include "runtime/core/platform.h"

namespace weft::runtime {

using bundle::PlanOp;

void Sequence::find_loop(uint32_t first) {
    next_loop_ = first;
    while (next_loop_ < variant_.steps.count &&
           (!is_loop(PlanOp(step(next_loop_).op)) || step(next_loop_).b < position_))
        ++next_loop_;
}

void Sequence::turn(bool may_go_on) {
    Loop& loop = loops_[depth_ - 1];
    const record::Step& repeat = step(loop.step);
    has_stopped_ = has_stopped_ || (interrupt_ != nullptr && is_set(interrupt_));
    if (may_go_on && !has_stopped_ && loop.turns < call_.value(repeat.a)) {
        call_.start_turn(variant_.steps, compute_units_, loop.step, loop.turns++);
        position_ = repeat.b;
    } else {
        position_ = repeat.b + repeat.c;
        if (--depth_ <= first_continued_) first_continued_ = UINT32_MAX;
    }
    find_loop(loop.step + 1);
}

void Sequence::answer(bool goes_on) {
    is_asking_ = false;
    if (goes_on) first_continued_ = min(first_continued_, depth_ - 1);
    turn(goes_on);
}

void Sequence::follow_loops() {
    // Turns behind a closed gate cost a queue little, and a question drains it. Short loops ask early.
    constexpr uint32_t kFirstQuestion = 4;
    constexpr uint32_t kLongestSilence = 32;
    while (!is_asking_) {
        const record::Step* repeat = depth_ > 0 ? &step(loops_[depth_ - 1].step) : nullptr;
        if (repeat != nullptr && position_ == repeat->b + repeat->c) {
            const int64_t turns = loops_[depth_ - 1].turns;
            const bool is_due = !has_queue_ || turns == call_.value(repeat->a) || turns % kLongestSilence == 0 ||
                                (turns >= kFirstQuestion && (turns & (turns - 1)) == 0);
            is_asking_ = PlanOp(repeat->op) == PlanOp::RepeatWhile && is_due;
            has_asked_ = has_asked_ || is_asking_;
            if (!is_asking_) turn(true);
        } else if (next_loop_ < variant_.steps.count && step(next_loop_).b == position_) {
            loops_[depth_++] = {next_loop_, 0};
            turn(true);
        } else {
            return;
        }
    }
}

const record::Dispatch* Sequence::next() {
    for (follow_loops(); !is_asking_ && position_ < variant_.dispatches.count; follow_loops()) {
        const record::Dispatch& dispatch = reader_.dispatches[variant_.dispatches][position_++];
        const auto has_groups = [&](int axis) { return call_.value(dispatch.grid[axis]) > 0; };
        if (has_groups(0) && has_groups(1) && has_groups(2)) return &dispatch;
    }
    return nullptr;
}

const record::Dispatch* Sequence::next_unasked() {
    const record::Dispatch* found = next();
    for (; is_asking_; found = next()) answer(false);
    return found;
}

}  // namespace weft::runtime
