// What Vela wraps around a command stream for Arm's drivers: COP1 or COP2.
#pragma once

#include <cstdint>
#include <string_view>

namespace weft::importer {

struct Payload {
    uint32_t config = 0, id = 0;
    std::string_view commands;
};

Payload read_payload(std::string_view bytes);

}  // namespace weft::importer
