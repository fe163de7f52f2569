#include "bundle/reader.h"

namespace weft::bundle {
namespace {

using record::Range;

// A microcontroller spends 1 KiB neither on a faster checksum nor on telling apart faults that no writer makes.
#ifdef WEFT_BARE_METAL
constexpr bool kIsTerse = true;
#else
constexpr bool kIsTerse = false;
#endif

constexpr uint32_t kCrcBits = kIsTerse ? 4 : 8;  ///< Taken at a time.

struct CrcTable {
    uint32_t entries[1U << kCrcBits] = {};

    constexpr CrcTable() {
        for (uint32_t digit = 0; digit < 1U << kCrcBits; ++digit) {
            uint32_t crc = digit;
            for (uint32_t bit = 0; bit < kCrcBits; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0xEDB88320U : 0U);
            entries[digit] = crc;
        }
    }
};
constexpr CrcTable kCrcTable;

const char* check_header(const uint8_t* bytes, size_t size) {
    for (size_t i = 0; i < sizeof record::kMagic && i < size; ++i) {
        if (bytes[i] != record::kMagic[i]) return "it does not start as a Weft bundle does";
    }
    if (size < sizeof(record::Header)) return "it is cut short";
    const auto& header = *reinterpret_cast<const record::Header*>(bytes);
    if (header.version != record::kVersion) return "its format version is one that this runtime does not know";
    if (size < header.file_bytes) return "it is cut short";
    if (header.file_bytes < sizeof header) return "it is longer than its header says";
    size = header.file_bytes;
    if (header.checksum != record::checksum(bytes + record::kChecksumStart, size - record::kChecksumStart)) {
        return "it is damaged: its checksum does not match";
    }
    if (header.section_count > (size - sizeof header) / sizeof(record::Section)) return "its section table is too long";
    return nullptr;
}

/// A section of any kind.
using Rows = Table<uint8_t>;

struct RecordLayout {
    uint8_t bytes, alignment;

    /// Only structs can grow: strings, blobs and words are read as arrays.
    bool allows(uint32_t stride) const {
        return bytes <= sizeof(uint32_t) ? stride == bytes : stride >= bytes && stride % alignment == 0;
    }
};

template <typename... Records>
constexpr RecordLayout kLayoutsOf[] = {{sizeof(Records), alignof(Records)}...};

/// By `SectionKind`.
constexpr auto& kLayouts =
    kLayoutsOf<char, uint8_t, uint32_t, record::Entry, record::Parameter, record::Extent, record::Dimension,
               record::Step, record::Check, record::Variant, record::Layout, record::Module, record::Function,
               record::Dispatch, record::Constant, record::Weights>;
static_assert(sizeof kLayouts / sizeof *kLayouts == record::kSectionKinds);

/// Follows every index once. It stops at the first problem, so later checks may rely on earlier ones.
class Validator {
  public:
    Validator(const Reader& reader, size_t size) : reader_(reader), budget_(size) {}

    const char* run() {
        const Table<char>& strings = reader_.strings;
        const bool is_valid =
            require(strings.count == 0 || strings[strings.count - 1] == 0, "its last string has no end") &&
            each<&Validator::weights>(reader_.weights, {0, reader_.weights.count}) &&
            each<&Validator::constant>(reader_.constants, {0, reader_.constants.count}) &&
            each<&Validator::entry>(reader_.entries, {0, reader_.entries.count});
        return is_valid ? nullptr : problem_;
    }

  private:
    [[gnu::always_inline]] bool require(bool condition, const char* problem) {
        if (!kIsTerse && !condition) problem_ = problem;
        return condition;
    }

    bool inside(Range range, uint32_t count) {
        return require(range.first <= count && range.count <= count - range.first, "a list lies outside its section");
    }

    /// Lists that share their records could otherwise make validation take quadratic time.
    bool spend(uint32_t records) {
        if (!require(records <= budget_, "its lists overlap")) return false;
        budget_ -= records;
        return true;
    }

    bool each_row(const uint8_t* data, uint32_t count, uint32_t stride, Range range,
                  bool (*check)(Validator&, const void*)) {
        if (!inside(range, count) || !spend(range.count)) return false;
        for (const uint8_t& row : Rows{data, count, stride}[range]) {
            if (!check(*this, &row)) return false;
        }
        return true;
    }

    /// One loop serves every kind of record, to keep the runtime small.
    template <auto kCheck, typename Record>
    [[gnu::noinline]] bool each(const Table<Record>& table, const Range& range) {
        return each_row(table.data, table.count, table.stride, range, [](Validator& self, const void* row) {
            return (self.*kCheck)(*static_cast<const Record*>(row));
        });
    }

    bool string(record::String offset) { return require(offset < reader_.strings.count, "a string is missing"); }
    bool value(const uint32_t& index) { return require(index < registers_, "a plan uses a value that it lacks"); }
    bool type(uint32_t type) { return require(type <= uint32_t(ElementType::F64), "an element type is unknown"); }
    bool scalar_type(const uint8_t& code) { return type(code); }

    bool blob(Range range) {
        return inside(range, reader_.blobs.count) &&
               require(range.first % record::kAlignment == 0 && range.first + range.count < reader_.blobs.count &&
                           reader_.blobs[range.first + range.count] == 0,
                       "a blob is misaligned or has no end");
    }

    bool is_axis(uint32_t parameter, uint32_t axis) const {
        return parameter < parameters_.count && axis < parameters_[parameter].extents.count;
    }

    bool has_role(uint32_t parameter, Role role) const { return parameters_[parameter].role == uint32_t(role); }

    bool weights(const record::Weights& weights) {
        return string(weights.file) && require(weights.bytes >= sizeof weights.start, "its weights are too short");
    }

    bool constant(const record::Constant& constant) {
        const uint64_t room = reader_.weights.count == 0 ? 0 : reader_.weights[0].bytes;
        return require(constant.offset % record::kWeightAlignment == 0 && constant.offset < room &&
                           constant.bytes <= room - constant.offset,
                       "a constant lies outside the weights") &&
               (kIsTerse || (string(constant.file) && string(constant.name) && type(constant.type) &&
                             word_list(constant.shape) && word_list(constant.axes)));
    }

    bool word_list(Range range) { return inside(range, reader_.words.count) && spend(range.count); }

    bool entry(const record::Entry& entry) {
        if (!string(entry.name) || !inside(entry.parameters, reader_.parameters.count)) return false;
        parameters_ = reader_.parameters[entry.parameters];
        dimension_count_ = entry.dimensions.count;
        variant_ = nullptr;
        return plan(entry.steps) && each<&Validator::parameter>(reader_.parameters, entry.parameters) &&
               each<&Validator::dimension>(reader_.dimensions, entry.dimensions) &&
               each<&Validator::check>(reader_.checks, entry.checks) &&
               each<&Validator::check>(reader_.checks, entry.bounds_checks) &&
               each<&Validator::variant>(reader_.variants, entry.variants);
    }

    bool parameter(const record::Parameter& parameter) {
        const uint32_t max_rank = parameter.role == uint32_t(Role::Scalar) ? 0 : record::kMaxRank;
        return string(parameter.name) && type(parameter.type) &&
               require(parameter.role <= uint32_t(Role::InOut), "a parameter's role is unknown") &&
               require(parameter.extents.count <= max_rank, "a parameter has too many axes") &&
               each<&Validator::extent>(reader_.extents, parameter.extents);
    }

    bool extent(const record::Extent& extent) { return value(extent.value) && string(extent.text); }

    bool dimension(const record::Dimension& dimension) {
        return string(dimension.name) &&
               require(is_axis(dimension.parameter, dimension.axis) && !has_role(dimension.parameter, Role::Output),
                       "a dimension is not an axis of an input");
    }

    bool plan(Range steps) {
        registers_ = 0;
        depth_ = loop_start_ = 0;
        return each<&Validator::step>(reader_.steps, steps);
    }

    bool reads_what_exists(const record::Step& step) const {
        switch (static_cast<PlanOp>(step.op)) {
            case PlanOp::Dimension: return step.a < dimension_count_;
            case PlanOp::Scalar: return step.a < parameters_.count && has_role(step.a, Role::Scalar);
            case PlanOp::Stride: return variant_ != nullptr && is_axis(step.a, step.b);
            case PlanOp::ComputeUnits: return variant_ != nullptr;
            default: return true;
        }
    }

    /// A loop lies inside the one before it, or after that one's end.
    bool repeat(const record::Step& step) {
        const uint64_t end = uint64_t{step.b} + step.c;
        while (depth_ > 0 && step.b >= loop_ends_[depth_ - 1]) --depth_;
        const bool is_nested = variant_ != nullptr && step.c > 0 && step.b >= loop_start_ && depth_ < kDeepestLoops &&
                               end <= (depth_ > 0 ? loop_ends_[depth_ - 1] : variant_->dispatches.count);
        if (!require(is_nested, "a plan repeats dispatches that are missing or out of order")) return false;
        loop_start_ = step.b;
        loop_ends_[depth_++] = static_cast<uint32_t>(end);
        return require(step.op == uint32_t(PlanOp::Repeat) || uint64_t(step.value) < variant_->scratch.count,
                       "a plan reads an argument that it cannot have");
    }

    bool step(const record::Step& step) {
        if (!require(step.op <= uint32_t(PlanOp::ToInteger), "a plan has an unknown operation")) return false;
        const uint32_t operands[] = {step.a, step.b, step.c};
        for (uint32_t i = 0; i < register_operands(static_cast<PlanOp>(step.op)); ++i) {
            if (!value(operands[i])) return false;
        }
        ++registers_;
        if (is_loop(static_cast<PlanOp>(step.op))) return repeat(step);
        return require(reads_what_exists(step), "a plan reads an argument that it cannot have");
    }

    bool check(const record::Check& check) {
        return value(check.condition) && string(check.message) && each<&Validator::value>(reader_.words, check.values);
    }

    bool variant(const record::Variant& variant) {
        variant_ = &variant;
        return string(variant.target) && string(variant.profile) && plan(variant.steps) &&
               require(variant.layouts.count == parameters_.count, "a variant lacks a layout for each parameter") &&
               each<&Validator::layout>(reader_.layouts, variant.layouts) &&
               each<&Validator::module>(reader_.modules, variant.modules) &&
               each<&Validator::function>(reader_.functions, variant.functions) &&
               each<&Validator::check>(reader_.checks, variant.guards) &&
               each<&Validator::value>(reader_.words, variant.scratch) &&
               each<&Validator::dispatch>(reader_.dispatches, variant.dispatches);
    }

    bool layout(const record::Layout& layout) {
        const bool is_power_of_two = layout.alignment != 0 && (layout.alignment & (layout.alignment - 1)) == 0;
        return require(is_power_of_two && layout.stride_multiple != 0, "a layout is impossible");
    }

    bool module(const record::Module& module) { return blob(module.bytes); }

    bool function(const record::Function& function) {
        return string(function.name) && string(function.label) &&
               require(function.module < variant_->modules.count, "a function's module is missing") &&
               require(function.code_offset <= reader_.modules[variant_->modules][function.module].bytes.count,
                       "a function starts outside its module") &&
               require(function.group[0] != 0 && function.group[1] != 0 && function.group[2] != 0,
                       "a group is empty") &&
               blob(function.buffer_written) && blob(function.driver_data) && blob(function.scalar_types) &&
               each<&Validator::scalar_type>(reader_.blobs, function.scalar_types) && dynamic_shared(function);
    }

    bool dynamic_shared(const record::Function& function) {
        if (!word_list(function.dynamic_shared)) return false;
        const Table<uint32_t> words = reader_.words[function.dynamic_shared];
        bool counted = words.count % 2 == 0;
        for (uint32_t i = 0; i < words.count; i += 2) counted = counted && words[i] < function.scalar_types.count;
        return require(counted, "a shared array's length is missing");
    }

    bool dispatch(const record::Dispatch& dispatch) {
        if (!require(dispatch.function < variant_->functions.count, "a dispatch's function is missing")) return false;
        const record::Function& function = reader_.functions[variant_->functions][dispatch.function];
        written_ = reader_.blobs.address(function.buffer_written.first);
        return require(dispatch.buffers.count == function.buffer_written.count &&
                           dispatch.scalars.count == function.scalar_types.count,
                       "a dispatch does not give its function what it takes") &&
               value(dispatch.grid[0]) && value(dispatch.grid[1]) && value(dispatch.grid[2]) &&
               each<&Validator::value>(reader_.words, dispatch.scalars) &&
               each<&Validator::buffer>(reader_.words, dispatch.buffers);
    }

    bool buffer(const uint32_t& word) {
        const bool is_written = *written_++ != 0;
        if ((word & record::kScratchBit) != 0) {
            return require((word ^ record::kScratchBit) < variant_->scratch.count, "a scratch buffer is missing");
        }
        if ((word & record::kConstantBit) != 0) {
            return require((word ^ record::kConstantBit) < reader_.constants.count && !is_written,
                           "a constant is missing, or is written");
        }
        return require(word < parameters_.count && !has_role(word, Role::Scalar), "a dispatch's array is missing") &&
               require(!is_written || !has_role(word, Role::Input), "a dispatch writes an input");
    }

    const Reader& reader_;
    size_t budget_;
    const char* problem_ = "it is malformed";
    Table<record::Parameter> parameters_;
    uint32_t dimension_count_ = 0;
    uint32_t loop_start_ = 0;  ///< The first dispatch of the latest loop.
    uint32_t depth_ = 0;
    uint32_t loop_ends_[kDeepestLoops] = {};  ///< Of that loop and those around it, the outermost first.
    uint32_t registers_ = 0;
    const record::Variant* variant_ = nullptr;
    const uint8_t* written_ = nullptr;  ///< For the dispatch's next buffer.
};

}  // namespace

uint32_t record::checksum(const uint8_t* bytes, size_t size) {
    uint32_t crc = ~0U;
    for (size_t i = 0; i < size; ++i) {
        crc ^= bytes[i];
        for (uint32_t bit = 0; bit < 8; bit += kCrcBits)
            crc = (crc >> kCrcBits) ^ kCrcTable.entries[crc % (1U << kCrcBits)];
    }
    return ~crc;
}

bool Reader::owns_weights(const uint8_t* bytes, size_t size) const {
    bool is_own = weights.count != 0 && size == weights[0].bytes;
    for (size_t i = 0; is_own && i < sizeof weights[0].start; ++i) is_own = bytes[i] == weights[0].start[i];
    return is_own;
}

const char* Reader::open(const uint8_t* bytes, size_t whole_size) {
    if (const char* problem = check_header(bytes, whole_size)) return problem;
    header = reinterpret_cast<const record::Header*>(bytes);
    const size_t size = header->file_bytes;
    Rows tables[record::kSectionKinds];
    for (const record::Section& section : Table<record::Section>{bytes + sizeof *header, header->section_count}) {
        if (section.offset % record::kAlignment != 0 ||
            section.offset + uint64_t{section.count} * section.record_bytes > size) {
            return "a section lies outside it";
        }
        const auto kind = static_cast<uint32_t>(section.kind);
        if (kind >= record::kSectionKinds) {
            if ((section.flags & record::kRequired) == 0) continue;
            return "it needs a later runtime: it has a required section that this one does not know";
        }
        if (tables[kind].data != nullptr || !kLayouts[kind].allows(section.record_bytes)) {
            return "a section is repeated, or its records have the wrong size";
        }
        tables[kind] = {bytes + section.offset, section.count, section.record_bytes};
    }
    static_cast<Sections&>(*this) = __builtin_bit_cast(Sections, tables);
    if (const char* problem = Validator(*this, size).run()) return problem;
    if (whole_size == size) return nullptr;
    if (weights.count == 0) return "it is longer than its header says";
    const uint64_t offset = record::weights_offset(size);
    if (whole_size < offset || !owns_weights(bytes + offset, whole_size - offset))
        return "its weights are cut short, or are not its own";
    weight_bytes = bytes + offset;
    return nullptr;
}

}  // namespace weft::bundle
