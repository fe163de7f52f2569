# Headers only: the loader is opened at run time. They are the same for every system, so the build machine's will do.
find_path(WEFT_VULKAN_HEADERS vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include Include)
find_path(WEFT_VULKAN_HEADERS vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATHS /usr /usr/local /opt/homebrew
          PATH_SUFFIXES include Include NO_CMAKE_FIND_ROOT_PATH)
if(WEFT_VULKAN_HEADERS)
    weft_use_headers(${WEFT_VULKAN_HEADERS} vulkan vk_video)
else()
    message(STATUS "No vulkan_core.h: building without the vulkan driver (set WEFT_VULKAN_HEADERS to have it)")
    set(has_driver OFF)
endif()
