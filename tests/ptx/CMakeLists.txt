# A libcuda.so.1 that interprets PTX, in a folder of its own: only a test that names the folder loads it.
file(GLOB sources CONFIGURE_DEPENDS simulator/*.cpp)
add_library(weft_ptx_simulator MODULE ${sources})
target_link_libraries(weft_ptx_simulator PRIVATE weft_ir)
set_target_properties(weft_ptx_simulator PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptx_simulator)
target_compile_options(weft_ptx_simulator PRIVATE -O2 -frounding-math)
