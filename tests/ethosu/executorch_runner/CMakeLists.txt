# A user's ExecuTorch program with Weft as its Ethos-U back end. test_executorch_backend.py builds it.
cmake_minimum_required(VERSION 3.22)
project(runner C CXX)

set(WEFT_RUNTIME_ONLY ON)
add_subdirectory(../../.. weft EXCLUDE_FROM_ALL)

add_executable(runner main.cpp)
target_compile_features(runner PRIVATE cxx_std_17)
target_link_libraries(runner Weft::executorch ${WEFT_EXECUTORCH_DIR}/lib/libexecutorch_etdump.so
                      ${WEFT_EXECUTORCH_DIR}/lib/libexecutorch_kernels_quantized.so)
