# Freestanding, like the runtime's core. The decoder is part of it, so that firmware needs this library alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB decoder CONFIGURE_DEPENDS ../ethosu/*.cpp)
add_library(weft_ethosu_sim STATIC ${sources} ${decoder})
target_include_directories(weft_ethosu_sim PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_compile_options(weft_ethosu_sim PRIVATE -O2 -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
# Their loops are written for the compiler's vectoriser.
set_source_files_properties(activation.cpp lanes.cpp rows.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(${decoder} check.cpp PROPERTIES COMPILE_OPTIONS -Os) # Their results are kept.
