# With no start files and no system calls, anything that wanted a heap would fail to link.
add_library(board OBJECT startup.c semihosting.c)
target_include_directories(board PUBLIC .)
target_link_libraries(board PUBLIC Weft::runtime_static)
target_link_options(board INTERFACE -nostartfiles --specs=nano.specs -T${CMAKE_CURRENT_SOURCE_DIR}/an547.ld)
