#pragma once

#include "runtime/core/device.h"

namespace weft::runtime {

/// Makes a copy whose offsets count from two host addresses, on the threads of `device` if it is given and has any.
void copy_host_runs(weft_copy copy, char* destination, const char* source, const weft_device* device);

}  // namespace weft::runtime
