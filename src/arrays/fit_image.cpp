#include "arrays/fit_image.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace weft::arrays {
namespace {

constexpr uint32_t kByteToWord = 257;  // 255 * 257 = 65535

uint32_t white_of(Type depth) { return depth == Type::U8 ? UINT8_MAX : UINT16_MAX; }
bool is_channel_count(std::optional<int64_t> extent) { return extent && *extent >= 1 && *extent <= 4; }
bool has_alpha(int64_t channels) { return channels % 2 == 0; }
bool has_colour(int64_t channels) { return channels >= 3; }

uint32_t sample_of(const Array& image, size_t index) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(image.bytes.data());
    return image.type == Type::U8 ? bytes[index] : bytes[2 * index] | bytes[2 * index + 1] << 8U;
}

Error would_lose(std::string_view what) {
    return {fmt::format("that would lose its {}", what), {}, "pass --lossy to convert it all the same"};
}

/// A constant of 1 to 4 marks the channels. Where both ends or neither has one, sizes and then names decide.
bool channels_first(const Signature& signature, int64_t image_height) {
    const Extent& first = signature.extents.front();
    const Extent& last = signature.extents.back();
    if (is_channel_count(first.constant) != is_channel_count(last.constant)) return is_channel_count(first.constant);
    if (first.constant) return *first.constant != image_height;
    const auto begins = [](const Extent& extent, std::string_view letters) {
        return extent.text.find_first_of(letters) == 0;
    };
    if (begins(first, "Hh")) return false;
    return last.constant || begins(last, "Ww") || begins(signature.extents[1], "Hh") ||
           (begins(first, "Cc") && !begins(last, "Cc"));
}

Result<Array> with_channels(Array image, int64_t wanted, bool lossy) {
    const int64_t channels = image.shape[2];
    if (channels == wanted) return image;
    Array result = WEFT_TRY(Array::zeros(image.type, {image.shape[0], image.shape[1], wanted}));
    const uint32_t white = white_of(image.type);
    for (size_t from = 0, to = 0; from < image.size(); from += channels) {
        uint32_t rgb[3];
        for (size_t c = 0; c < 3; ++c) rgb[c] = sample_of(image, from + (has_colour(channels) ? c : 0));
        const uint32_t alpha = has_alpha(channels) ? sample_of(image, from + channels - 1) : white;
        if (!lossy && !has_alpha(wanted) && alpha != white) return would_lose("transparency");
        if (has_colour(wanted)) {
            for (const uint32_t value : rgb) result.set(to++, {image.type, value});
        } else {
            if (!lossy && (rgb[0] != rgb[1] || rgb[1] != rgb[2])) return would_lose("colour");
            result.set(to++, {image.type, (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000});  // BT.601
        }
        if (has_alpha(wanted)) result.set(to++, {image.type, alpha});
    }
    return result;
}

Result<Scalar> convert_sample(uint32_t sample, Type depth, Type type, bool lossy) {
    const uint32_t white = white_of(depth);
    if (is_float(type)) return Scalar::of_float(type, static_cast<double>(sample) / white);
    if (type == Type::Bool) {
        if (!lossy && sample != 0 && sample != white) return would_lose("shades between black and white");
        return Scalar::of_bool(sample > white / 2);
    }
    if (type == Type::U16) return Scalar::of_int(type, sample * kByteToWord);
    if (type == Type::U8) {
        if (!lossy && sample % kByteToWord != 0) return would_lose("low 8 bits");
        return Scalar::of_int(type, (sample + kByteToWord / 2) / kByteToWord);
    }
    if (sample > Scalar::highest(type).bits) return Error{fmt::format("it holds the value {}", sample)};
    return Scalar::of_int(type, sample);
}

Result<Array> with_type(Array image, Type type, bool lossy) {
    if (image.type == type) return image;
    Array result = WEFT_TRY(Array::zeros(type, image.shape));
    std::vector<std::optional<Scalar>> converted(white_of(image.type) + 1);
    for (size_t i = 0, count = image.size(); i < count; ++i) {
        const uint32_t sample = sample_of(image, i);
        if (!converted[sample]) converted[sample] = WEFT_TRY(convert_sample(sample, image.type, type, lossy));
        result.set(i, *converted[sample]);
    }
    return result;
}

Error no_image_shape() { return {"an image is [H, W], or [H, W, C] or [C, H, W] with 1 to 4 channels"}; }

/// Resamples the first axis of an image with a triangle filter, and makes it the second.
Array resized_and_turned(const Array& image, int64_t rows) {
    const int64_t old_rows = image.shape[0];
    const int64_t row_samples = image.shape[1] * image.shape[2];
    Array result = *Array::zeros(image.type, {image.shape[1], rows, image.shape[2]});
    const double step = static_cast<double>(old_rows) / static_cast<double>(rows);
    const double reach = std::max(step, 1.0);
    for (int64_t y = 0; y < rows; ++y) {
        const double centre = (static_cast<double>(y) + 0.5) * step - 0.5;
        std::vector<double> totals(row_samples);
        double weights = 0;
        for (auto from = static_cast<int64_t>(std::max(std::ceil(centre - reach), 0.0));
             from < old_rows && static_cast<double>(from) < centre + reach; ++from) {
            const double weight = 1 - std::abs(static_cast<double>(from) - centre) / reach;
            for (int64_t i = 0; i < row_samples; ++i) totals[i] += weight * sample_of(image, from * row_samples + i);
            weights += weight;
        }
        for (int64_t i = 0, channels = image.shape[2]; i < row_samples; ++i)
            result.set((i / channels * rows + y) * channels + i % channels,
                       Scalar::of_int(image.type, std::lround(totals[i] / weights)));
    }
    return result;
}

/// A model's input: a batch of one, which may have a fixed size.
Result<Array> image_to_batch(Array image, Signature signature, bool lossy) {
    signature.extents.erase(signature.extents.begin());
    const size_t rows_axis = channels_first(signature, image.shape[0]) ? 1 : 0;
    const int64_t height = signature.extents[rows_axis].constant.value_or(image.shape[0]);
    const int64_t width = signature.extents[rows_axis + 1].constant.value_or(image.shape[1]);
    if (height != image.shape[0] || width != image.shape[1]) {
        constexpr int64_t kLongestSide = 1 << 14;
        if (std::min(height, width) < 1 || std::max(height, width) > kLongestSide) return no_image_shape();
        if (!lossy) return Error{"it has another size", {}, "pass --lossy to resize it"};
        image = resized_and_turned(resized_and_turned(image, height), width);
    }
    image = WEFT_TRY(image_to_array(std::move(image), signature, lossy));
    image.shape.insert(image.shape.begin(), 1);
    return image;
}

Rendering render_floats(const Array& array, Type depth) {
    Rendering rendering{*Array::zeros(depth, array.shape)};
    for (size_t i = 0, count = array.size(); i < count; ++i) {
        const double value = array.get(i).as_float() * white_of(depth);
        const double sample = std::isnan(value) ? 0 : std::clamp<double>(std::nearbyint(value), 0, white_of(depth));
        if (sample != std::nearbyint(value)) ++rendering.clamped;
        rendering.image.set(i, {depth, static_cast<uint64_t>(sample)});
    }
    return rendering;
}

Result<Rendering> render_integers(const Array& array) {
    if (array.type == Type::U8 || array.type == Type::U16) return Rendering{array};
    Type depth = Type::U8;
    for (size_t i = 0, count = array.size(); i < count; ++i) {
        const Scalar value = array.get(i);
        if (value.bits > UINT8_MAX) depth = Type::U16;
        if (value.bits > UINT16_MAX) {
            return Error{fmt::format("element {} is {}, and an image holds 0 to 65535",
                                     describe(position_of(i, array.shape)), value.to_string())};
        }
    }
    Rendering rendering{*Array::zeros(depth, array.shape)};
    const uint64_t scale = array.type == Type::Bool ? UINT8_MAX : 1;
    for (size_t i = 0, count = array.size(); i < count; ++i) rendering.image.set(i, {depth, array.get(i).bits * scale});
    return rendering;
}

/// Whether a result is to be read as [C, H, W].
Result<bool> result_is_planar(const Shape& shape, const Signature& signature) {
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return Error{"an image cannot be empty"};
    if (shape.size() == 2) return false;
    if (shape.size() != 3) return no_image_shape();
    if (is_channel_count(shape[0]) && is_channel_count(shape[2])) return channels_first(signature, shape[0]);
    if (!is_channel_count(shape[0]) && !is_channel_count(shape[2])) return no_image_shape();
    return is_channel_count(shape[0]);
}

}  // namespace

Result<Array> image_to_array(Array image, const Signature& signature, bool lossy) {
    const size_t rank = signature.extents.size();
    if (rank == 4 && signature.extents[0].constant.value_or(1) == 1)
        return image_to_batch(std::move(image), signature, lossy);
    if (rank != 2 && rank != 3) return no_image_shape();
    const int64_t height = image.shape[0];
    const int64_t width = image.shape[1];
    const bool planar = rank == 3 && channels_first(signature, height);
    const int64_t channels = rank == 2 ? 1 : signature.extents[planar ? 0 : 2].constant.value_or(image.shape[2]);
    if (!is_channel_count(channels)) return no_image_shape();

    image = WEFT_TRY(with_channels(std::move(image), channels, lossy));
    if (planar) image = gather(image, {channels, height, width}, {1, width * channels, channels});
    image.shape.resize(rank);
    if (!signature.is_quantised || !is_signed(signature.type) || bytes_of(signature.type) > 2)
        return with_type(std::move(image), signature.type, lossy);
    // A model's quantised range runs from black to white.
    const int bits = bits_of(signature.type);
    image = WEFT_TRY(with_type(std::move(image), integer_type(bits, false), lossy));
    for (size_t top = bits / 8 - 1; top < image.bytes.size(); top += bits / 8) image.bytes[top] ^= '\x80';
    image.type = signature.type;
    return image;
}

Status check_fits_image(const Shape& shape, const Signature& signature) {
    const Result<bool> is_planar = result_is_planar(shape, signature);
    return is_planar ? Status(Ok{}) : is_planar.error();
}

Result<Rendering> array_to_image(const Array& array, const Signature& signature, Type float_depth) {
    const bool planar = WEFT_TRY(result_is_planar(array.shape, signature));
    Rendering rendering = WEFT_TRY(is_float(array.type) ? render_floats(array, float_depth) : render_integers(array));
    const Shape& shape = array.shape;
    if (planar) {
        rendering.image = gather(rendering.image, {shape[1], shape[2], shape[0]}, {shape[2], 1, shape[1] * shape[2]});
    }
    rendering.image.shape.resize(3, 1);
    return rendering;
}

Result<Array> to_opaque_8_bit(Array image, bool lossy) {
    const int64_t channels = has_colour(image.shape[2]) ? 3 : 1;
    image = WEFT_TRY(with_channels(std::move(image), channels, lossy));
    return with_type(std::move(image), Type::U8, true);
}

}  // namespace weft::arrays
