// A compiled model, whichever file it came from. The readers throw `Error`, and `import_model` catches it.
#pragma once

#include <fmt/core.h>

#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bundle/ethosu_launch.h"
#include "support/result.h"

namespace weft::importer {

/// A key of `Model::tensors`.
using TensorId = int32_t;

struct Tensor {
    bundle::ElementType type = bundle::ElementType::I8;
    std::vector<int32_t> shape;  ///< In the order of its memory.
    float scale = 0;             ///< 0: not quantised.
    int32_t zero_point = 0;
};

/// Where a command stream has one of its inputs or outputs.
struct Port {
    TensorId tensor = 0;
    int32_t region = bundle::ethosu_region::kScratch;
    int64_t offset = 0;
    std::vector<int32_t> shape;  ///< As it lies there, which may be padded, packed or permuted.
    int32_t element_bytes = 0;
};

struct Spec {
    std::string key, value;
};

/// One command stream. Its bytes lie in the file.
struct Part {
    std::string_view payload, constants;
    uint64_t scratch_bytes = 0;
    std::optional<uint64_t> fast_scratch_bytes;
    std::vector<Port> inputs, outputs;
    std::vector<Spec> specs;
    bool channels_last = false;  ///< A port whose shape is its NCHW tensor's as NHWC holds it in that order.
};

/// A quantise or a dequantise that was left to the CPU.
struct Conversion {
    std::string name;  ///< Of its operator.
    TensorId from = 0, to = 0;
    bundle::EthosuConversion kind = bundle::EthosuConversion::None;
    float scale = 0;
    int64_t zero_point = 0, min = INT32_MIN, max = INT32_MAX;
};

struct Model {
    std::string name = "main";
    std::map<TensorId, Tensor> tensors;  ///< Holds every one that the rest names.
    std::vector<TensorId> inputs, outputs;
    std::vector<Part> parts;  ///< In the order in which they run.
    std::vector<Conversion> conversions;
};

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    throw Error{fmt::format(format, std::forward<Arguments>(arguments)...)};
}

/// Does nothing if there are none.
void refuse_cpu_operators(const std::vector<std::string>& names);

/// A file's own text, fit for a message.
std::string printable(std::string_view text);

/// These refuse what is out of bounds. `what` is a noun, such as "tensor".
std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size, std::string_view what);

template <typename T>
T read_at(std::string_view bytes, uint64_t offset, std::string_view what) {
    T value;
    const std::string_view part = slice(bytes, offset, sizeof value, what);
    std::memcpy(&value, part.data(), part.size());
    return value;
}

template <typename T>
const T& item_at(const std::vector<T>& items, int64_t index, std::string_view what) {
    if (index < 0 || index >= std::ssize(items)) refuse("it names {} {}, and has {}", what, index, items.size());
    return items[index];
}

}  // namespace weft::importer
