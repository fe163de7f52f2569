# The `wgpu` wheel carries wgpu-native and its headers. Set WEFT_WEBGPU_INCLUDE_DIR to build against another copy.
file(GLOB wheel_folders ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/wgpu/resources)
find_path(WEFT_WEBGPU_INCLUDE_DIR wgpu.h HINTS ${wheel_folders} PATH_SUFFIXES webgpu wgpu/resources
          CMAKE_FIND_ROOT_PATH_BOTH DOC "The folder of wgpu-native's webgpu.h and wgpu.h, version 29 or later")
if(NOT WEFT_WEBGPU_INCLUDE_DIR)
    message(STATUS "No wgpu.h: building without the webgpu driver (set WEFT_WEBGPU_INCLUDE_DIR to have it)")
    set(has_driver OFF)
    return()
endif()
weft_use_headers(${WEFT_WEBGPU_INCLUDE_DIR} webgpu.h wgpu.h)

if(WEFT_LINUX AND NOT CMAKE_CROSSCOMPILING)
    find_library(WEFT_WEBGPU_LIBRARY NAMES wgpu_native-release wgpu_native HINTS ${wheel_folders}
                 DOC "The WebGPU library for the programs in the build folder")
endif()
if(WEFT_WEBGPU_LIBRARY)
    # Where cmake/Toolchain.cmake has programs look. It is not installed, and no binary holds its target.
    file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft)
    file(CREATE_LINK ${WEFT_WEBGPU_LIBRARY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/weft/libwgpu_native.so SYMBOLIC)
endif()
