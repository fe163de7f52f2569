#include "bundler/weights.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

#include "bundle/format.h"

namespace weft {
namespace {

std::vector<int64_t> packed_shape(const bundle::Constant& constant) {
    std::vector<int64_t> shape;
    for (const uint32_t axis : constant.axes) shape.push_back(constant.shape[axis]);
    if (constant.block == 0) return shape;
    shape.insert(shape.begin(), (shape.back() + constant.block - 1) / constant.block);
    shape.back() = constant.block;
    return shape;
}

/// A few elements of the layout's last axis go through all the other axes at a time, so that reads stay in the cache.
template <size_t kBytes>
void permute(const bundle::Constant& constant, const uint8_t* from, uint8_t* to) {
    constexpr uint64_t kTogether = 16;
    std::vector<uint64_t> strides(constant.shape.size(), 1);
    for (size_t axis = strides.size() - 1; axis-- > 0;) strides[axis] = strides[axis + 1] * constant.shape[axis + 1];
    const uint64_t columns = constant.shape[constant.axes.back()];
    const uint64_t column_stride = strides[constant.axes.back()];
    const uint64_t pitch = constant.block != 0 ? constant.block : columns;
    const std::span outer = std::span(constant.axes).first(constant.axes.size() - 1);
    uint64_t rows = 1;
    for (const uint32_t axis : outer) rows *= constant.shape[axis];

    for (uint64_t first = 0, count = 0; first < columns; first += count) {
        count = std::min({column_stride == 1 ? pitch : kTogether, columns - first, pitch - first % pitch});
        std::vector<uint32_t> place(outer.size());
        uint64_t source = first * column_stride;
        for (uint64_t row = 0; row < rows; ++row) {
            uint8_t* target = to + ((first / pitch * rows + row) * pitch + first % pitch) * kBytes;
            for (uint64_t i = 0; i < count; ++i)
                std::memcpy(target + i * kBytes, from + (source + i * column_stride) * kBytes, kBytes);
            for (size_t i = outer.size(); i-- > 0;) {
                source += strides[outer[i]];
                if (++place[i] < constant.shape[outer[i]]) break;
                source -= strides[outer[i]] * std::exchange(place[i], 0);
            }
        }
    }
}

void pack(const bundle::Constant& constant, const Tensor& tensor, uint8_t* to) {
    if (constant.block == 0 && std::ranges::is_sorted(constant.axes)) {
        std::ranges::copy(tensor.bytes.data, to);
        return;
    }
    const int bytes = bytes_of(tensor.type);
    (bytes == 1   ? permute<1>
     : bytes == 2 ? permute<2>
     : bytes == 4 ? permute<4>
                  : permute<8>)(constant, tensor.bytes.data.data(), to);
}

void copy_out_of_files(Tensors& tensors) {
    for (auto& [name, tensor] : tensors) tensor.bytes = SharedBytes::of(std::string(tensor.bytes.text()));
}

/// A hash of all that follows the mark.
std::string mark_of(std::span<const uint8_t> weights) {
    const auto rest = weights.subspan(kMarkOffset + kMarkBytes);
    const XXH128_hash_t hash = XXH3_128bits(rest.data(), rest.size());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64).substr(0, kMarkBytes);
}

std::string spell(Type type, const auto& shape) { return fmt::format("{}[{}]", name_of(type), fmt::join(shape, ", ")); }

template <typename Visit>
void for_each_constant(bundle::Bundle& bundle, Visit visit) {
    for (bundle::Entry& entry : bundle.entries) {
        for (bundle::Variant& variant : entry.variants) std::ranges::for_each(variant.constants, visit);
    }
}

}  // namespace

bool is_undamaged(const SharedBytes& weights) {
    return weights.text().substr(kMarkOffset, kMarkBytes) == mark_of(weights.data);
}

void WeightStore::hold(const std::string& path, Tensors tensors, const std::vector<std::string>& origins) {
    const std::scoped_lock locked(mutex_);
    paths_.insert(paths_.end(), origins.begin(), origins.end());
    files_[std::filesystem::path(path).lexically_normal().string()] = std::move(tensors);
}

void WeightStore::keep_copies() {
    const std::scoped_lock locked(mutex_);
    if (std::exchange(keeps_copies_, true)) return;
    for (auto& [path, tensors] : files_) copy_out_of_files(tensors);
}

std::vector<std::string> WeightStore::paths() {
    const std::scoped_lock locked(mutex_);
    return paths_;
}

Result<Tensor> WeightStore::find(const bundle::Constant& constant) {
    if (!files_.contains(constant.file)) {
        Tensors tensors = WEFT_TRY(read_safetensors(constant.file));
        if (keeps_copies_) copy_out_of_files(tensors);
        files_[constant.file] = std::move(tensors);
        paths_.push_back(constant.file);
    }
    const Tensors& tensors = files_.at(constant.file);
    const auto found = tensors.find(constant.name);
    if (found == tensors.end())
        return Error{fmt::format("'{}' has no array '{}' of a type that Weft has", constant.file, constant.name)};
    const Tensor& tensor = found->second;
    const auto type = static_cast<Type>(constant.type);
    if (tensor.type == type && std::ranges::equal(tensor.shape, constant.shape)) return tensor;
    return Error{fmt::format("'{}' in '{}' is {}, not {}", constant.name, constant.file,
                             spell(tensor.type, tensor.shape), spell(type, constant.shape))};
}

Result<Tensor> WeightStore::read(const graph::Stage& stage) {
    const std::scoped_lock locked(mutex_);
    return find(graph::constant_of(stage));
}

Status WeightStore::check(const Sources& sources, const graph::Entry& entry) {
    const std::scoped_lock locked(mutex_);
    for (const graph::Stage& stage : entry.stages) {
        if (!stage.stored) continue;
        if (const Result<Tensor> found = find(graph::constant_of(stage)); !found)
            return Error{sources.describe({found.error().message, stage.location})};
    }
    return Ok{};
}

Result<SharedBytes> WeightStore::link(bundle::Bundle& bundle) {
    std::set<bundle::Constant> distinct;
    for_each_constant(bundle, [&](const bundle::Constant& constant) { distinct.insert(constant); });
    if (distinct.empty()) return SharedBytes{};
    const std::vector constants(distinct.begin(), distinct.end());
    std::vector<TensorPlace> places;
    for (const bundle::Constant& constant : constants) {
        places.push_back({fmt::format("{} {}", places.size(), constant.name), static_cast<Type>(constant.type),
                          packed_shape(constant)});
    }
    places.push_back({"end", Type::U8, {1}});  // So that even an empty constant lies inside.
    const SafetensorsLayout layout = lay_out_safetensors(places);

    const std::scoped_lock locked(mutex_);
    if (!packed_.contains(constants)) {
        constexpr std::align_val_t kAlignment{bundle::record::kWeightAlignment};
        const std::shared_ptr<uint8_t> bytes(new (kAlignment) uint8_t[layout.bytes](),
                                             [](uint8_t* start) { operator delete[](start, kAlignment); });
        std::ranges::copy(layout.header, bytes.get());
        for (size_t i = 0; i < constants.size(); ++i)
            pack(constants[i], WEFT_TRY(find(constants[i])), bytes.get() + places[i].offset);
        std::ranges::copy(mark_of({bytes.get(), layout.bytes}), bytes.get() + kMarkOffset);
        packed_[constants] = {bytes, {bytes.get(), layout.bytes}};
    }
    const SharedBytes& weights = packed_.at(constants);
    for_each_constant(bundle, [&](bundle::Constant& constant) {
        constant.offset = places[std::ranges::lower_bound(constants, constant) - constants.begin()].offset;
        constant.file = std::filesystem::path(constant.file).filename().string();
    });
    bundle.weights.bytes = layout.bytes;
    std::copy_n(weights.data.begin(), bundle.weights.start.size(), bundle.weights.start.begin());
    return weights;
}

}  // namespace weft
