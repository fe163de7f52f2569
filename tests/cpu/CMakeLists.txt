weft_test(cpu_test USES weft_cpu weft_interpreter)
target_sources(cpu_test PRIVATE ../passes/random_kernel.cpp)

add_executable(run_image run_image.c)
add_dependencies(cpu_test run_image)
target_compile_definitions(cpu_test PRIVATE RUN_IMAGE="$<TARGET_FILE:run_image>")

# With these two, every case also runs as AArch64 code on another kind of machine.
find_program(WEFT_AARCH64_CC aarch64-linux-gnu-gcc)
find_program(WEFT_QEMU_AARCH64 qemu-aarch64)
if(WEFT_AARCH64_CC AND WEFT_QEMU_AARCH64)
    set(runner ${CMAKE_CURRENT_BINARY_DIR}/run_image_aarch64)
    add_custom_command(OUTPUT ${runner} DEPENDS run_image.c
                       COMMAND ${WEFT_AARCH64_CC} -static -O1 ${CMAKE_CURRENT_SOURCE_DIR}/run_image.c -o ${runner})
    target_sources(cpu_test PRIVATE ${runner})
    target_compile_definitions(cpu_test PRIVATE RUN_IMAGE_AARCH64="${WEFT_QEMU_AARCH64} ${runner}")
endif()

find_program(WEFT_NODE node)
if(WEFT_NODE)
    target_compile_definitions(cpu_test PRIVATE RUN_MODULE="${WEFT_NODE} ${CMAKE_CURRENT_SOURCE_DIR}/run_module.mjs")
endif()
