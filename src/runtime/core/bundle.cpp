// The bundle handle, and reflection.
#include "runtime/core/bundle.h"

#include "runtime/core/error.h"
#include "runtime/core/scalar.h"

using namespace weft::runtime;
using weft::bundle::PlanOp;
using weft::bundle::Reader;

namespace {

weft_fingerprint exported(const record::Fingerprint& stored) { return __builtin_bit_cast(weft_fingerprint, stored); }

const record::Entry* find_entry(const weft_bundle* bundle, uint32_t entry) {
    return bundle != nullptr && entry < bundle->reader.entries.count ? &bundle->reader.entries[entry] : nullptr;
}

const record::Variant* find_variant(const weft_bundle* bundle, uint32_t entry, uint32_t variant) {
    const record::Entry* found = find_entry(bundle, entry);
    if (found == nullptr || variant >= found->variants.count) return nullptr;
    return &bundle->reader.variants[found->variants][variant];
}

template <typename Record>
weft_status find_named(const Reader& reader, const Table<Record>& table, const char* name, uint32_t& index) {
    for (index = 0; index < table.count; ++index) {
        if (same_text(reader.string(table[index].name), name)) return WEFT_OK;
    }
    index = WEFT_NONE;
    return WEFT_NOT_FOUND;
}

template <typename Record>
weft_status list_names(const Reader& reader, const Table<Record>& table, weft_error* error) {
    for (uint32_t i = 0; i < table.count; ++i)
        append(error, "%s '%s'", i == 0 ? "" : ",", reader.string(table[i].name));
    if (table.count == 0) append(error, " none");
    return WEFT_NOT_FOUND;
}

weft_status open_bytes(weft_bundle& bundle, const void* bytes, size_t size, uint32_t flags, weft_error* error) {
    if ((flags & WEFT_BUNDLE_BORROW) == 0) {
        if (!bundle.copy.resize(bundle.instance->allocator, size / sizeof(weft_bundle::Line) + 1))
            return out_of_memory(error);
        if (size != 0) memcpy(bundle.copy.data(), bytes, size);
        bytes = bundle.copy.data();
    } else if (reinterpret_cast<uintptr_t>(bytes) % record::kAlignment != 0) {
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "a borrowed bundle must be aligned to 8 bytes");
    }
    constexpr uint32_t kLinked = WEFT_BUNDLE_BORROW | WEFT_BUNDLE_LINKED;
    bundle.is_linked = (flags & kLinked) == kLinked;
    const char* problem = bundle.reader.open(static_cast<const uint8_t*>(bytes), size);
    return problem == nullptr ? WEFT_OK
                              : weft_error_set(error, WEFT_INVALID_BUNDLE, "cannot read this bundle: %s", problem);
}

weft_status take_shape(Call& call, uint32_t parameter, const weft_shape& shape, bool takes_arrays, weft_error* error) {
    weft_argument& argument = call.arguments[parameter];
    if (argument.role == WEFT_SCALAR) {
        return convert_scalar(shape.type, shape.value, argument.type, call.name(parameter), argument.scalar, error);
    }
    if (!takes_arrays || argument.role == WEFT_OUTPUT) return WEFT_OK;
    memcpy(argument.extents, shape.extents, sizeof shape.extents);
    return call.check_type(parameter, shape.type, shape.rank, shape.extents, error);
}

}  // namespace

weft_module_info weft::runtime::describe(const Reader& reader, const record::Module& module) {
    return {.size = sizeof(weft_module_info),
            .format = module.format,
            .bytes = reader.blobs.address(module.bytes.first),
            .byte_count = module.bytes.count,
            .fingerprint = exported(module.fingerprint)};
}

weft_function_info weft::runtime::describe(const Reader& reader, const record::Function& function) {
    return {.size = sizeof(weft_function_info),
            .module = function.module,
            .name = reader.string(function.name),
            .label = reader.string(function.label),
            .code_offset = function.code_offset,
            .group = {function.group[0], function.group[1], function.group[2]},
            .buffer_count = function.buffer_written.count,
            .scalar_count = function.scalar_types.count,
            .buffer_written = reader.blobs.address(function.buffer_written.first),
            .scalar_types = reader.blobs.address(function.scalar_types.first),
            .static_shared_bytes = function.static_shared_bytes,
            .dynamic_shared_count = function.dynamic_shared.count / 2,
            .dynamic_shared = reinterpret_cast<const uint32_t*>(reader.words.address(function.dynamic_shared.first)),
            .driver_data = reader.blobs.address(function.driver_data.first),
            .driver_data_bytes = function.driver_data.count};
}

weft_status weft::runtime::check_entry_index(const weft_bundle& bundle, uint32_t entry, weft_error* error) {
    const uint32_t count = bundle.reader.entries.count;
    if (entry < count) return WEFT_OK;
    return weft_error_set(error, WEFT_NOT_FOUND, "there is no entry %u: the bundle has %u", entry, count);
}

weft_status weft_bundle_create(weft_instance* instance, const void* bytes, size_t byte_count, uint32_t flags,
                               weft_bundle** result, weft_error* error) {
    if (!clear(result) || instance == nullptr || (bytes == nullptr && byte_count != 0))
        return null_argument(__func__, error);
    auto* bundle = make<weft_bundle>(instance->allocator);
    if (bundle == nullptr) return out_of_memory(error);
    bundle->instance = retain(instance);
    return yield(open_bytes(*bundle, bytes, byte_count, flags, error), bundle, result, weft_bundle_release);
}

weft_status weft_bundle_set_weights(weft_bundle* bundle, const weft_buffer_desc* weights, weft_error* error) {
    if (bundle == nullptr || weights == nullptr) return null_argument(__func__, error);
    const weft_buffer_desc given = read_sized(weights);
    const auto* bytes = static_cast<const uint8_t*>(given.pointer);
    if (bundle->reader.weight_bytes != nullptr)
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "the bundle has its weights already");
    if (bytes == nullptr || !bundle->reader.owns_weights(bytes, given.bytes))
        return weft_error_set(error, WEFT_INVALID_BUNDLE, "these weights are cut short, or are not the bundle's own");
    bundle->reader.weight_bytes = bytes;
    bundle->release_weights = given.release;
    bundle->release_context = given.release_context;
    return WEFT_OK;
}

void weft_bundle_retain(weft_bundle* bundle) { retain(bundle); }

void weft_bundle_release(weft_bundle* bundle) {
    if (!drop(bundle)) return;
    if (bundle->release_weights != nullptr) bundle->release_weights(bundle->release_context);
    weft_instance* instance = bundle->instance;
    destroy(instance->allocator, bundle);
    weft_instance_release(instance);
}

weft_status weft_bundle_find_entry(const weft_bundle* bundle, const char* name, uint32_t* entry, weft_error* error) {
    if (bundle == nullptr || entry == nullptr) return null_argument(__func__, error);
    const Reader& reader = bundle->reader;
    if (name != nullptr) {
        if (find_named(reader, reader.entries, name, *entry) == WEFT_OK) return WEFT_OK;
        weft_error_set(error, WEFT_NOT_FOUND, "there is no entry '%s'; the bundle has", name);
    } else {
        const uint32_t count = reader.entries.count;
        *entry = count == 1 || (count == 2 && is_derived(reader.string(reader.entries[1].name))) ? 0 : WEFT_NONE;
        if (*entry == 0) return WEFT_OK;
        weft_error_set(error, WEFT_NOT_FOUND, "name an entry; the bundle has");
    }
    return list_names(reader, reader.entries, error);
}

weft_status weft_bundle_find_parameter(const weft_bundle* bundle, uint32_t entry, const char* name, uint32_t* parameter,
                                       weft_error* error) {
    if (bundle == nullptr || name == nullptr || parameter == nullptr) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(check_entry_index(*bundle, entry, error));
    const Reader& reader = bundle->reader;
    const Table<record::Parameter> parameters = reader.parameters[reader.entries[entry].parameters];
    if (find_named(reader, parameters, name, *parameter) == WEFT_OK) return WEFT_OK;
    weft_error_set(error, WEFT_NOT_FOUND, "'%s' has no parameter '%s'; it has",
                   reader.string(reader.entries[entry].name), name);
    return list_names(reader, parameters, error);
}

void weft_bundle_get_info(const weft_bundle* bundle, weft_bundle_info* info) {
    if (bundle == nullptr) return;
    const Reader& reader = bundle->reader;
    write_sized(info, {.format_version = reader.header->version,
                       .entry_count = reader.entries.count,
                       .fingerprint = exported(reader.header->fingerprint),
                       .weight_bytes = reader.weights.count == 0 ? 0 : reader.weights[0].bytes,
                       .weights_file = reader.weights.count == 0 ? "" : reader.string(reader.weights[0].file)});
}

weft_status weft_bundle_get_entry(const weft_bundle* bundle, uint32_t index, weft_entry_info* info) {
    const record::Entry* entry = find_entry(bundle, index);
    if (entry == nullptr) return WEFT_NOT_FOUND;
    write_sized(info, {.version = entry->version,
                       .name = bundle->reader.string(entry->name),
                       .parameter_count = entry->parameters.count,
                       .dimension_count = entry->dimensions.count,
                       .variant_count = entry->variants.count,
                       .fingerprint = exported(entry->fingerprint)});
    return WEFT_OK;
}

weft_status weft_bundle_get_parameter(const weft_bundle* bundle, uint32_t entry_index, uint32_t index,
                                      weft_parameter_info* info) {
    const record::Entry* entry = find_entry(bundle, entry_index);
    if (entry == nullptr || index >= entry->parameters.count) return WEFT_NOT_FOUND;
    const Reader& reader = bundle->reader;
    const record::Parameter& parameter = reader.parameters[entry->parameters][index];
    const record::QuantisedParameter whole = with_quantisation(reader, parameter);
    weft_parameter_info result = {.role = parameter.role,
                                  .name = reader.string(parameter.name),
                                  .type = parameter.type,
                                  .scale = __builtin_bit_cast(float, whole.scale),
                                  .zero_point = whole.zero_point};
    for (const record::Extent& extent : reader.extents[parameter.extents]) {
        const record::Step& step = reader.steps[entry->steps][extent.value];
        result.extents[result.rank++] = {.text = reader.string(extent.text),
                                         .constant = step.op == uint32_t(PlanOp::Constant) ? step.value : -1,
                                         .dimension = step.op == uint32_t(PlanOp::Dimension) ? step.a : WEFT_NONE};
    }
    write_sized(info, result);
    return WEFT_OK;
}

weft_status weft_bundle_get_dimension(const weft_bundle* bundle, uint32_t entry_index, uint32_t index,
                                      weft_dimension_info* info) {
    const record::Entry* entry = find_entry(bundle, entry_index);
    if (entry == nullptr || index >= entry->dimensions.count) return WEFT_NOT_FOUND;
    const record::Dimension& dimension = bundle->reader.dimensions[entry->dimensions][index];
    write_sized(
        info,
        {.parameter = dimension.parameter, .axis = dimension.axis, .name = bundle->reader.string(dimension.name)});
    return WEFT_OK;
}

weft_status weft_bundle_get_variant(const weft_bundle* bundle, uint32_t entry, uint32_t index,
                                    weft_variant_info* info) {
    const record::Variant* variant = find_variant(bundle, entry, index);
    if (variant == nullptr) return WEFT_NOT_FOUND;
    write_sized(info, {.subgroup_size = variant->subgroup_size,
                       .target = bundle->reader.string(variant->target),
                       .profile = bundle->reader.string(variant->profile),
                       .features = variant->features,
                       .module_count = variant->modules.count,
                       .function_count = variant->functions.count,
                       .dispatch_count = variant->dispatches.count,
                       .scratch_count = variant->scratch.count,
                       .fingerprint = exported(variant->fingerprint)});
    return WEFT_OK;
}

weft_status weft_bundle_get_module(const weft_bundle* bundle, uint32_t entry, uint32_t variant_index, uint32_t index,
                                   weft_module_info* info) {
    const record::Variant* variant = find_variant(bundle, entry, variant_index);
    if (variant == nullptr || index >= variant->modules.count) return WEFT_NOT_FOUND;
    write_sized(info, describe(bundle->reader, bundle->reader.modules[variant->modules][index]));
    return WEFT_OK;
}

weft_status weft_bundle_get_function(const weft_bundle* bundle, uint32_t entry, uint32_t variant_index, uint32_t index,
                                     weft_function_info* info) {
    const record::Variant* variant = find_variant(bundle, entry, variant_index);
    if (variant == nullptr || index >= variant->functions.count) return WEFT_NOT_FOUND;
    write_sized(info, describe(bundle->reader, bundle->reader.functions[variant->functions][index]));
    return WEFT_OK;
}

weft_status weft_bundle_infer_shapes(const weft_bundle* bundle, uint32_t entry, const int64_t* dimensions,
                                     weft_shape* shapes, weft_error* error) {
    if (bundle == nullptr) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(check_entry_index(*bundle, entry, error));
    Call call(bundle->reader, bundle->reader.entries[entry]);
    if (!call.allocate(bundle->instance->allocator)) return out_of_memory(error);
    if (shapes == nullptr && call.arguments.size() != 0) return null_argument(__func__, error);

    for (uint32_t i = 0; i < call.arguments.size(); ++i) {
        WEFT_RETURN_IF_FAILED(take_shape(call, i, shapes[i], dimensions == nullptr, error));
    }
    for (size_t i = 0; dimensions != nullptr && i < call.dimensions.size(); ++i) call.dimensions[i] = dimensions[i];
    WEFT_RETURN_IF_FAILED(
        call.check_family(dimensions == nullptr ? Call::Given::Inputs : Call::Given::Dimensions, error));
    for (uint32_t i = 0; i < call.arguments.size(); ++i) {
        const weft_argument& argument = call.arguments[i];
        if (argument.role == WEFT_SCALAR) continue;
        shapes[i].type = argument.type;
        shapes[i].rank = argument.rank;
        memcpy(shapes[i].extents, argument.extents, sizeof argument.extents);
    }
    return WEFT_OK;
}
