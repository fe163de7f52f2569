#include "nn/onnx/tensors.h"

#include <fmt/core.h>

#include <charconv>

#include "nn/onnx/node.h"

namespace weft::nn::onnx {
namespace {

namespace fs = std::filesystem;

SharedBytes listed_bytes(const proto::Tensor& tensor, Type type) {
    std::string bytes;
    for (const uint64_t bits : tensor.listed) bytes.append(reinterpret_cast<const char*>(&bits), bytes_of(type));
    return SharedBytes::of(std::move(bytes));
}

uint64_t number_in(const std::string& text) {
    uint64_t number = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
    demand(problem == std::errc() && end == text.data() + text.size(),
           "the place of some external data is not a number");
    return number;
}

/// Follows links, so that none leads out of the folder.
fs::path file_inside(const fs::path& folder, const std::string& location) {
    std::error_code problem;
    const fs::path home = fs::canonical(folder.empty() ? "." : folder, problem);
    const auto is_inside = [&](const fs::path& path) {
        const fs::path from_home = path.lexically_relative(home);
        return !from_home.empty() && *from_home.begin() != "..";
    };
    const bool is_plain = location.find('\0') == std::string::npos && fs::path(location).is_relative() &&
                          is_inside((home / location).lexically_normal());
    const fs::path real = is_plain ? fs::weakly_canonical(home / location, problem) : fs::path();
    if (is_inside(real)) return real;
    throw Error{fmt::format("its external data, '{}', lies outside its folder", location),
                {},
                "copy the model and its data into one folder"};
}

}  // namespace

SharedBytes TensorReader::external_bytes(const proto::Tensor& tensor, size_t wanted) {
    std::string location;
    uint64_t offset = 0;
    uint64_t length = wanted;
    for (const auto& [key, value] : tensor.external) {
        if (key == "location") location = value;
        if (key == "offset") offset = number_in(value);
        if (key == "length") length = number_in(value);
    }
    if (!files_.contains(location)) {
        const Result<SharedBytes> mapped = map_file(file_inside(folder_, location).string());
        if (!mapped) throw Error(mapped.error());
        files_[location] = *mapped;
        network_.note_file((folder_ / location).string());
    }
    const SharedBytes& file = files_[location];
    if (offset > file.data.size() || length > file.data.size() - offset)
        throw Error{fmt::format("its external data, '{}', is cut short", location)};
    return file.part(offset, length);
}

Value TensorReader::read(const proto::Tensor& tensor, const std::string& name) {
    Tensor made{type_numbered(tensor.type), tensor.shape};
    if (tensor.is_external) {
        const Dim bytes = product_of({made.shape.begin(), made.shape.end()}) * bytes_of(made.type);
        made.bytes = external_bytes(tensor, bytes.number().value_or(0));
    } else if (tensor.raw) {
        made.bytes = {model_.owner, {reinterpret_cast<const uint8_t*>(tensor.raw->data()), tensor.raw->size()}};
    } else {
        made.bytes = listed_bytes(tensor, made.type);
    }
    return Value::of_tensor(made, name);
}

}  // namespace weft::nn::onnx
