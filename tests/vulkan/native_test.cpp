// Weft on an application's own VkDevice and VkBuffer.
#include <vulkan/vulkan_core.h>

#include <algorithm>

#include "../runtime/support.h"
#include "weft/compiler.h"

namespace weft::test {
namespace {

constexpr uint64_t kBytes = 1024;

/// A device with no optional feature, and a mapped buffer on it.
class Application : public testing::Test {
  protected:
    void SetUp() override {
        const VkApplicationInfo about = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
        const VkInstanceCreateInfo start = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                            .pApplicationInfo = &about};
        uint32_t count = 1;
        if (vkCreateInstance(&start, nullptr, &instance) == VK_SUCCESS)
            vkEnumeratePhysicalDevices(instance, &count, &physical);
        if (physical == VK_NULL_HANDLE) {
            ASSERT_EQ(std::getenv("CI"), nullptr) << "there is no Vulkan device";
            GTEST_SKIP() << "there is no Vulkan device";
        }
        const float priority = 1;
        const VkDeviceQueueCreateInfo one = {
            .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
        const VkDeviceCreateInfo open = {
            .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &one};
        ASSERT_EQ(vkCreateDevice(physical, &open, nullptr, &device), VK_SUCCESS);
        vkGetDeviceQueue(device, 0, 0, &queue);
        make_buffer();
    }

    void make_buffer() {
        const VkBufferCreateInfo shape = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                          .size = kBytes,
                                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                                   VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
        ASSERT_EQ(vkCreateBuffer(device, &shape, nullptr, &buffer), VK_SUCCESS);
        VkMemoryRequirements needs;
        vkGetBufferMemoryRequirements(device, buffer, &needs);
        VkPhysicalDeviceMemoryProperties types;
        vkGetPhysicalDeviceMemoryProperties(physical, &types);
        VkMemoryAllocateInfo room = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, 0};
        while ((needs.memoryTypeBits >> room.memoryTypeIndex & 1U) == 0 ||
               (types.memoryTypes[room.memoryTypeIndex].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) == 0) {
            ++room.memoryTypeIndex;
        }
        ASSERT_EQ(vkAllocateMemory(device, &room, nullptr, &memory), VK_SUCCESS);
        ASSERT_EQ(vkBindBufferMemory(device, buffer, memory, 0), VK_SUCCESS);
        ASSERT_EQ(vkMapMemory(device, memory, 0, kBytes, 0, reinterpret_cast<void**>(&bytes)), VK_SUCCESS);
    }

    void TearDown() override {
        if (device != VK_NULL_HANDLE) {
            vkDestroyBuffer(device, buffer, nullptr);
            vkFreeMemory(device, memory, nullptr);
            vkDestroyDevice(device, nullptr);
        }
        vkDestroyInstance(instance, nullptr);
    }

    weft_vulkan_native native() const { return {sizeof(weft_vulkan_native), 0, instance, physical, device, queue, 0}; }

    Buffer wrap(const Device& on, uint64_t size) const {
        auto desc = sized<weft_buffer_desc>();
        desc.bytes = size;
        desc.handle = reinterpret_cast<uint64_t>(buffer);
        return Buffer::wrap(on, desc);
    }

    VkInstance instance = VK_NULL_HANDLE;
    VkPhysicalDevice physical = VK_NULL_HANDLE;
    VkDevice device = VK_NULL_HANDLE;
    VkQueue queue = VK_NULL_HANDLE;
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceMemory memory = VK_NULL_HANDLE;
    uint8_t* bytes = nullptr;
};

Bundle compile(const Instance& instance, const char* source) {
    auto desc = sized<weft_compile_desc>();
    desc.flags = WEFT_COMPILE_NO_CACHE;
    desc.source = source;
    desc.targets = "vulkan";
    weft_compilation* compilation = nullptr;
    checked(weft_compile, &desc, &compilation);
    auto info = sized<weft_compilation_info>();
    weft_compilation_get_info(compilation, &info);
    Bundle bundle(instance, info.bytes, info.byte_count);
    weft_compilation_release(compilation);
    return bundle;
}

TEST_F(Application, RunsInPlaceAndKeepsTheBytesAroundAView) {
    const Instance weft = Instance::create();
    const weft_vulkan_native own = native();
    const Device wrapped(weft, "vulkan", &own);
    EXPECT_EQ(wrapped.info().features, 0U);
    const Buffer shared = wrap(wrapped, kBytes);
    Invocation invert(Program(wrapped, compile(weft, "pipeline p(src: u8[N]) -> (dst: u8[N]) { dst[i] = ~src[i]; }")));

    for (const int64_t start : {512, 513, 515, 723}) {
        std::vector<uint8_t> wanted = ramp<uint8_t>(kBytes);
        std::copy(wanted.begin(), wanted.end(), bytes);
        for (int i = 0; i < 301; ++i) wanted[start + i] = ~wanted[7 + i];
        invert.bind(View(shared, WEFT_U8, {301}, {}, 7), View(shared, WEFT_U8, {301}, {}, start));
        // More runs than the driver keeps in flight.
        for (int run = 0; run < 100; ++run) invert.run();
        wrapped.finish();
        EXPECT_EQ(std::vector(bytes, bytes + kBytes), wanted) << start;
    }
}

TEST_F(Application, PoolsViewsAtAnyOffsetAndKeepsTheBytesAroundThem) {
    constexpr int kInputs = 30;
    std::string inputs;
    std::string total = "u8(0)";
    for (int k = 0; k < kInputs; ++k) {
        inputs += "a" + std::to_string(k) + ": u8[N], ";
        total += " + a" + std::to_string(k) + "[i]";
    }
    const std::string source = "pipeline p(" + inputs + "dst: inout u8[N]) { dst[i] += " + total + " for i in 0..N; }";
    const Instance weft = Instance::create();
    const weft_vulkan_native own = native();
    const Device wrapped(weft, "vulkan", &own);
    const Buffer shared = wrap(wrapped, kBytes);
    Invocation add(Program(wrapped, compile(weft, source.c_str())));

    std::vector<uint8_t> wanted = ramp<uint8_t>(kBytes);
    std::copy(wanted.begin(), wanted.end(), bytes);
    for (int k = 0; k < kInputs; ++k) {
        add.set(("a" + std::to_string(k)).c_str(), View(shared, WEFT_U8, {301}, {}, 3 * int64_t{k}));
        for (int i = 0; i < 301; ++i) wanted[515 + i] += 2 * wanted[3 * k + i];
    }
    add.set("dst", View(shared, WEFT_U8, {301}, {}, 515));
    add.run();
    add.run();
    wrapped.finish();
    EXPECT_EQ(std::vector(bytes, bytes + kBytes), wanted);
}

TEST_F(Application, IsToldWhatCannotBeWrapped) {
    const Instance weft = Instance::create();
    weft_vulkan_native own = native();
    EXPECT_REFUSED(wrap(Device(weft, "vulkan", &own), 1001), WEFT_INVALID_ARGUMENT, "16", "1001");
    own.queue_family = 77;
    EXPECT_REFUSED(Device(weft, "vulkan", &own), WEFT_INVALID_ARGUMENT, "queue family 77");
    own.queue = nullptr;
    EXPECT_REFUSED(Device(weft, "vulkan", &own), WEFT_INVALID_ARGUMENT, "a queue");
}

}  // namespace
}  // namespace weft::test
