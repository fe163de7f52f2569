if(WEFT_WEBGPU_INCLUDE_DIR)
    weft_test(webgpu_test USES weft_compiler weft_check weft_bundle_writer weft_runtime_static)
    target_include_directories(webgpu_test SYSTEM PRIVATE ${WEFT_WEBGPU_INCLUDE_DIR})
endif()
