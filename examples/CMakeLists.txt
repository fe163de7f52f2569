# A project of its own, as an application's would be. It uses an installed Weft, or builds the one at WEFT_GIT_URL:
#
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=/where/weft/is/installed
#   cmake --build build-examples && ctest --test-dir build-examples
cmake_minimum_required(VERSION 3.22)
project(WeftExamples LANGUAGES C CXX)

if(WEFT_GIT_URL)
    set(WEFT_GIT_TAG main CACHE STRING "The branch, tag or commit of Weft to build")
    include(FetchContent)
    FetchContent_Declare(Weft GIT_REPOSITORY ${WEFT_GIT_URL} GIT_TAG ${WEFT_GIT_TAG})
    FetchContent_MakeAvailable(Weft)
else()
    find_package(Weft 0.1 REQUIRED)
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 20)
enable_testing()

file(GLOB lists */CMakeLists.txt)
list(FILTER lists EXCLUDE REGEX "/(firmware|emscripten)/CMakeLists.txt$") # These take cross compilers.
foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
