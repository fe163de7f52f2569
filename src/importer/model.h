// A compiled model, whichever file it came from. The readers throw `Error`, and `import_model` catches it.
#pragma once

#include <fmt/core.h>

#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bundle/description.h"
#include "bundle/ethosu_launch.h"
#include "support/result.h"
#include "support/shared_bytes.h"

namespace weft::importer {

constexpr uint64_t kLargestState = 64 << 20;

/// A key of `Model::tensors`.
using TensorId = int32_t;

struct Tensor {
    bundle::ElementType type = bundle::ElementType::I8;
    std::vector<int32_t> shape;  ///< In the order of its memory.
    float scale = 0;             ///< 0: not quantised.
    int32_t zero_point = 0;
    std::string start;                         ///< Of a state: its bytes before the first run. Empty for zeros.
    std::optional<std::string_view> contents;  ///< Of a constant in a .pte.
    std::vector<uint8_t> order;                ///< In a .pte: which of its axes each axis of `shape` is.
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

/// One command stream.
struct Part {
    std::string_view payload, constants;
    uint64_t scratch_bytes = 0;
    std::optional<uint64_t> fast_scratch_bytes;
    std::vector<Port> inputs, outputs;
    std::vector<Spec> specs;
    bool channels_last = false;  ///< A port whose shape is its NCHW tensor's as NHWC holds it in that order.
    std::vector<Port> states;    ///< It reads and writes these.
    std::string label;           ///< What it computes, if that is known.
};

/// A pipeline between two command streams. Its parameters are the inputs, the states and the outputs, in that order.
struct CpuPart {
    std::vector<TensorId> inputs, states;
    std::vector<TensorId> outputs;      ///< One that is several of the model's outputs stands here as often.
    std::vector<size_t> operators;      ///< By their places in the model's file.
    std::vector<std::string> names;     ///< Of those.
    std::vector<std::string> notes;     ///< Why it is not on the NPU.
    std::vector<bundle::Variant> code;  ///< For each of `Model::cpus`.
};

/// A quantise or a dequantise that is made while a tensor is copied to or from the NPU.
struct Conversion {
    std::string name;  ///< Of its operator.
    TensorId from = 0, to = 0;
    bundle::EthosuConversion kind = bundle::EthosuConversion::None;
    float scale = 0;
    int64_t zero_point = 0, min = INT32_MIN, max = INT32_MAX;
};

/// A call of one of ExecuTorch's kernels.
struct Kernel {
    struct Argument {
        enum class Kind : uint8_t { None, Integer, Real, Text, Integers, Reals, Tensor, Tensors };

        Kind kind = Kind::None;
        std::vector<int64_t> items;  ///< Integers and bools, or the ids of tensors.
        std::vector<double> reals;
        std::string_view text;
    };

    std::string name;
    std::vector<Argument> arguments;  ///< Without those for its results.
    std::vector<TensorId> results;
};

struct Model {
    std::string name = "main";
    std::map<TensorId, Tensor> tensors;  ///< Holds every one that the rest names.
    std::vector<TensorId> inputs, outputs;
    std::vector<std::variant<Part, CpuPart>> parts;  ///< In the order in which they run.
    std::vector<Conversion> conversions;
    std::vector<TensorId> states;  ///< They keep their values from one run to the next.
    /// Whether one planner laid out the scratch of all the streams, so that none overwrites a port that is still
    /// needed.
    bool has_one_memory_plan = false;
    std::string npu;                ///< What it was compiled for, in case it has no stream to say so.
    std::vector<std::string> cpus;  ///< What its parts for the CPU have been compiled for.
    /// The operators that those parts name are in one of these.
    SharedBytes tflite;
    std::map<size_t, Kernel> kernels;
    std::vector<SharedBytes> own_bytes;  ///< For what its parts point to, and its file lacks.

    /// Null unless a conversion makes that tensor from floats.
    const Conversion* quantiser_of(TensorId id) const;
    std::vector<CpuPart*> cpu_parts();
};

template <typename... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    throw Error{fmt::format(format, std::forward<Arguments>(arguments)...)};
}

/// "MUL, PAD (3 times)".
std::string counted(const std::vector<std::string>& names);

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
