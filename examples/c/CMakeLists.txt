add_executable(smooth main.c)
weft_add_bundle(smooth smooth.weft TARGETS cpu cuda vulkan webgpu SHAPES N=8)
target_link_libraries(smooth PRIVATE Weft::runtime_static)

add_test(NAME smooth COMMAND smooth cpu)
set_tests_properties(smooth PROPERTIES PASS_REGULAR_EXPRESSION "^0 2 8 14 16 14 8 2\n$")
