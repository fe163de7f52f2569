// Reads a bundle in place. Freestanding: no allocation and no library.
#pragma once

#include "bundle/format.h"

namespace weft::bundle {

/// Records that may be longer than this reader knows.
template <typename Record>
struct Table {
    struct Iterator {
        const uint8_t* at;
        uint32_t stride;

        const Record& operator*() const { return *reinterpret_cast<const Record*>(at); }
        void operator++() { at += stride; }
        bool operator!=(const Iterator& other) const { return at != other.at; }
    };

    const uint8_t* data = nullptr;
    uint32_t count = 0;
    uint32_t stride = sizeof(Record);

    const uint8_t* address(uint32_t index) const { return data + size_t{index} * stride; }
    const Record& operator[](uint32_t index) const { return *reinterpret_cast<const Record*>(address(index)); }
    Table operator[](record::Range range) const { return {address(range.first), range.count, stride}; }
    Iterator begin() const { return {data, stride}; }
    Iterator end() const { return {address(count), stride}; }
};

/// In the order of `SectionKind`.
struct Sections {
    Table<char> strings;
    Table<uint8_t> blobs;
    Table<uint32_t> words;
    Table<record::Entry> entries;
    Table<record::Parameter> parameters;
    Table<record::Extent> extents;
    Table<record::Dimension> dimensions;
    Table<record::Step> steps;
    Table<record::Check> checks;
    Table<record::Variant> variants;
    Table<record::Layout> layouts;
    Table<record::Module> modules;
    Table<record::Function> functions;
    Table<record::Dispatch> dispatches;
    Table<record::Constant> constants;
    Table<record::Weights> weights;  ///< One, or none.
};

/// Once `open` has succeeded, every index in every record may be followed with no further check.
struct Reader : Sections {
    /// `bytes` is aligned to 8 and outlives the reader. Returns null, or what is wrong.
    const char* open(const uint8_t* bytes, size_t whole_size);

    const char* string(record::String offset) const { return &strings[offset]; }

    /// Whether these are the weights that the bundle was built with.
    bool owns_weights(const uint8_t* bytes, size_t size) const;

    const record::Header* header = nullptr;
    const uint8_t* weight_bytes = nullptr;  ///< Null unless they follow the bundle.
};

/// `parameter` is one of `reader.parameters`.
inline record::QuantisedParameter with_quantisation(const Reader& reader, const record::Parameter& parameter) {
    if (reader.parameters.stride < sizeof(record::QuantisedParameter)) return {parameter};
    return reinterpret_cast<const record::QuantisedParameter&>(parameter);
}

/// How many of a step's `a`, `b` and `c` are registers.
constexpr uint32_t register_operands(PlanOp op) {
    if (op < PlanOp::Add) return 0;
    return op == PlanOp::Select ? 3 : is_loop(op) || op >= PlanOp::ToFloat ? 1 : 2;
}

}  // namespace weft::bundle
