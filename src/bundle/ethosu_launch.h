// The `driver_data` of an `ethosu` variant's functions, each of which is one phase of a run. Freestanding.
// A run or a copy takes the NPU's scratch as its first buffer; a copy takes its array as the second, and may take a
// scalar that says how many bytes into that buffer the array starts.
//
// A mixed variant also has machine code, whose modules and functions come before the others. Such a function is called
// as cpu_launch.h says, but its last scalars are one offset in bytes for each of its buffers. So it can work inside the
// NPU's scratch. The scalars of a run are an `EthosuSharedPort` for each tensor that it exchanges in that way.
// The `driver_data` of machine code is text for people: a line for each reason why it is not on the NPU.
#pragma once

#include <stdint.h>

#include "bundle/format.h"

namespace weft::bundle {

// NOLINTBEGIN(performance-enum-size): the format fixes the widths.
enum class EthosuPhase : uint32_t { CopyIn, Npu, CopyOut };

/// With the three that quantise or dequantise, the array is `f32`.
enum class EthosuConversion : uint32_t {
    None,
    Dequantise,
    QuantiseAsTorch,   ///< Times the reciprocal of the scale; ties go to even.
    QuantiseAsTflite,  ///< Divided by the scale; ties go away from zero.
    FromStart,         ///< For a state: its bytes are XORed with those after the record, so that zeros are its start.
};
// NOLINTEND(performance-enum-size)

/// The NPU's base pointers, as Vela numbers them.
namespace ethosu_region {
constexpr uint32_t kConstants = 0, kScratch = 1, kFastScratch = 2, kInputs = 3, kOutputs = 4, kCount = 5;
}

/// The function's module is an `EthosuHeader` and the commands. The compile specs follow this record: each is its key,
/// a zero, its length as an unaligned `u32`, and its value.
struct EthosuRun {
    EthosuPhase phase = EthosuPhase::Npu;
    uint32_t constants_module = 0;
    uint32_t region_bytes[ethosu_region::kCount] = {};
    uint32_t spec_count = 0;

    /// Whether the region is a part of the first buffer. Those lie there in order.
    static constexpr bool in_scratch(uint32_t region) {
        return region != ethosu_region::kConstants && region != ethosu_region::kFastScratch;
    }

    /// Where `region` starts in the first buffer. For `kCount`, that buffer's size.
    constexpr uint64_t offset_of(uint32_t region) const {
        uint64_t offset = 0;
        for (uint32_t before = 0; before < region; ++before) {
            if (!in_scratch(before)) continue;
            offset += (uint64_t{region_bytes[before]} + record::kNpuAlignment - 1) & -uint64_t{record::kNpuAlignment};
        }
        return offset;
    }
};

/// Moves a packed array of three axes to or from a region, where its rows may be padded or its axes in another order.
struct EthosuCopy {
    EthosuPhase phase = EthosuPhase::CopyIn;
    uint32_t run = 0;  ///< The function whose region it is.
    uint32_t region = 0;
    uint32_t offset = 0;
    uint32_t type = 0;  ///< The `ElementType` in the region.
    uint32_t bits = 0;  ///< Of an element there: its type's, or 4 for `i8` outputs packed low nibble first.
    uint32_t extents[3] = {};
    uint32_t strides[3] = {};  ///< In the region, in elements.
    EthosuConversion conversion = EthosuConversion::None;
    float scale = 0;
    int32_t zero_point = 0, min = 0, max = 0;
};

/// An input or an output that other steps use where it lies. Only a platform that keeps the scratch region in memory of
/// its own has to copy it.
struct EthosuSharedPort {
    static constexpr uint32_t kScalars = 3;

    int64_t is_output = 0;
    int64_t offset = 0;
    int64_t bytes = 0;
};

/// The COP1 header of Arm's core driver, in the one form that Weft stores. It keeps the commands aligned to 16.
struct EthosuHeader {
    static constexpr uint32_t kMagic = 0x31504F43;  // "COP1"
    static constexpr uint32_t kConfigAction = 1, kStreamAction = 2, kNoAction = 5;
    static constexpr uint32_t kMaxWords = (1U << 24U) - 1;

    constexpr EthosuHeader(uint32_t config_word, uint32_t id_word, uint32_t command_words)
        : config(config_word),
          id(id_word),
          stream_action(kStreamAction | command_words >> 16U << 8U | command_words << 16U) {}

    uint32_t magic = kMagic;
    uint32_t config_action = kConfigAction | 0x10U << 16U;
    uint32_t config, id;
    uint32_t padding[3] = {kNoAction, kNoAction, kNoAction};
    uint32_t stream_action;
};

}  // namespace weft::bundle
