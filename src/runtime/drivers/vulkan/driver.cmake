# Headers only: the loader is opened at run time.
find_path(WEFT_VULKAN_HEADERS vulkan/vulkan_core.h REQUIRED)
target_include_directories(weft_runtime_objects SYSTEM PRIVATE ${WEFT_VULKAN_HEADERS})
