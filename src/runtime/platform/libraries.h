// What each system calls the libraries that the GPU drivers load, in the order in which they are tried.
#pragma once

namespace weft::runtime::platform {

#if defined(_WIN32)
constexpr const char* kCudaLibraries[] = {"nvcuda.dll"};
constexpr const char* kVulkanLibraries[] = {"vulkan-1.dll"};
constexpr const char* kWebGpuLibraries[] = {"wgpu_native.dll", "webgpu_dawn.dll"};
#elif defined(__APPLE__)
constexpr const char* kCudaLibraries[] = {"libcuda.dylib"};
// The dynamic linker does not look where the Vulkan SDK and Homebrew install. MoltenVK also works with no loader.
constexpr const char* kVulkanLibraries[] = {"libvulkan.1.dylib", "libMoltenVK.dylib", "MoltenVK.framework/MoltenVK",
                                            "/usr/local/lib/libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib"};
constexpr const char* kWebGpuLibraries[] = {"libwgpu_native.dylib", "libwebgpu_dawn.dylib"};
#else
constexpr const char* kCudaLibraries[] = {"libcuda.so.1"};
#if defined(__ANDROID__)
constexpr const char* kVulkanLibraries[] = {"libvulkan.so"};
#else
constexpr const char* kVulkanLibraries[] = {"libvulkan.so.1"};
#endif
constexpr const char* kWebGpuLibraries[] = {"libwgpu_native.so", "libwebgpu_dawn.so"};
#endif

/// Whether the usual Vulkan driver is a layer over another interface, which the loader lists only on request.
#if defined(__APPLE__)
constexpr bool kHasLayeredVulkan = true;
#else
constexpr bool kHasLayeredVulkan = false;
#endif

}  // namespace weft::runtime::platform
