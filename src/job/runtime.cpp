#include "job/runtime.h"

#include <fmt/core.h>

#include "interpreter/driver.h"
#include "weft/weft_ethosu.h"

namespace weft::tools {

Result<Instance> create_instance() {
    const weft_driver* const drivers[] = {interpreter::driver(), weft_ethosu_linux_driver(), weft_ethosu_sim_driver()};
    const weft_instance_desc desc{.size = sizeof desc, .driver_count = std::size(drivers), .drivers = drivers};
    return create<Instance>(weft_instance_create, &desc);
}

Result<Bundle> create_bundle(weft_instance* instance, const BundleParts& parts) {
    Bundle bundle = WEFT_TRY(create<Bundle>(weft_bundle_create, instance, parts.bytes.data(), parts.bytes.size(), 0U));
    WEFT_TRY(share_weights(bundle.get(), parts.weights));
    return bundle;
}

Status share_weights(weft_bundle* bundle, const SharedBytes& bytes) {
    if (bytes.data.empty()) return Ok{};
    auto held = std::make_unique<SharedBytes>(bytes);
    const weft_buffer_desc weights{.size = sizeof weights,
                                   .bytes = held->data.size(),
                                   .pointer = const_cast<uint8_t*>(held->data.data()),
                                   .release = [](void* context) { delete static_cast<SharedBytes*>(context); },
                                   .release_context = held.get()};
    WEFT_TRY(call(weft_bundle_set_weights, bundle, &weights));
    static_cast<void>(held.release());
    return Ok{};
}

std::vector<std::string> driver_names(const weft_instance* instance) {
    std::vector<std::string> names;
    while (const char* name = weft_instance_get_driver_name(instance, names.size())) names.emplace_back(name);
    std::erase(names, "recording");  // It runs nothing.
    return names;
}

Result<Device> open_device(weft_instance* instance, const std::string& name, uint32_t threads, const void* native) {
    const weft_device_desc desc{.size = sizeof desc, .threads = threads, .name = name.c_str(), .native = native};
    return create<Device>(weft_device_open, instance, &desc);
}

std::vector<std::string> feature_names(weft_features features) {
    std::vector<std::string> names;
    for (weft_features bit = 1; bit != 0; bit <<= 1U) {
        if ((features & bit) == 0) continue;
        const char* name = weft_feature_name(bit);
        names.push_back(name != nullptr ? name : fmt::format("{:#x}", bit));
    }
    return names;
}

}  // namespace weft::tools
