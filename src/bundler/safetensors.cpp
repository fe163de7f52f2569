#include "bundler/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kLongestHeader = 100'000'000;  // The format's own limit.

std::string dtype_of(Type type) {
    std::string name(name_of(type));
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return name;
}

/// Throws if the JSON has another form.
Result<Tensors> tensors_in(const Json& header, const SharedBytes& data) {
    Tensors tensors;
    for (const auto& [name, item] : header.get_ref<const Json::object_t&>()) {
        if (name == "__metadata__") continue;
        std::string dtype = item.at("dtype");
        for (char& letter : dtype) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
        const auto type = type_named(dtype);
        if (!type || type == Type::Index) continue;
        Tensor tensor{*type, item.at("shape")};
        const auto [begin, end] = item.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
        uint64_t bytes = bytes_of(*type);
        bool is_whole = begin <= end && end <= data.data.size();
        for (const int64_t extent : tensor.shape)
            is_whole = is_whole && extent >= 0 && !__builtin_mul_overflow(bytes, extent, &bytes);
        if (!is_whole || bytes != end - begin)
            return Error{fmt::format("'{}' lies outside it, or has another size than its shape", name)};
        tensor.bytes = data.part(begin, bytes);
        tensors[name] = std::move(tensor);
    }
    return tensors;
}

std::string describe_place(const std::string& name, Type type, const std::vector<int64_t>& shape, uint64_t begin,
                           uint64_t end) {
    const Json item = {{"dtype", dtype_of(type)}, {"shape", shape}, {"data_offsets", {begin, end}}};
    return "," + Json(name).dump(-1, ' ', false, Json::error_handler_t::replace) + ":" + item.dump();
}

}  // namespace

Result<Tensors> read_safetensors(const std::string& path) {
    const SharedBytes file = WEFT_TRY(map_file(path));
    const auto damaged = [&](std::string_view why) {
        return Error{fmt::format("'{}' is not a whole safetensors file: {}", path, why)};
    };
    uint64_t length = 0;
    if (file.data.size() < sizeof length) return damaged("it has no header");
    std::memcpy(&length, file.data.data(), sizeof length);
    if (length > std::min<uint64_t>(file.data.size() - sizeof length, kLongestHeader))
        return damaged("its header runs past its end");
    const size_t start = sizeof length + length;
    try {
        Result<Tensors> tensors = tensors_in(Json::parse(file.text().substr(sizeof length, length)),
                                             file.part(start, file.data.size() - start));
        return tensors ? std::move(tensors) : damaged(tensors.error().message);
    } catch (const Json::exception&) {
        return damaged("its header is malformed");
    }
}

SafetensorsLayout lay_out_safetensors(std::vector<TensorPlace>& places) {
    std::string header = std::string(sizeof(uint64_t), '\0') + R"({"__metadata__":{"weft":")";
    header += std::string(kMarkBytes, '0') + R"("})";
    uint64_t end = 0;
    for (TensorPlace& place : places) {
        if (const uint64_t gap = -end % kAlignment; gap != 0) {
            header += describe_place(fmt::format("padding at {}", end), Type::U8, {int64_t(gap)}, end, end + gap);
            end += gap;
        }
        uint64_t bytes = bytes_of(place.type);
        for (const int64_t extent : place.shape) bytes *= extent;
        header += describe_place(place.name, place.type, place.shape, end, end + bytes);
        place.offset = end;
        end += bytes;
    }
    header += "}";
    header.append(-header.size() % kAlignment, ' ');
    const uint64_t length = header.size() - sizeof length;
    std::memcpy(header.data(), &length, sizeof length);
    for (TensorPlace& place : places) place.offset += header.size();
    return {header, header.size() + end};
}

std::string safetensors_of(const Tensors& tensors) {
    std::vector<TensorPlace> places;
    for (const auto& [name, tensor] : tensors) places.push_back({name, tensor.type, tensor.shape});
    std::string file = lay_out_safetensors(places).header;
    for (const TensorPlace& place : places) {
        file.resize(place.offset);
        file += tensors.at(place.name).bytes.text();
    }
    return file;
}

}  // namespace weft
