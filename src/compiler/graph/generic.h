// Pipelines and kernels whose element types, or numbers of axes, come from their arguments.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/scalar/type.h"

namespace weft::graph {

/// With those it is an entry, which is called an instance.
struct Generic {
    struct Input {
        std::string name;
        std::optional<size_t> type;  ///< Which of `types` it has.
        bool is_array = false;
        std::optional<size_t> axes_beside_pack;  ///< None if its shape has no pack.
    };

    std::string name;
    std::vector<std::string> types;
    std::string pack;  ///< Empty if it has none.
    std::vector<Input> inputs;
};

/// Returns "flip<u8>", or "blur<u8,1>" with a pack of one axis; or the name alone.
inline std::string instance_name(const std::string& name, std::span<const Type> types,
                                 std::optional<size_t> pack_axes) {
    std::string list;
    for (const Type type : types) list += "," + std::string(name_of(type));
    if (pack_axes) list += "," + std::to_string(*pack_axes);
    return list.empty() ? name : name + "<" + list.substr(1) + ">";
}

/// Returns "flip" for "flip<u8>".
inline std::string_view generic_name(std::string_view instance) { return instance.substr(0, instance.find('<')); }

}  // namespace weft::graph
