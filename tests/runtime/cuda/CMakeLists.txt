# A library with the real one's name, in a folder of its own. The driver's dlopen finds it because it is loaded.
add_library(weft_mock_cuda SHARED mock.cpp)
set_target_properties(weft_mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(weft_mock_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

add_executable(weft_cuda_driver_test cuda_test.cpp)
target_compile_options(weft_cuda_driver_test PRIVATE -O0)
target_link_libraries(weft_cuda_driver_test PRIVATE weft_mock_cuda weft_runtime_static weft_bundle_writer GTest::gtest_main)
add_test(NAME weft_cuda_driver_test COMMAND weft_cuda_driver_test)

find_path(WEFT_CUDA_HEADERS cuda.h HINTS /usr/local/cuda/include)
if(WEFT_CUDA_HEADERS)
    target_sources(weft_cuda_driver_test PRIVATE declarations.cpp)
    target_include_directories(weft_cuda_driver_test SYSTEM PRIVATE ${WEFT_CUDA_HEADERS})
endif()
