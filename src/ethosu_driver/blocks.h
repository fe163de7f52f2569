// ExecuTorch's `vela_bin_stream`, in each form that it has had. Freestanding.
#pragma once

#include "ethosu_driver/bytes.h"
#include "weft/weft_ethosu.h"

namespace weft::ethosu {

/// Where a command stream has an input or an output. Its fields are as the file has them, unchecked.
struct PortRecord {
    static constexpr uint32_t kMostAxes = 6;

    int32_t extents[kMostAxes];
    int32_t element_bytes, offset, region;
};

struct PortRecords {
    uint32_t count = 0;
    uint32_t rank = PortRecord::kMostAxes;  ///< Or 4, before ExecuTorch 1.0.
    const uint8_t* records = nullptr;

    PortRecord operator[](uint32_t index) const;
};

/// Its bytes lie in the file, or where `find` said.
struct Blocks {
    Bytes payload, constants;
    uint32_t scratch_bytes = 0;
    PortRecords inputs, outputs;
    uint32_t persistent_bytes = 0;
    Bytes persistent_start;  ///< Empty for zeros. Otherwise it has `persistent_bytes`.

    /// Until it had six axes, ExecuTorch transposed images as it copied them.
    bool has_channels_last() const { return outputs.count != 0 && outputs.rank == 4; }
};

bool is_vela_stream(Bytes bytes);

/// `find` may be null. Fails with WEFT_NOT_FOUND for an external block that it does not give, and otherwise with
/// WEFT_INVALID_BUNDLE. The message starts with "its".
weft_status read_blocks(Bytes bytes, weft_ethosu_find find, void* context, Blocks& blocks, weft_error* error);

}  // namespace weft::ethosu
