#include "importer/payload.h"

#include "ethosu_driver/payload.h"
#include "importer/model.h"

namespace weft::importer {

Payload read_payload(std::string_view bytes) {
    ethosu::Payload payload;
    weft_error error;
    if (ethosu::read_payload({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}, payload, &error) !=
        WEFT_OK)
        refuse("{}", error.message);
    return {payload.config, payload.id, {reinterpret_cast<const char*>(payload.commands.data), payload.commands.size}};
}

}  // namespace weft::importer
