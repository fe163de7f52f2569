// The arithmetic of each kind of operation. Each returns null, or the undocumented case that its data ran into.
#pragma once

#include "ethosu_sim/band.h"
#include "ethosu_sim/filter.h"

namespace weft::ethosu_sim {

/// The bits of fraction in the sums of a resize.
constexpr uint8_t kResizeFraction = 16;

/// With no `kernels`, every sum is formed in 64 bits.
const char* convolve(const ethosu::Operation& operation, const Filter& filter, const LaneKernels* kernels, Band& band);
const char* pool(const ethosu::Operation& operation, const Bases& bases, Band& band);
const char* resize(const ethosu::Operation& operation, const Bases& bases, Band& band);
const char* combine(const ethosu::Operation& operation, const Bases& bases, Band& band);

}  // namespace weft::ethosu_sim
