# Language level, warnings and the tools that make rebuilds quick.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(NOT WEFT_STATIC_ONLY)
    set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(MSVC)
    add_compile_options(/utf-8 /wd4068 /wd5030) # It ignores GCC's pragmas and attributes, which are only hints.
    add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
    add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
endif()

# Weft's own programs also look for a WebGPU library in ../lib/weft. CMake's BUILD_RPATH would add the working folder,
# and its generators mangle a `$` in a link option, so the linker reads the option from a file.
if(WEFT_LINUX)
    set(search_path ${PROJECT_BINARY_DIR}/search_path.txt)
    file(WRITE ${search_path} "-rpath=$ORIGIN/../lib/weft\n")
    add_link_options("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:LINKER:@${search_path}>")
endif()

# Weft's compiler spends its time in LLVM, so with no build type it takes the level that builds fastest.
if(NOT CMAKE_BUILD_TYPE AND NOT MSVC)
    add_compile_options(-O1)
endif()

find_program(WEFT_CCACHE ccache)
if(WEFT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_C_COMPILER_LAUNCHER ${WEFT_CCACHE})
    set(CMAKE_CXX_COMPILER_LAUNCHER ${WEFT_CCACHE})
endif()

# lld links the static LLVM libraries several times faster than GNU ld.
file(GLOB llvm_bin_folders /usr/lib/llvm-*/bin)
find_program(WEFT_LLD ld.lld HINTS ${llvm_bin_folders})
if(WEFT_LLD AND WEFT_LINUX AND NOT CMAKE_CROSSCOMPILING)
    get_filename_component(lld_folder ${WEFT_LLD} DIRECTORY)
    add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()
