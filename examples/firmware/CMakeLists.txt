# Firmware for QEMU's Cortex-M55 board. docs/bare-metal.md has the commands that build and run it.
cmake_minimum_required(VERSION 3.22)
project(WeftFirmware LANGUAGES C CXX)

get_filename_component(weft_source ../.. ABSOLUTE)
find_program(WEFT_EXECUTABLE weft HINTS ${weft_source}/build/bin REQUIRED)
find_program(PYTHON_EXECUTABLE python3 HINTS ${weft_source}/.venv/bin REQUIRED)

add_subdirectory(${weft_source} weft)
add_compile_options(-Os -Wall -Wextra)
add_subdirectory(board)

add_custom_command(
    OUTPUT model.tflite
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${weft_source}/tests
            ${PYTHON_EXECUTABLE} ${PROJECT_SOURCE_DIR}/make_model.py
    DEPENDS make_model.py
    VERBATIM)
add_custom_command(
    OUTPUT model.h model.wfb
    COMMAND ${WEFT_EXECUTABLE} import model.tflite -o model.wfb --header model.h --entry model
            --target ethos-u55-128:cortex-m55
    DEPENDS model.tflite ${WEFT_EXECUTABLE}
    VERBATIM)

add_executable(firmware main.c model.h)
weft_add_bundle(firmware stages.weft TARGETS cortex-m55)
target_include_directories(firmware PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(firmware PRIVATE board Weft::ethosu_static)
set_target_properties(firmware PROPERTIES LINKER_LANGUAGE C) # Weft needs no C++ library.
