// Moves inputs and outputs between their arrays and the NPU's regions.
#pragma once

#include "bundle/ethosu_launch.h"

namespace weft::ethosu {

/// Whether its fields agree with one another. The others take only a copy that is.
bool is_well_formed(const bundle::EthosuCopy& copy);

/// Where the last byte that it touches ends, in the region and in the array.
uint64_t region_end(const bundle::EthosuCopy& copy);
uint64_t array_bytes(const bundle::EthosuCopy& copy);

/// Neither need be aligned. A copy that has a start is followed by it.
void perform(const bundle::EthosuCopy& copy, uint8_t* region, uint8_t* array);

}  // namespace weft::ethosu
