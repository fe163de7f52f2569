# The runtime: one set of objects, as a shared and as a static library. Both need the C library alone.
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp platform/linux.cpp drivers/*/*.cpp)
add_library(weft_runtime_objects OBJECT ${sources} ../bundle/reader.cpp ${CMAKE_CURRENT_BINARY_DIR}/builtin_drivers.cpp)
target_include_directories(weft_runtime_objects PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(weft_runtime_objects PRIVATE -Os -fno-exceptions -fno-rtti -fno-threadsafe-statics
                                                    -ffunction-sections -fdata-sections -fno-semantic-interposition)
set_source_files_properties(core/plan.cpp core/host_copy.cpp drivers/cpu/grid.cpp drivers/cpu/pool.cpp
                            PROPERTIES COMPILE_OPTIONS -O2)

# Each folder of drivers/ is a built-in driver.
set(drivers ${sources})
list(FILTER drivers INCLUDE REGEX "/drivers/[^/]+/[^/]+$")
list(TRANSFORM drivers REPLACE ".*/drivers/([^/]+)/[^/]+$" "\\1")
list(REMOVE_DUPLICATES drivers)
set(declarations "")
set(makers "")
foreach(driver ${drivers})
    string(APPEND declarations "namespace weft::${driver} {\nweft_driver driver();\n}\n")
    string(APPEND makers "weft::${driver}::driver, ")
    include(drivers/${driver}/driver.cmake OPTIONAL)
endforeach()
configure_file(core/builtin_drivers.cpp.in builtin_drivers.cpp @ONLY)

add_library(weft_runtime SHARED $<TARGET_OBJECTS:weft_runtime_objects>)
add_library(weft_runtime_static STATIC $<TARGET_OBJECTS:weft_runtime_objects>)
set_target_properties(weft_runtime PROPERTIES SOVERSION 1)
target_link_options(weft_runtime PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-Bsymbolic-functions
                                         LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
foreach(library weft_runtime weft_runtime_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME weft_runtime LINKER_LANGUAGE C)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    # Parts of the C library itself since glibc 2.34.
    target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS} -pthread)
endforeach()
