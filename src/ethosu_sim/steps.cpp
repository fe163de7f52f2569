#include "ethosu_sim/steps.h"

#include <new>

namespace weft::ethosu_sim {

bool Steps::decode(Step& step) {
    do {
        if (!decoder_.next(step.operation)) return false;
    } while (step.operation.offset < first_offset_);
    step.footprint = footprint_of(step.operation);
    return true;
}

void Steps::fill() {
    for (uint32_t i = 0; kept_ != nullptr && i < count_; ++i) decode(*new (kept_ + i) Step);
}

const Step* Steps::next() {
    if (kept_ != nullptr) return index_ < count_ ? kept_ + index_++ : nullptr;
    return decode(current_) ? &current_ : nullptr;
}

void Steps::jump_to(uint32_t offset) {
    if (kept_ != nullptr) {
        const auto is_before = [=](const Step& step) { return step.operation.offset < offset; };
        index_ = static_cast<uint32_t>(std::partition_point(kept_, kept_ + count_, is_before) - kept_);
        return;
    }
    if (offset <= decoder_.offset()) decoder_ = {stream_.config, stream_.commands, stream_.size};
    first_offset_ = offset;
}

}  // namespace weft::ethosu_sim
