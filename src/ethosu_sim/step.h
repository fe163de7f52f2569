// One decoded operation. Given the memory, a simulator keeps all those of its stream.
#pragma once

#include "ethosu/operation.h"
#include "ethosu_sim/arithmetic.h"
#include "ethosu_sim/band.h"

namespace weft::ethosu_sim {

struct Step {
    explicit Step(const ethosu::Operation& operation) : operation(operation), footprint(footprint_of(operation)) {}

    /// The memory that `count` of them take.
    static constexpr int64_t size(uint32_t count) { return round_up(count * int64_t{sizeof(Step)}, kAlignment); }

    ethosu::Operation operation;
    ethosu::Footprint footprint;
};

}  // namespace weft::ethosu_sim
