# The conformance suite and Windows' own tests, on the DLL of an installed package. ../test_windows.py builds this.
cmake_minimum_required(VERSION 3.22)
project(WeftOnWindows LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(Weft REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/../../..)
set(gtest /usr/src/googletest/googletest)
file(GLOB suite ${root}/tests/runtime/conformance/*.cpp)
add_executable(tests ${suite} windows_test.cpp ${root}/src/runtime/platform/windows_calls.cpp
                     ${gtest}/src/gtest-all.cc ${gtest}/src/gtest_main.cc)
target_include_directories(tests PRIVATE ${root}/src ${gtest} ${gtest}/include)
target_link_libraries(tests PRIVATE Weft::runtime)
weft_add_bundle(tests deep.weft TARGETS cpu:x86-64-v2)
target_compile_definitions(tests PRIVATE STORED_BUNDLE="${root}/tests/runtime/stored.wfb")
# As one file, these take GoogleTest's headers once.
set_source_files_properties(${gtest}/src/gtest-all.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(tests PROPERTIES UNITY_BUILD ON)
target_compile_options(tests PRIVATE -Wa,-mbig-obj)

add_library(nvcuda SHARED ${root}/tests/runtime/cuda/mock.cpp)
target_include_directories(nvcuda PRIVATE ${root}/src ${root}/include)
add_library(bcryptprimitives SHARED random_bytes.cpp)
set_target_properties(nvcuda bcryptprimitives PROPERTIES PREFIX "" LINK_OPTIONS -static)
