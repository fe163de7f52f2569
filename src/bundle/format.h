// The bytes of a bundle; docs/bundle.md explains them. Records only ever grow at their ends. Freestanding.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <bit>

#include "bundle/vocabulary.h"

namespace weft::bundle::record {

static_assert(std::endian::native == std::endian::little, "records are little-endian, and are read in place");

constexpr uint8_t kMagic[8] = {0x89, 'W', 'F', 'B', '\r', '\n', 0x1A, '\n'};
constexpr uint32_t kVersion = 1;
constexpr uint32_t kAlignment = 8;         ///< Of the file, each section and each blob.
constexpr uint32_t kNpuAlignment = 16;     ///< Of an Ethos-U module, which the NPU reads in place.
constexpr uint32_t kImageAlignment = 64;   ///< Of an x86-64 or AArch64 module, so that it can run in place.
constexpr uint32_t kWeightAlignment = 64;  ///< Of the weights, and of each constant in them.
constexpr uint32_t kMaxRank = 8;

using String = uint32_t;  ///< An offset into `Strings`.

/// Consecutive records of the section that the field names.
struct Range {
    uint32_t first, count;
};

struct Fingerprint {
    uint8_t bytes[32];
};

/// The section table follows it.
struct Header {
    uint8_t magic[8];
    uint32_t version;
    uint32_t checksum;  ///< CRC-32 of everything after this field.
    uint32_t file_bytes;
    uint32_t section_count;
    Fingerprint fingerprint;  ///< SHA-256 of everything after the header.
};
constexpr size_t kChecksumStart = offsetof(Header, file_bytes);

// NOLINTNEXTLINE(performance-enum-size): the format fixes the width.
enum class SectionKind : uint32_t {
    Strings,
    Blobs,
    Words,
    Entries,
    Parameters,
    Extents,
    Dimensions,
    Steps,
    Checks,
    Variants,
    Layouts,
    Modules,
    Functions,
    Dispatches,
    Constants,
    Weights,
};
constexpr uint32_t kSectionKinds = static_cast<uint32_t>(SectionKind::Weights) + 1;

constexpr uint32_t kRequired = 1;  ///< A reader that does not know the section must refuse the bundle.

struct Section {
    SectionKind kind;
    uint32_t flags;
    uint32_t offset;
    uint32_t count;
    uint32_t record_bytes;
    uint32_t reserved;
};

struct Entry {
    String name;
    uint32_t version;
    Range parameters, dimensions, steps, checks, bounds_checks, variants;
    Fingerprint fingerprint;  ///< Of the family.
};

struct Parameter {
    String name;
    uint32_t role, type;
    Range extents;
};

/// What a parameter's record has grown into. One that is too short for it is not quantised.
struct QuantisedParameter {
    Parameter parameter;
    uint32_t scale;  ///< The bits of an `f32`.
    int32_t zero_point;
};

struct Extent {
    uint32_t value;
    String text;
};

struct Dimension {
    String name;
    uint32_t parameter, axis;
};

struct Step {
    uint32_t op, a, b, c;
    int64_t value;
};

struct Check {
    uint32_t condition;
    String message;
    Range values;  ///< Words.
};

struct Variant {
    Features features;
    uint32_t subgroup_size;
    String target, profile;
    uint32_t reserved;
    Range modules, functions, layouts, steps, guards;
    Range scratch;  ///< Words.
    Range dispatches;
    Fingerprint fingerprint;
};

struct Layout {
    uint32_t dense_axes, alignment, stride_multiple;
};

struct Module {
    uint32_t format;
    Range bytes;  ///< A blob.
    Fingerprint fingerprint;
};

struct Function {
    String name, label;
    uint32_t module, code_offset;
    uint32_t group[3];
    uint32_t static_shared_bytes;
    Range buffer_written, scalar_types;  ///< Blobs.
    Range dynamic_shared;                ///< Words, in pairs: the counting scalar, and an element's bytes.
    Range driver_data;                   ///< A blob.
};

constexpr uint32_t kScratchBit = 1U << 31U;
constexpr uint32_t kConstantBit = 1U << 30U;

struct Dispatch {
    uint32_t function;
    uint32_t grid[3];
    Range buffers;  ///< Words: a parameter's index; or with their bits, a scratch buffer's or a constant's.
    Range scalars;  ///< Words.
};

struct Constant {
    uint64_t offset, bytes;  ///< In the weights.
    String file, name;       ///< This and the rest say where it came from. A runtime needs none of it.
    uint32_t type, block;
    Range shape, axes;  ///< Words.
};

/// The weights follow the bundle, or have a file of their own.
struct Weights {
    uint64_t bytes;
    String file;
    uint32_t reserved;
    uint8_t start[64];  ///< Their first bytes, which hold a hash of the rest.
};

/// Where the weights begin, if they follow a bundle of that length.
constexpr uint64_t weights_offset(uint64_t file_bytes) {
    return (file_bytes + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment;
}

/// The CRC-32 of zlib and PNG.
uint32_t checksum(const uint8_t* bytes, size_t size);

}  // namespace weft::bundle::record
