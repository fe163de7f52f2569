#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace weft::tools {

using Json = nlohmann::ordered_json;

/// Names come from users' files, so bytes that are not UTF-8 are replaced rather than refused. An `indent` of -1 gives
/// one line.
inline std::string to_text(const Json& json, int indent) {
    return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace weft::tools
