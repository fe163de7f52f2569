# The runtime with no operating system: the core, an arena, and a driver for code that is linked in.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ../core/*.cpp)
list(FILTER sources EXCLUDE REGEX "/proc_address\\.cpp$") # It would link every function.
add_library(weft_runtime_static STATIC ${sources} ../platform/bare_metal.cpp ../drivers/cpu/print.cpp
                                       ../../bundle/reader.cpp)
set_target_properties(weft_runtime_static PROPERTIES OUTPUT_NAME weft_runtime LINKER_LANGUAGE C)
target_include_directories(weft_runtime_static PRIVATE ${PROJECT_SOURCE_DIR}/src
                                               PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(weft_runtime_static PRIVATE WEFT_BARE_METAL)
# Here `uint32_t` is a `long`, which "%u" prints correctly all the same. "SHELL:" keeps -Os after any other level.
target_compile_options(weft_runtime_static PRIVATE "SHELL:-Os -fno-exceptions" -fno-rtti -fno-threadsafe-statics
                                                   -ffunction-sections -fdata-sections -Wno-format)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU) # These save 7%. The objects also hold plain code, for other linkers.
    target_compile_options(weft_runtime_static PRIVATE -flto -ffat-lto-objects -fno-tree-pre -fno-tree-sink
                                                       -fno-forward-propagate -fno-move-loop-invariants)
endif()
