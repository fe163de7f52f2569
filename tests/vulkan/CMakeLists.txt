find_library(WEFT_VULKAN_LOADER vulkan REQUIRED)
weft_test(weft_vulkan_test USES weft_runtime_static weft_compiler_shared ${WEFT_VULKAN_LOADER})
set_tests_properties(weft_vulkan_test PROPERTIES ENVIRONMENT
    "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation;VK_LAYER_SETTINGS_PATH=${CMAKE_CURRENT_SOURCE_DIR}/layer_settings.txt")

# It has the loader's name, in a folder of its own, which the tests put in LD_LIBRARY_PATH.
add_library(weft_posing_vulkan MODULE posing/loader.cpp)
set_target_properties(weft_posing_vulkan PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                                                    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/posing)
target_include_directories(weft_posing_vulkan PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(weft_posing_vulkan PRIVATE WEFT_REAL_LOADER="${WEFT_VULKAN_LOADER}")
target_link_libraries(weft_posing_vulkan PRIVATE ${CMAKE_DL_LIBS})
