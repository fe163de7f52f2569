#include "runtime/drivers/vulkan/api.h"

#include <string.h>

#include "runtime/platform/libraries.h"
#include "runtime/platform/system.h"

namespace weft::vulkan {
namespace {

namespace platform = runtime::platform;

#define WEFT_VULKAN_NAME(name) "vk" #name "\0"
constexpr char kInstanceNames[] = WEFT_VULKAN_INSTANCE_CALLS(WEFT_VULKAN_NAME);
constexpr char kDeviceNames[] = WEFT_VULKAN_DEVICE_CALLS(WEFT_VULKAN_NAME);
#undef WEFT_VULKAN_NAME

/// Fills in all that it can, so that what was made can still be destroyed.
template <typename Find>
weft_status fill(void* calls, const char* names, Find find, weft_error* error) {
    weft_status status = WEFT_OK;
    for (auto* slot = static_cast<char*>(calls); *names != '\0'; names += strlen(names) + 1) {
        const PFN_vkVoidFunction function = find(names);
        memcpy(slot, &function, sizeof function);
        slot += sizeof function;
        if (function == nullptr)
            status = weft_error_set(error, WEFT_NOT_FOUND, "Vulkan 1.1 is needed, and %s is missing", names);
    }
    return status;
}

/// With `lists_layered`, it also has the drivers that implement only a portability subset, such as MoltenVK.
VkResult create_instance(PFN_vkGetInstanceProcAddr find, bool lists_layered, VkInstance& instance) {
    constexpr VkInstanceCreateFlags kEnumeratePortability = 1;
    const char* const extension = "VK_KHR_portability_enumeration";
    const VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Weft", .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .flags = lists_layered ? kEnumeratePortability : 0,
                                       .pApplicationInfo = &application,
                                       .enabledExtensionCount = lists_layered ? 1U : 0U,
                                       .ppEnabledExtensionNames = &extension};
    return reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &instance);
}

bool found_no_driver(VkResult result) {
    return result == VK_ERROR_INCOMPATIBLE_DRIVER || result == VK_ERROR_EXTENSION_NOT_PRESENT;
}

}  // namespace

Instance::~Instance() {
    if (owned_ && vk.DestroyInstance != nullptr) vk.DestroyInstance(handle, nullptr);
}

weft_status Instance::open(VkInstance given, weft_error* error) {
    void* library = platform::open_library(platform::kVulkanLibraries, "no Vulkan loader", error);
    if (library == nullptr) return WEFT_NOT_FOUND;
    find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(platform::find_symbol(library, "vkGetInstanceProcAddr"));
    if (find == nullptr) return weft_error_set(error, WEFT_NOT_FOUND, "the Vulkan loader lacks vkGetInstanceProcAddr");

    handle = given;
    if (given == VK_NULL_HANDLE) {
        // An old loader lacks the extension, and so does MoltenVK when it is loaded with none.
        VkResult result = create_instance(find, platform::kHasLayeredVulkan, handle);
        if (found_no_driver(result)) result = create_instance(find, !platform::kHasLayeredVulkan, handle);
        if (found_no_driver(result)) return weft_error_set(error, WEFT_NOT_FOUND, "the Vulkan loader found no driver");
        WEFT_RETURN_IF_FAILED(check(result, "start", error));
        owned_ = true;
    }
    return fill(&vk, kInstanceNames, [&](const char* name) { return find(handle, name); }, error);
}

weft_status Instance::load(VkDevice device, DeviceCalls& calls, weft_error* error) const {
    const auto find = [&](const char* name) { return vk.GetDeviceProcAddr(device, name); };
    calls.GetBufferDeviceAddress = reinterpret_cast<PFN_vkGetBufferDeviceAddress>(find("vkGetBufferDeviceAddress"));
    return fill(&calls, kDeviceNames, find, error);
}

weft_status check(VkResult result, const char* doing, weft_error* error) {
    if (result >= VK_SUCCESS) return WEFT_OK;
    const bool exhausted = result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY;
    const char* reason = exhausted                        ? "out of memory"
                         : result == VK_ERROR_DEVICE_LOST ? "the device was lost"
                                                          : "the driver refused";
    return weft_error_set(error, exhausted ? WEFT_OUT_OF_MEMORY : WEFT_DEVICE_ERROR,
                          "Vulkan could not %s: %s (VkResult %d)", doing, reason, result);
}

}  // namespace weft::vulkan
