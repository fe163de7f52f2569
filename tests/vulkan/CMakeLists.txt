find_library(WEFT_VULKAN_LOADER vulkan REQUIRED)
weft_test(weft_vulkan_test USES weft_runtime_static weft_compiler_shared ${WEFT_VULKAN_LOADER})
set_tests_properties(weft_vulkan_test PROPERTIES ENVIRONMENT
    "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation;VK_LAYER_SETTINGS_PATH=${CMAKE_CURRENT_SOURCE_DIR}/layer_settings.txt")
