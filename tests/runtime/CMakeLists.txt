weft_test(weft_runtime_test USES weft_runtime_static weft_bundle_writer)
target_sources(weft_runtime_test PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/bare_metal/arena.cpp)

add_subdirectory(cuda)
add_subdirectory(conformance)
