# The `wgpu` wheel carries wgpu-native and its headers. Set WEFT_WEBGPU_INCLUDE_DIR to build against another copy.
file(GLOB wheel_folders ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/wgpu/resources)
find_path(WEFT_WEBGPU_INCLUDE_DIR wgpu.h HINTS ${wheel_folders} PATH_SUFFIXES webgpu wgpu/resources
          DOC "The folder of wgpu-native's webgpu.h and wgpu.h, version 29 or later")
find_library(WEFT_WEBGPU_LIBRARY NAMES wgpu_native-release wgpu_native HINTS ${wheel_folders}
             DOC "The WebGPU library that the runtime tries first")

if(WEFT_WEBGPU_INCLUDE_DIR)
    target_include_directories(weft_runtime_objects SYSTEM PRIVATE ${WEFT_WEBGPU_INCLUDE_DIR})
    if(WEFT_WEBGPU_LIBRARY)
        set_property(SOURCE drivers/webgpu/api.cpp APPEND PROPERTY COMPILE_DEFINITIONS
                     WEFT_WEBGPU_BUILD_LIBRARY="${WEFT_WEBGPU_LIBRARY}")
    endif()
else()
    message(STATUS "No wgpu.h: building without the webgpu driver (set WEFT_WEBGPU_INCLUDE_DIR to have it)")
    file(GLOB webgpu_sources drivers/webgpu/*.cpp)
    set_source_files_properties(${webgpu_sources} PROPERTIES HEADER_FILE_ONLY ON)
    string(REPLACE "weft::webgpu::driver, " "" makers "${makers}")
endif()
