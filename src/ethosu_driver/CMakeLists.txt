# libweft_ethosu: the driver, its platforms and the simulator. All but linux/ is freestanding, like the runtime's core.
file(GLOB sources CONFIGURE_DEPENDS *.cpp linux/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cortex_m_platform.cpp$")
add_library(weft_ethosu_objects OBJECT ${sources} ../runtime/core/memory.cpp)
set(objects $<TARGET_OBJECTS:weft_ethosu_objects> $<TARGET_OBJECTS:weft_ethosu_sim>)

add_library(weft_ethosu SHARED ${objects})
# Arm's core driver is the program's to supply, so its platform is only in the static library.
add_library(weft_ethosu_static STATIC ${objects} cortex_m_platform.cpp)
foreach(target weft_ethosu_objects weft_ethosu_static)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
    target_compile_options(${target} PRIVATE -Os -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
endforeach()
set_source_files_properties(copy.cpp PROPERTIES COMPILE_OPTIONS -O2)
foreach(library weft_ethosu weft_ethosu_static)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME weft_ethosu LINKER_LANGUAGE C)
    add_dependencies(${library} weft_ethosu_sim)
endforeach()
set_target_properties(weft_ethosu PROPERTIES SOVERSION 1 INSTALL_RPATH $ORIGIN)
target_link_libraries(weft_ethosu PUBLIC weft_runtime)
target_link_libraries(weft_ethosu_static PUBLIC weft_runtime_static)
target_link_options(weft_ethosu PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:--no-undefined
                                        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/linux/exports.map)
