#include "runtime/core/program.h"

using namespace weft::runtime;

namespace {

void destroy_loaded(Resource& self) {
    auto& loaded = static_cast<Loaded&>(self);
    weft_bundle* bundle = loaded.bundle;
    destroy(loaded.allocator, &loaded);
    weft_bundle_release(bundle);
}

constexpr Resource::Kind kLoaded = {
    .hand_back =
        [](Resource& self) {
            const auto& loaded = static_cast<Loaded&>(self);
            if (loaded.refusal.get() == nullptr) self.device->driver->unload(self.device->state, loaded.state);
        },
    .destroy = destroy_loaded,
};

bool describe_code(Loaded& loaded, const record::Entry& entry, const record::Variant& variant) {
    const weft::bundle::Reader& reader = loaded.bundle->reader;
    if (!loaded.modules.resize(loaded.allocator, variant.modules.count) ||
        !loaded.functions.resize(loaded.allocator, variant.functions.count)) {
        return false;
    }
    for (uint32_t i = 0; i < variant.modules.count; ++i)
        loaded.modules[i] = describe(reader, reader.modules[variant.modules][i]);
    for (uint32_t i = 0; i < variant.functions.count; ++i) {
        loaded.functions[i] = describe(reader, reader.functions[variant.functions][i]);
    }
    loaded.code = {.size = sizeof(weft_code),
                   .module_count = variant.modules.count,
                   .function_count = variant.functions.count,
                   .subgroup_size = variant.subgroup_size,
                   .features = variant.features,
                   .entry = reader.string(entry.name),
                   .profile = reader.string(variant.profile),
                   .modules = loaded.modules.data(),
                   .functions = loaded.functions.data(),
                   .is_linked = loaded.bundle->is_linked};
    return true;
}

weft_status ask_driver(weft_device& device, Loaded& loaded, weft_error* error) {
    Access access(device);
    WEFT_RETURN_IF_FAILED(access.check(error));
    const SomeError reason(nullptr);  // `error` may hold why earlier variants were passed over.
    const weft_status status = device.driver->load(device.state, &loaded.code, &loaded.state, reason);
    const char* message = static_cast<weft_error*>(reason)->message;
    if (status == WEFT_UNSUPPORTED) {
        if (!loaded.refusal.assign(loaded.allocator, message)) return out_of_memory(error);
    } else if (status != WEFT_OK) {
        return weft_error_set(error, status, "%s", message);
    }
    access.adopt(loaded, kLoaded);
    return WEFT_OK;
}

}  // namespace

weft_status weft_program::load(const record::Entry& entry, uint32_t variant, const Loaded*& result, weft_error* error) {
    const Locked locked(lock);
    Loaded*& slot = variants[entry.variants.first + variant];
    if (slot == nullptr) {
        const record::Variant& wanted = bundle->reader.variants[entry.variants][variant];
        WEFT_RETURN_IF_FAILED(constants.place(*device, *bundle, wanted, error));
        auto* loaded = make<Loaded>(device->allocator());
        if (loaded == nullptr) return out_of_memory(error);
        loaded->allocator = device->allocator();
        loaded->bundle = retain(bundle);
        const weft_status status =
            describe_code(*loaded, entry, wanted) ? ask_driver(*device, *loaded, error) : out_of_memory(error);
        if (status != WEFT_OK) {
            destroy_loaded(*loaded);
            return labelled(status, "program", label.get(), error);
        }
        slot = loaded;
    }
    result = slot;
    return WEFT_OK;
}

weft_status weft_program_create(weft_device* device, weft_bundle* bundle, const char* label, weft_program** result,
                                weft_error* error) {
    if (!clear(result) || device == nullptr || bundle == nullptr) return null_argument(__func__, error);
    WEFT_RETURN_IF_FAILED(Access(*device).check(error));
    const weft_allocator& allocator = device->allocator();
    auto* program = make<weft_program>(allocator);
    if (program == nullptr) return out_of_memory(error);
    program->device = retain(device);
    program->bundle = retain(bundle);
    const bool made =
        program->label.assign(allocator, label) && program->variants.resize(allocator, bundle->reader.variants.count);
    return yield(made ? WEFT_OK : out_of_memory(error), program, result, weft_program_release);
}

void weft_program_retain(weft_program* program) { retain(program); }

void weft_program_release(weft_program* program) {
    if (!drop(program)) return;
    for (Loaded* loaded : program->variants) let_go(loaded);
    program->constants.release(*program->device);
    weft_bundle_release(program->bundle);
    weft_device* device = program->device;
    destroy(device->allocator(), program);
    weft_device_release(device);
}
