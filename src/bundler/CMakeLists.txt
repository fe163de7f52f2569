# Cached code is keyed on the compiler that made it: on its sources, so that every program built from them shares it.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${src}/support/* ${src}/bundle/* ${src}/compiler/* ${src}/bundler/*)
list(JOIN sources "\n" lines)
file(CONFIGURE OUTPUT identity_sources.txt CONTENT "${lines}\n" @ONLY)
set(list ${CMAKE_CURRENT_BINARY_DIR}/identity_sources.txt)
set(script ${PROJECT_SOURCE_DIR}/cmake/Identity.cmake)
add_custom_command(
    OUTPUT identity.cpp
    COMMAND ${CMAKE_COMMAND} -DLIST=${list} -DOUTPUT=identity.cpp
            "-DVERSIONS=${PROJECT_VERSION} ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${WEFT_LLVM_VERSION}"
            -P ${script}
    DEPENDS ${sources} ${list} ${script}
    VERBATIM)

find_package(nlohmann_json 3 REQUIRED)
find_path(WEFT_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
weft_library(weft_bundler USES weft_compiler weft_bundle_writer)
target_link_libraries(weft_bundler PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(weft_bundler SYSTEM PRIVATE ${WEFT_XXHASH_INCLUDE_DIR})
set_source_files_properties(safetensors.cpp PROPERTIES COMPILE_OPTIONS -O1) # For the time that it takes to compile.
target_sources(weft_bundler PRIVATE identity.cpp)

# libweft_compiler.so, behind compiler.h. It exports nothing of LLVM, or of any other C++.
add_library(weft_compiler_shared SHARED library/compiler_api.cpp)
set_target_properties(weft_compiler_shared PROPERTIES OUTPUT_NAME weft_compiler SOVERSION 1)
target_compile_definitions(weft_compiler_shared PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_compiler_shared PRIVATE weft_bundler weft_interpreter)
target_include_directories(weft_compiler_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(weft_compiler_shared PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map)
