// What Vela wraps around a command stream for Arm's drivers: COP1 or COP2. Freestanding.
#pragma once

#include "ethosu_driver/bytes.h"

namespace weft::ethosu {

struct Payload {
    uint32_t config = 0, id = 0;
    Bytes commands;
};

/// Fails with WEFT_INVALID_BUNDLE, and a message that starts with "its".
weft_status read_payload(Bytes bytes, Payload& payload, weft_error* error);

}  // namespace weft::ethosu
