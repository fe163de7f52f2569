#include "runtime/core/best_device.h"

#include "runtime/core/bundle.h"
#include "runtime/core/device.h"

namespace weft::runtime {
namespace {

struct Choice {
    const char* driver;
    const char* target;
    bool runs_any_program;  ///< An NPU runs only what was imported for it.
};

constexpr Choice kFastestFirst[] = {{"cuda", "cuda", true},     {"vulkan", "vulkan", true},
                                    {"webgpu", "webgpu", true}, {"ethosu", "ethosu", false},
                                    {"cpu", "cpu", true},       {"ethosu-sim", "ethosu", false}};

/// Whether each entry has code for such a device. A bundle with no code is one whose source is yet to be compiled.
bool can_run(const weft_bundle* bundle, const Choice& choice, weft_features features) {
    if (bundle == nullptr || bundle->reader.variants.count == 0) return choice.runs_any_program;
    const bundle::Reader& reader = bundle->reader;
    for (const record::Entry& entry : reader.entries) {
        bool fits = false;
        for (const record::Variant& variant : reader.variants[entry.variants])
            fits |= same_text(reader.string(variant.target), choice.target) && (variant.features & ~features) == 0;
        if (!fits) return false;
    }
    return true;
}

}  // namespace

weft_status open_best_device(weft_instance* instance, weft_device_desc desc, weft_device** result, weft_error* error) {
    if (desc.native != nullptr)
        return weft_error_set(error, WEFT_INVALID_ARGUMENT, "`native` goes with a driver's name, not with 'best'");
    weft_device* emulated = nullptr;
    for (const Choice& choice : kFastestFirst) {
        if (!can_run(desc.bundle, choice, ~weft_features{0})) continue;  // Its library need not be loaded.
        desc.name = choice.driver;
        weft_device* device = nullptr;
        const weft_status status = weft_device_open(instance, &desc, &device, nullptr);
        if (status != WEFT_OK) {
            if (status == WEFT_NOT_FOUND || !same_text(choice.driver, "cpu")) continue;
            weft_device_release(emulated);  // A mistaken setting is reported below, not hidden by a slow device.
            emulated = nullptr;
            break;
        }
        const bool fits = can_run(desc.bundle, choice, device->info.features);
        if (fits && !device->has(WEFT_DEVICE_SOFTWARE)) {
            weft_device_release(emulated);
            *result = device;
            return WEFT_OK;
        }
        if (fits && emulated == nullptr) {
            emulated = device;
        } else {
            weft_device_release(device);
        }
    }
    *result = emulated;
    if (emulated != nullptr) return WEFT_OK;
    desc.name = "cpu";  // A call there will say what the bundle lacks.
    return weft_device_open(instance, &desc, result, error);
}

}  // namespace weft::runtime
