// From a bundle's bytes back to its description.
#include <map>

#include "bundle/reader.h"
#include "bundle/writer.h"

namespace weft::bundle {
namespace {

class Decoder {
  public:
    explicit Decoder(const Reader& reader) : reader_(reader) {}

    Bundle bundle() const {
        Bundle result = {list<Entry>(reader_.entries)};
        for (const record::Weights& weights : reader_.weights) {
            result.weights = {weights.bytes == UINT64_MAX ? 0 : weights.bytes, reader_.string(weights.file),
                              std::to_array(weights.start)};
        }
        return result;
    }

  private:
    template <typename Part, typename Record>
    std::vector<Part> list(const Table<Record>& records) const {
        std::vector<Part> parts;
        for (const Record& item : records) parts.push_back(static_cast<Part>(decode(item)));
        return parts;
    }

    std::vector<Register> words(record::Range range) const { return list<Register>(reader_.words[range]); }

    std::vector<uint8_t> blob(record::Range range) const {
        const uint8_t* start = reader_.blobs.address(range.first);
        return {start, start + range.count};
    }

    static uint32_t decode(uint32_t word) { return word; }
    static PlanStep decode(const record::Step& step) { return {PlanOp(step.op), step.a, step.b, step.c, step.value}; }
    static Layout decode(const record::Layout& item) { return {item.dense_axes, item.alignment, item.stride_multiple}; }
    Extent decode(const record::Extent& extent) const { return {extent.value, reader_.string(extent.text)}; }
    Module decode(const record::Module& module) const { return {Format(module.format), blob(module.bytes)}; }

    Dimension decode(const record::Dimension& dimension) const {
        return {reader_.string(dimension.name), dimension.parameter, dimension.axis};
    }

    Check decode(const record::Check& check) const {
        return {check.condition, reader_.string(check.message), words(check.values)};
    }

    Parameter decode(const record::Parameter& parameter) const {
        const record::QuantisedParameter whole = with_quantisation(reader_, parameter);
        return {reader_.string(parameter.name),
                Role(parameter.role),
                ElementType(parameter.type),
                list<Extent>(reader_.extents[parameter.extents]),
                __builtin_bit_cast(float, whole.scale),
                whole.zero_point};
    }

    Function decode(const record::Function& function) const {
        Function result = {.name = reader_.string(function.name),
                           .label = reader_.string(function.label),
                           .module = function.module,
                           .code_offset = function.code_offset,
                           .group = {function.group[0], function.group[1], function.group[2]},
                           .buffer_written = blob(function.buffer_written),
                           .scalars = list<ElementType>(reader_.blobs[function.scalar_types]),
                           .static_shared_bytes = function.static_shared_bytes,
                           .driver_data = blob(function.driver_data)};
        const std::vector<uint32_t> shared = words(function.dynamic_shared);
        for (size_t i = 0; i < shared.size(); i += 2) result.dynamic_shared.push_back({shared[i], shared[i + 1]});
        return result;
    }

    Dispatch decode(const record::Dispatch& dispatch) const {
        Dispatch result = {.function = dispatch.function,
                           .grid = {dispatch.grid[0], dispatch.grid[1], dispatch.grid[2]},
                           .scalars = words(dispatch.scalars)};
        for (const uint32_t word : reader_.words[dispatch.buffers]) {
            const auto kind = (word & record::kScratchBit) != 0    ? BufferRef::Kind::Scratch
                              : (word & record::kConstantBit) != 0 ? BufferRef::Kind::Constant
                                                                   : BufferRef::Kind::Parameter;
            result.buffers.push_back({kind, word & ~(record::kScratchBit | record::kConstantBit)});
        }
        return result;
    }

    Constant decode(const record::Constant& item) const {
        return {reader_.string(item.file),
                reader_.string(item.name),
                ElementType(item.type),
                words(item.shape),
                words(item.axes),
                item.block,
                item.offset};
    }

    /// The file numbers constants for the whole bundle, and the description for each variant.
    Variant with_constants(Variant variant) const {
        std::map<uint32_t, uint32_t> numbers;
        for (Dispatch& dispatch : variant.dispatches) {
            for (BufferRef& buffer : dispatch.buffers) {
                if (buffer.kind != BufferRef::Kind::Constant) continue;
                const auto [place, is_new] = numbers.try_emplace(buffer.index, numbers.size());
                if (is_new) variant.constants.push_back(decode(reader_.constants[buffer.index]));
                buffer.index = place->second;
            }
        }
        return variant;
    }

    Variant decode(const record::Variant& variant) const {
        return with_constants({.target = reader_.string(variant.target),
                               .profile = reader_.string(variant.profile),
                               .code = {.modules = list<Module>(reader_.modules[variant.modules]),
                                        .functions = list<Function>(reader_.functions[variant.functions]),
                                        .needs = {variant.features, variant.subgroup_size}},
                               .layouts = list<Layout>(reader_.layouts[variant.layouts]),
                               .plan = list<PlanStep>(reader_.steps[variant.steps]),
                               .guards = list<Check>(reader_.checks[variant.guards]),
                               .scratch = words(variant.scratch),
                               .dispatches = list<Dispatch>(reader_.dispatches[variant.dispatches])});
    }

    Entry decode(const record::Entry& entry) const {
        return {.name = reader_.string(entry.name),
                .version = entry.version,
                .family = {.parameters = list<Parameter>(reader_.parameters[entry.parameters]),
                           .dimensions = list<Dimension>(reader_.dimensions[entry.dimensions]),
                           .plan = list<PlanStep>(reader_.steps[entry.steps]),
                           .checks = list<Check>(reader_.checks[entry.checks]),
                           .bounds_checks = list<Check>(reader_.checks[entry.bounds_checks])},
                .variants = list<Variant>(reader_.variants[entry.variants])};
    }

    const Reader& reader_;
};

}  // namespace

Result<Bundle> read(const std::vector<uint8_t>& bytes) {
    Reader reader;
    if (const char* problem = reader.open(bytes.data(), bytes.size())) {
        return Error{std::string("cannot read this bundle: ") + problem};
    }
    return Decoder(reader).bundle();
}

}  // namespace weft::bundle
