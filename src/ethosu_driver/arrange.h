// Matches a tensor to the place that a command stream has for it. Freestanding.
#pragma once

#include "bundle/ethosu_launch.h"

namespace weft::ethosu {

struct Extents {
    const int32_t* values;
    size_t rank;

    /// 0 unless every extent is positive and their product fits an `int32_t`.
    uint32_t count() const;
};

/// Sets the axes of a copy that has its phase, type and bits. False if the port cannot hold the tensor. Only an
/// output's rows may be padded or packed. With `channels_last`, a port whose shape is an NCHW tensor's as NHWC holds it
/// in that order.
bool arrange(bundle::EthosuCopy& copy, Extents port, Extents tensor, bool channels_last);

}  // namespace weft::ethosu
