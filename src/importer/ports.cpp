#include "importer/ports.h"

#include <algorithm>
#include <cmath>

#include "ethosu_driver/arrange.h"
#include "ethosu_driver/copy.h"
#include "ethosu_driver/stream.h"

namespace weft::importer {
namespace {

using bundle::ElementType;
using bundle::EthosuCopy;
using bundle::EthosuPhase;

std::string text_of(const std::vector<int32_t>& shape) {
    std::string text;
    for (const int32_t extent : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", extent);
    return "[" + text + "]";
}

ethosu::Extents extents_of(const std::vector<int32_t>& shape) { return {shape.data(), shape.size()}; }

bool arrange(EthosuCopy& copy, const Part& part, const Port& port, const Tensor& tensor) {
    element_count(tensor.shape);  // These refuse a malformed shape by name.
    element_count(port.shape);
    return arrange(copy, extents_of(port.shape), extents_of(tensor.shape), part.channels_last);
}

}  // namespace

uint32_t element_count(const std::vector<int32_t>& shape) {
    if (shape.size() > WEFT_MAX_RANK) refuse("it has a tensor of {} axes", shape.size());
    const uint32_t count = extents_of(shape).count();
    if (count == 0) refuse("it has a tensor of shape {}", text_of(shape));
    return count;
}

uint64_t byte_count(const Tensor& tensor) {
    return uint64_t{element_count(tensor.shape)} * bundle::element_bytes(tensor.type);
}

EthosuCopy copy_for(EthosuPhase phase, const Part& part, const Port& port, const Tensor& tensor,
                    const std::string& what) {
    const auto type = static_cast<weft_type>(tensor.type);
    const uint32_t size = weft_type_size(type);
    if (tensor.type >= ElementType::F16) refuse("{} is {}, which the NPU cannot take", what, weft_type_name(type));
    EthosuCopy copy = {.phase = phase,
                       .region = static_cast<uint32_t>(port.region),
                       .offset = static_cast<uint32_t>(port.offset),
                       .type = type,
                       .bits = 8 * size};
    if (port.element_bytes != static_cast<int32_t>(size) || !arrange(copy, part, port, tensor)) {
        refuse("{} is {}{}, but the NPU has {} with elements of {} bytes", what, weft_type_name(type),
               text_of(tensor.shape), text_of(port.shape), port.element_bytes);
    }
    if (copy.region >= bundle::ethosu_region::kCount || !bundle::EthosuRun::in_scratch(copy.region))
        refuse("{} lies in {} (region {})", what, ethosu::region_name(copy.region), port.region);
    const uint64_t limit = copy.region == bundle::ethosu_region::kScratch ? part.scratch_bytes : INT32_MAX;
    if (port.offset < 0 || ethosu::region_end(copy) > limit) {
        refuse("{} lies at bytes {} to {} of {}, which has {}", what, port.offset,
               port.offset + static_cast<int64_t>(ethosu::region_end(copy) - copy.offset),
               ethosu::region_name(copy.region), limit);
    }
    return copy;
}

std::optional<uint64_t> offset_as_array(const Part& part, const Port& port, const Tensor& tensor) {
    const EthosuCopy copy = copy_for(EthosuPhase::CopyOut, part, port, tensor, "a tensor");
    // The NPU's true may be any byte but 0.
    const bool is_array = copy.region == bundle::ethosu_region::kScratch && tensor.type != ElementType::Bool &&
                          element_count(port.shape) == copy.extents[2] && copy.strides[2] == 1 &&
                          copy.extents[2] == element_count(tensor.shape) && copy.offset % port.element_bytes == 0;
    return is_array ? std::optional<uint64_t>(copy.offset) : std::nullopt;
}

bool can_convert(ElementType type) {
    using enum ElementType;
    return type == I8 || type == I16 || type == I32 || type == U8 || type == U16;
}

void convert_with(const Conversion& conversion, EthosuCopy& copy) {
    copy.conversion = conversion.kind;
    if (!ethosu::is_well_formed(copy)) refuse("its {} does not suit the NPU's tensor", conversion.name);
    const uint32_t bits = 8 * weft_type_size(copy.type);
    const int64_t least = copy.type <= WEFT_I64 ? -(int64_t{1} << (bits - 1)) : 0;
    const int64_t greatest = least + (int64_t{1} << bits) - 1;
    copy.scale = conversion.scale;
    copy.zero_point = static_cast<int32_t>(conversion.zero_point);
    copy.min = static_cast<int32_t>(std::clamp(conversion.min, least, greatest));
    copy.max = static_cast<int32_t>(std::clamp(conversion.max, least, greatest));
    if (!std::isfinite(copy.scale) || copy.scale <= 0 || copy.zero_point != conversion.zero_point ||
        copy.min > copy.max) {
        refuse("its {} has the scale {}, the zero point {} and the range {} to {}", conversion.name, conversion.scale,
               conversion.zero_point, copy.min, copy.max);
    }
}

}  // namespace weft::importer
