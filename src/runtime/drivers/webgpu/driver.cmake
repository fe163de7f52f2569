# The `wgpu` wheel carries wgpu-native and its headers. Set WEFT_WEBGPU_INCLUDE_DIR to build against another copy.
file(GLOB wheel_folders ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/wgpu/resources)
find_path(WEFT_WEBGPU_INCLUDE_DIR wgpu.h HINTS ${wheel_folders} PATH_SUFFIXES webgpu wgpu/resources
          DOC "The folder of wgpu-native's webgpu.h and wgpu.h, version 29 or later")
find_library(WEFT_WEBGPU_LIBRARY NAMES wgpu_native-release wgpu_native HINTS ${wheel_folders}
             DOC "The WebGPU library for the programs in the build folder")

if(WEFT_WEBGPU_INCLUDE_DIR)
    target_include_directories(weft_runtime_objects SYSTEM PRIVATE ${WEFT_WEBGPU_INCLUDE_DIR})
    if(WEFT_WEBGPU_LIBRARY)
        # Where cmake/Toolchain.cmake has programs look. It is not installed, and no binary holds its target.
        file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft)
        file(CREATE_LINK ${WEFT_WEBGPU_LIBRARY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft/libwgpu_native.so SYMBOLIC)
    endif()
else()
    message(STATUS "No wgpu.h: building without the webgpu driver (set WEFT_WEBGPU_INCLUDE_DIR to have it)")
    file(GLOB webgpu_sources drivers/webgpu/*.cpp)
    set_source_files_properties(${webgpu_sources} PROPERTIES HEADER_FILE_ONLY ON)
    string(REPLACE "weft::webgpu::driver, " "" makers "${makers}")
endif()
