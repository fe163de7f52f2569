# The program reads conformance.wfb from its own folder, so those two files are all that another machine needs.
# With WEFT_RUNTIME_ONLY, bring that bundle from another build.
weft_test(weft_conformance_test USES weft_runtime_static)

if(NOT WEFT_RUNTIME_ONLY)
    target_link_libraries(weft_conformance_test PRIVATE weft_interpreter)
    target_compile_definitions(weft_conformance_test PRIVATE WEFT_WITH_INTERPRETER)
    set(bundle ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/conformance.wfb)
    add_custom_command(OUTPUT ${bundle}
                       COMMAND weft build conformance.weft -o ${bundle} --target interp,cpu,cuda,vulkan,webgpu
                       DEPENDS weft conformance.weft
                       WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    add_custom_target(weft_conformance_bundle ALL DEPENDS ${bundle})
endif()

# The CUDA driver's copies, with no GPU.
add_test(NAME weft_conformance_on_mock_cuda COMMAND weft_conformance_test --gtest_filter=Drivers/Memory.*/cuda)
set_tests_properties(weft_conformance_on_mock_cuda PROPERTIES ENVIRONMENT
                     "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/../cuda;WEFT_REQUIRED_DEVICES=cuda")
