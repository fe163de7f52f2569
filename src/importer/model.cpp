#include "importer/model.h"

#include <algorithm>

namespace weft::importer {

const Conversion* Model::quantiser_of(TensorId id) const {
    for (const Conversion& conversion : conversions) {
        if (conversion.to == id && conversion.kind != bundle::EthosuConversion::Dequantise) return &conversion;
    }
    return nullptr;
}

std::vector<CpuPart*> Model::cpu_parts() {
    std::vector<CpuPart*> found;
    for (auto& part : parts) {
        if (auto* own = std::get_if<CpuPart>(&part)) found.push_back(own);
    }
    return found;
}

std::string counted(const std::vector<std::string>& names) {
    std::map<std::string, int> counts;
    for (const std::string& name : names) ++counts[printable(name)];
    std::string list;
    for (const auto& [name, count] : counts)
        list +=
            fmt::format("{}{}{}", list.empty() ? "" : ", ", name, count == 1 ? "" : fmt::format(" ({} times)", count));
    return list;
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
