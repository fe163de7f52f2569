#include "call_key.h"

#include <algorithm>

#include "lane.h"

namespace weft::python {
namespace {

enum class Packing : uint8_t { Packed, Gaps, Scattered };

Packing packing_of(const Placement& placement) {
    constexpr int64_t kMostChannels = 4;
    if (std::count(placement.extents.begin(), placement.extents.begin() + placement.rank, 0) > 0)
        return Packing::Packed;
    int64_t packed = 1;
    for (uint32_t axis = placement.rank; axis-- > 0;) {
        if (placement.extents[axis] > 1 && placement.strides[axis] != packed)
            return packed > kMostChannels && placement.strides[axis] >= 0 ? Packing::Gaps : Packing::Scattered;
        packed *= placement.extents[axis];
    }
    return Packing::Packed;
}

/// Returns the first address of an array, and the one after its last.
std::pair<uintptr_t, uintptr_t> span_of(const Placement& placement) {
    const int64_t bytes = weft_type_size(placement.type);
    std::pair span = {placement.address, placement.address + bytes};
    for (uint32_t axis = 0; axis < placement.rank; ++axis) {
        const int64_t reach = (placement.extents[axis] - 1) * placement.strides[axis] * bytes;
        (reach < 0 ? span.first : span.second) += reach;
    }
    return span;
}

/// The runtime would stage an input that is misaligned, or that the call overwrites.
bool can_read_in_place(const Signature& signature, const std::vector<Argument>& arguments, const Placement& input) {
    const auto own = span_of(input);
    for (size_t i = 0; i < arguments.size(); ++i) {
        if (arguments[i].framework == nullptr || signature.parameters[i].role == WEFT_INPUT) continue;
        const auto written = span_of(arguments[i].loan.placement);
        if (written.first < own.second && own.first < written.second) return false;
    }
    return input.rank < WEFT_MAX_RANK && input.address % std::max(weft_type_size(input.type), 1U) == 0;
}

}  // namespace

CallKey key_of(const Signature& signature, const std::vector<SizeSource>& sources,
               const std::vector<Argument>& arguments, const OpenDevice& home, const OpenDevice& device) {
    CallKey key;
    key.sizes.reserve(sources.size());
    for (const SizeSource& source : sources) {
        const Argument& argument = arguments[source.parameter];
        key.sizes.push_back(source.axis ? argument.loan.placement.extents.at(*source.axis)
                                        : signature.scalar(source.parameter, argument.value).value.i);
    }
    bool takes_views = !sources.empty() && std::string_view(device.info.target) == "cpu";
    for (uint32_t i = 0; i < arguments.size() && device.reaches(home.cuda_index); ++i) {
        const Placement& placement = arguments[i].loan.placement;
        const Packing packing = packing_of(placement);
        if (packing == Packing::Packed) continue;
        key.has_gaps = key.has_gaps || packing == Packing::Gaps;
        if (signature.parameters[i].role != WEFT_INPUT) {
            takes_views = takes_views && packing != Packing::Gaps;
            continue;
        }
        takes_views = takes_views && can_read_in_place(signature, arguments, placement);
        key.views.emplace_back(i, std::vector(placement.strides.begin(), placement.strides.begin() + placement.rank));
    }
    if (!takes_views) key.views.clear();
    return key;
}

}  // namespace weft::python
