// The parts of VK_KHR_cooperative_matrix that the driver uses, which older headers lack.
#pragma once

#include <string.h>

#include "runtime/drivers/vulkan/api.h"

namespace weft::vulkan {

constexpr char kMatricesExtension[] = "VK_KHR_cooperative_matrix";
/// The subgroup size that code with matrices is written for.
constexpr uint32_t kMatrixLanes = 32;

struct MatrixFeatures {
    int32_t structure = 1000506000;
    void* next = nullptr;
    VkBool32 matrices = 0;
    VkBool32 robust_accesses = 0;
};

/// Whether its subgroups multiply 16 x 16 `f16`s into `f32`s. It must have the extension.
inline bool has_half_matrices(const Instance& instance, VkPhysicalDevice device) {
    struct Shape {
        int32_t structure = 1000506001;
        void* next = nullptr;
        uint32_t facts[9] = {};  ///< Three sizes, four types, whether it saturates, and the scope.
    };
    constexpr uint32_t kWanted[] = {16, 16, 16, 0, 0, 1, 1, 0, 3};
    Shape shapes[64];
    uint32_t count = sizeof shapes / sizeof(Shape);
    const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, Shape*)>(
        instance.find(instance.handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
    if (list == nullptr || list(device, &count, shapes) < VK_SUCCESS) return false;
    while (count-- > 0) {
        if (memcmp(shapes[count].facts, kWanted, sizeof kWanted) == 0) return true;
    }
    return false;
}

}  // namespace weft::vulkan
