weft_test(weft_runtime_test USES weft_runtime_static weft_bundle_writer)

add_subdirectory(cuda)
add_subdirectory(conformance)
