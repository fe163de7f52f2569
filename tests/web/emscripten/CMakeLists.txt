# The example, and checks.cpp linked in each of the three ways.
cmake_minimum_required(VERSION 3.22)
project(EmscriptenChecks LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 20)

add_subdirectory(../../../examples/emscripten example)

add_library(checks OBJECT checks.cpp)
weft_add_bundle(checks ../../runtime/conformance/conformance.weft TARGETS webgpu)
target_link_libraries(checks PUBLIC Weft::runtime_static)

foreach(mode JSPI ASYNCIFY ASYNCIFY=0)
    string(MAKE_C_IDENTIFIER ${mode} name)
    add_executable(${name})
    target_link_libraries(${name} PRIVATE checks)
    target_link_options(${name} PRIVATE -s${mode} -sEXPORT_ES6 -sENVIRONMENT=web -sALLOW_MEMORY_GROWTH)
endforeach()
