// A vela_bin_stream for Ethos-U65 that gives back the input of the run before, by way of its fast scratch.
#pragma once

#include <gtest/gtest.h>

#include "weft/weft_ethosu.h"

namespace weft::test {

/// Loads it, and runs it across a reset.
testing::AssertionResult keeps_state(const weft_driver* driver, const weft_ethosu_native* native = nullptr);

}  // namespace weft::test
