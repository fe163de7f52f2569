#include "runtime/core/sequence.h"

namespace weft::runtime {

void Sequence::find_repeat(uint32_t first) {
    const Table<record::Step> steps = reader_.steps[variant_.steps];
    repeat_ = first;
    while (repeat_ < steps.count && steps[repeat_].op != uint32_t(bundle::PlanOp::Repeat)) ++repeat_;
    turns_ = 0;
}

void Sequence::follow_repeats() {
    while (repeat_ < variant_.steps.count) {
        const record::Step& repeat = reader_.steps[variant_.steps][repeat_];
        if (position_ != (turns_ == 0 ? repeat.b : repeat.b + repeat.c)) return;
        if (turns_ < call_.value(repeat.a)) {
            call_.start_turn(variant_.steps, compute_units_, repeat_, turns_++);
            position_ = repeat.b;
            return;
        }
        position_ = repeat.b + repeat.c;
        find_repeat(repeat_ + 1);
    }
}

const record::Dispatch* Sequence::next() {
    for (follow_repeats(); position_ < variant_.dispatches.count; follow_repeats()) {
        const record::Dispatch& dispatch = reader_.dispatches[variant_.dispatches][position_++];
        const auto has_groups = [&](int axis) { return call_.value(dispatch.grid[axis]) > 0; };
        if (has_groups(0) && has_groups(1) && has_groups(2)) return &dispatch;
    }
    return nullptr;
}

}  // namespace weft::runtime
