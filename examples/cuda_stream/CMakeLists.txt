if(NOT CMAKE_CROSSCOMPILING)
    find_package(CUDAToolkit QUIET)
endif()
if(NOT TARGET CUDA::cudart_static)
    message(STATUS "No CUDA toolkit: leaving out the cuda_stream example")
    return()
endif()

add_executable(cuda_stream main.c)
weft_add_bundle(cuda_stream axpy.weft TARGETS cuda)
target_link_libraries(cuda_stream PRIVATE Weft::runtime_static CUDA::cudart_static)
set_target_properties(cuda_stream PROPERTIES LINKER_LANGUAGE CXX) # CUDA's own library needs C++'s.

add_test(NAME cuda_stream COMMAND cuda_stream)
set_tests_properties(cuda_stream PROPERTIES SKIP_RETURN_CODE 77)
