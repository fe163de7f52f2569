#include "bundle/writer.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <type_traits>

#include "bundle/reader.h"
#include "support/sha256.h"

namespace weft::bundle {
namespace {

using Bytes = std::vector<uint8_t>;
using record::Range;
using record::SectionKind;

template <typename Record>
void append(Bytes& bytes, const Record& item) {
    static_assert(std::has_unique_object_representations_v<Record>, "padding would make the bytes irreproducible");
    const auto* start = reinterpret_cast<const uint8_t*>(&item);
    bytes.insert(bytes.end(), start, start + sizeof item);
}

size_t aligned(size_t size, size_t alignment = record::kAlignment) {
    return (size + alignment - 1) / alignment * alignment;
}

uint32_t alignment_of(Format format) {
    if (format == Format::X86_64 || format == Format::AArch64) return record::kImageAlignment;
    return format == Format::EthosU ? record::kNpuAlignment : record::kAlignment;
}

record::Fingerprint fingerprint_of(const Bytes& bytes) {
    record::Fingerprint fingerprint = {};
    std::memcpy(fingerprint.bytes, sha256(bytes.data(), bytes.size()).data(), sizeof fingerprint.bytes);
    return fingerprint;
}

class Writer {
  public:
    /// Everything after the header.
    Bytes body_of(const Bundle& bundle) {
        // In the order of the weights, so that bundles that share those number their constants alike.
        std::map<std::pair<uint64_t, Constant>, Constant> all;
        for (const Entry& entry : bundle.entries) {
            for (const Variant& variant : entry.variants) {
                for (const Constant& constant : variant.constants) all[{constant.offset, constant}] = constant;
            }
        }
        for (const auto& [place, constant] : all) number_of(constant);
        list(SectionKind::Entries, bundle.entries);
        if (!all.empty()) {
            // Before linking there is room for anything.
            record::Weights weights{bundle.weights.bytes != 0 ? bundle.weights.bytes : UINT64_MAX,
                                    string(bundle.weights.file)};
            std::memcpy(weights.start, bundle.weights.start.data(), sizeof weights.start);
            add(SectionKind::Weights, std::vector{weights});
        }
        return body();
    }

  private:
    struct Section {
        Bytes bytes;
        uint32_t record_bytes = 1;
        uint32_t alignment = record::kAlignment;
    };

    /// A part's fingerprint is that of a body that holds it alone, so its neighbours cannot change it.
    template <typename Part>
    static record::Fingerprint fingerprint_alone(SectionKind kind, const Part& part) {
        Writer alone;
        alone.add(kind, std::vector{alone.contents(part)});
        return fingerprint_of(alone.body());
    }

    Bytes body() const {
        uint32_t used = 0;
        for (const Section& section : sections_) used += section.bytes.empty() ? 0 : 1;
        Bytes table;
        Bytes contents;
        const size_t start = sizeof(record::Header) + used * sizeof(record::Section);
        for (uint32_t kind = 0; kind < record::kSectionKinds; ++kind) {
            const auto& [bytes, record_bytes, alignment] = sections_[kind];
            if (bytes.empty()) continue;
            contents.resize(aligned(start + contents.size(), alignment) - start);
            append(table, record::Section{.kind = SectionKind(kind),
                                          .flags = record::kRequired,
                                          .offset = uint32_t(start + contents.size()),
                                          .count = uint32_t(bytes.size() / record_bytes),
                                          .record_bytes = record_bytes});
            contents.insert(contents.end(), bytes.begin(), bytes.end());
            contents.resize(aligned(contents.size()));
        }
        table.insert(table.end(), contents.begin(), contents.end());
        return table;
    }

    Section& section(SectionKind kind) { return sections_[uint32_t(kind)]; }

    template <typename Record>
    Range add(SectionKind kind, const std::vector<Record>& records) {
        if (records.empty()) return {};
        Bytes& bytes = section(kind).bytes;
        section(kind).record_bytes = sizeof(Record);
        const Range range = {uint32_t(bytes.size() / sizeof(Record)), uint32_t(records.size())};
        for (const Record& item : records) append(bytes, item);
        return range;
    }

    template <typename Part>
    Range list(SectionKind kind, const std::vector<Part>& parts) {
        std::vector<decltype(encode(parts[0]))> records;
        records.reserve(parts.size());
        for (const Part& part : parts) records.push_back(encode(part));
        return add(kind, records);
    }

    record::String string(const std::string& text) {
        Bytes& bytes = section(SectionKind::Strings).bytes;
        const auto [place, is_new] = strings_.try_emplace(text, bytes.size());
        if (is_new) bytes.insert(bytes.end(), text.c_str(), text.c_str() + text.size() + 1);
        return place->second;
    }

    Range blob(const Bytes& data) {
        Bytes& bytes = section(SectionKind::Blobs).bytes;
        const Range range = {uint32_t(bytes.size()), uint32_t(data.size())};
        bytes.insert(bytes.end(), data.begin(), data.end());
        bytes.resize(aligned(bytes.size() + 1));
        return range;
    }

    record::Extent encode(const Extent& extent) { return {extent.value, string(extent.text)}; }
    record::Dimension encode(const Dimension& item) { return {string(item.name), item.parameter, item.axis}; }
    static record::Step encode(const PlanStep& step) { return {uint32_t(step.op), step.a, step.b, step.c, step.value}; }
    static record::Layout encode(const Layout& item) { return {item.dense_axes, item.alignment, item.stride_multiple}; }

    uint32_t number_of(const Constant& constant) {
        const auto [place, is_new] = constants_.try_emplace(constant, constants_.size());
        if (!is_new) return place->second;
        const record::Constant made = {constant.offset,
                                       constant.bytes(),
                                       string(constant.file),
                                       string(constant.name),
                                       uint32_t(constant.type),
                                       constant.block,
                                       add(SectionKind::Words, constant.shape),
                                       add(SectionKind::Words, constant.axes)};
        return add(SectionKind::Constants, std::vector{made}).first;
    }

    uint32_t encode(const BufferRef& buffer) {
        if (buffer.kind == BufferRef::Kind::Constant)
            return number_of(variant_->constants.at(buffer.index)) | record::kConstantBit;
        return buffer.index | (buffer.kind == BufferRef::Kind::Scratch ? record::kScratchBit : 0);
    }

    record::Check encode(const Check& check) {
        return {check.condition, string(check.message), add(SectionKind::Words, check.values)};
    }

    record::QuantisedParameter encode(const Parameter& parameter) {
        return {{string(parameter.name), uint32_t(parameter.role), uint32_t(parameter.type),
                 list(SectionKind::Extents, parameter.shape)},
                __builtin_bit_cast(uint32_t, parameter.scale),
                parameter.zero_point};
    }

    record::Module encode(const Module& module) {
        const auto [place, is_new] = modules_.try_emplace(sha256(module.bytes.data(), module.bytes.size()));
        if (is_new) {
            Section& blobs = section(SectionKind::Blobs);
            blobs.alignment = std::max(blobs.alignment, alignment_of(module.format));
            blobs.bytes.resize(aligned(blobs.bytes.size(), alignment_of(module.format)));
            place->second = blob(module.bytes);
        }
        record::Module result = {uint32_t(module.format), place->second};
        std::memcpy(result.fingerprint.bytes, place->first.data(), sizeof result.fingerprint.bytes);
        return result;
    }

    record::Function encode(const Function& function) {
        Bytes scalar_types;
        for (const ElementType type : function.scalars) scalar_types.push_back(uint8_t(type));
        std::vector<uint32_t> shared;
        for (const DynamicShared& array : function.dynamic_shared) {
            shared.insert(shared.end(), {array.scalar, array.element_bytes});
        }
        return {.name = string(function.name),
                .label = string(function.label),
                .module = function.module,
                .code_offset = function.code_offset,
                .group = {function.group[0], function.group[1], function.group[2]},
                .static_shared_bytes = function.static_shared_bytes,
                .buffer_written = blob(function.buffer_written),
                .scalar_types = blob(scalar_types),
                .dynamic_shared = add(SectionKind::Words, shared),
                .driver_data = blob(function.driver_data)};
    }

    record::Dispatch encode(const Dispatch& dispatch) {
        return {.function = dispatch.function,
                .grid = {dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]},
                .buffers = list(SectionKind::Words, dispatch.buffers),
                .scalars = add(SectionKind::Words, dispatch.scalars)};
    }

    record::Variant contents(const Variant& variant) {
        variant_ = &variant;
        return {.features = variant.code.needs.features,
                .subgroup_size = variant.code.needs.subgroup_size,
                .target = string(variant.target),
                .profile = string(variant.profile),
                .modules = list(SectionKind::Modules, variant.code.modules),
                .functions = list(SectionKind::Functions, variant.code.functions),
                .layouts = list(SectionKind::Layouts, variant.layouts),
                .steps = list(SectionKind::Steps, variant.plan),
                .guards = list(SectionKind::Checks, variant.guards),
                .scratch = add(SectionKind::Words, variant.scratch),
                .dispatches = list(SectionKind::Dispatches, variant.dispatches)};
    }

    record::Entry contents(const Family& family) {
        return {.parameters = list(SectionKind::Parameters, family.parameters),
                .dimensions = list(SectionKind::Dimensions, family.dimensions),
                .steps = list(SectionKind::Steps, family.plan),
                .checks = list(SectionKind::Checks, family.checks),
                .bounds_checks = list(SectionKind::Checks, family.bounds_checks)};
    }

    record::Variant encode(const Variant& variant) {
        record::Variant result = contents(variant);
        result.fingerprint = fingerprint_alone(SectionKind::Variants, variant);
        return result;
    }

    record::Entry encode(const Entry& entry) {
        record::Entry result = contents(entry.family);
        result.name = string(entry.name);
        result.version = entry.version;
        result.variants = list(SectionKind::Variants, entry.variants);
        result.fingerprint = fingerprint_alone(SectionKind::Entries, entry.family);
        return result;
    }

    std::array<Section, record::kSectionKinds> sections_;
    std::map<std::string, record::String> strings_;
    std::map<Digest, Range> modules_;
    std::map<Constant, uint32_t> constants_;
    const Variant* variant_ = nullptr;  ///< The one being written.
};

/// The first section starts where the table ends.
uint32_t count_sections(const Bytes& body) {
    if (body.empty()) return 0;
    record::Section first = {};
    std::memcpy(&first, body.data(), sizeof first);
    return (first.offset - sizeof(record::Header)) / sizeof first;
}

}  // namespace

uint64_t Constant::bytes() const {
    uint64_t total = element_bytes(type);
    for (const uint32_t axis : axes)
        total *= axis == axes.back() && block != 0 ? aligned(shape[axis], block) : shape[axis];
    return total;
}

Result<Bytes> write(const Bundle& bundle) {
    std::set<std::string> names;
    for (const Entry& entry : bundle.entries) {
        if (!names.insert(entry.name).second)
            return Error{"a bundle cannot hold two entries named '" + entry.name + "'"};
    }
    const Bytes body = Writer().body_of(bundle);
    if (body.size() > UINT32_MAX - sizeof(record::Header)) return Error{"a bundle cannot be larger than 4 GiB"};

    record::Header header = {.version = record::kVersion,
                             .file_bytes = uint32_t(sizeof header + body.size()),
                             .section_count = count_sections(body),
                             .fingerprint = fingerprint_of(body)};
    std::memcpy(header.magic, record::kMagic, sizeof header.magic);
    Bytes bytes;
    append(bytes, header);
    bytes.insert(bytes.end(), body.begin(), body.end());
    header.checksum = record::checksum(&bytes[record::kChecksumStart], bytes.size() - record::kChecksumStart);
    std::memcpy(bytes.data(), &header, sizeof header);

    if (const char* problem = Reader().open(bytes.data(), bytes.size())) {
        return Error{std::string("cannot write this bundle: ") + problem};
    }
    return bytes;
}

}  // namespace weft::bundle
