#include "importer/model.h"

#include <algorithm>

namespace weft::importer {

void refuse_cpu_operators(const std::vector<std::string>& names) {
    if (names.empty()) return;
    std::map<std::string, int> counts;
    for (const std::string& name : names) ++counts[printable(name)];
    std::string list;
    for (const auto& [name, count] : counts)
        list +=
            fmt::format("{}{}{}", list.empty() ? "" : ", ", name, count == 1 ? "" : fmt::format(" ({} times)", count));
    throw Error{"it leaves operators to the CPU: " + list,
                {},
                "only a quantise before the NPU and a dequantise after it can stay there; quantise the whole model to "
                "int8 or int16, or cut these out and write them as a Weft pipeline"};
}

std::string printable(std::string_view text) {
    constexpr size_t kLongest = 100;
    std::string result(text.substr(0, kLongest));
    std::replace_if(result.begin(), result.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    return result;
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size, std::string_view what) {
    if (offset > bytes.size() || size > bytes.size() - offset) {
        refuse("its {} is cut short: it takes {} bytes from offset {}, and there are {}", what, size, offset,
               bytes.size());
    }
    return bytes.substr(offset, size);
}

}  // namespace weft::importer
