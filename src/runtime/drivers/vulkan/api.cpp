#include "runtime/drivers/vulkan/api.h"

#include <dlfcn.h>
#include <string.h>

namespace weft::vulkan {
namespace {

constexpr char kLibrary[] = "libvulkan.so.1";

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

}  // namespace

Instance::~Instance() {
    if (owned_ && vk.DestroyInstance != nullptr) vk.DestroyInstance(handle, nullptr);
    if (library_ != nullptr) dlclose(library_);
}

weft_status Instance::open(VkInstance given, weft_error* error) {
    // The loader keeps state for the whole process, which another thread may be using.
    library_ = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void* symbol = library_ == nullptr ? nullptr : dlsym(library_, "vkGetInstanceProcAddr");
    if (symbol == nullptr) return weft_error_set(error, WEFT_NOT_FOUND, "no Vulkan loader: %s", dlerror());
    find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(symbol);

    handle = given;
    if (given == VK_NULL_HANDLE) {
        const VkApplicationInfo application = {
            .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Weft", .apiVersion = VK_API_VERSION_1_2};
        const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                           .pApplicationInfo = &application};
        const VkResult result =
            reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &handle);
        if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
            return weft_error_set(error, WEFT_NOT_FOUND, "the Vulkan loader found no driver");
        }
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
