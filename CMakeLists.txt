cmake_minimum_required(VERSION 3.22)
project(Weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_INSTALL "Let `cmake --install` install Weft" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Toolchain.cmake)
include(cmake/Helpers.cmake)

find_package(fmt REQUIRED)

add_subdirectory(src/support)
add_subdirectory(src/bundle)
add_subdirectory(src/compiler)
add_subdirectory(src/runtime)
add_subdirectory(src/interpreter)
add_subdirectory(src/arrays)
add_subdirectory(src/bundler)
add_subdirectory(src/cli)

include(cmake/Package.cmake)
include(cmake/WeftAddBundle.cmake)

if(WEFT_TESTS)
    enable_testing()
    find_package(GTest REQUIRED)
    file(GLOB test_lists CONFIGURE_DEPENDS tests/*/CMakeLists.txt)
    list(TRANSFORM test_lists REPLACE "/CMakeLists.txt$" "")
    weft_add_subdirectories(${test_lists})
    add_subdirectory(bench/overhead)
endif()
