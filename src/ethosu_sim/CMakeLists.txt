# Freestanding, like the runtime's core. The decoder is part of it, so that firmware needs this library alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_ethosu_sim STATIC ${sources} ../ethosu/decoder.cpp ../ethosu/operation.cpp ../ethosu/u85.cpp)
target_include_directories(weft_ethosu_sim PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_compile_options(weft_ethosu_sim PRIVATE -O2 -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
# Their loops are written for the compiler's vectoriser.
set_source_files_properties(lanes.cpp rows.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(../ethosu/u85.cpp PROPERTIES COMPILE_OPTIONS -Os) # It runs once, at load.
