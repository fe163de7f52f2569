# The firmware example, and the tests' own programs for its board.
cmake_minimum_required(VERSION 3.22)
project(WeftBareMetalTests LANGUAGES C CXX)

add_subdirectory(../../../examples/firmware example)

add_executable(runner runner.c)
target_compile_options(runner PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(runner PRIVATE board)
set_target_properties(runner PROPERTIES LINKER_LANGUAGE C)
