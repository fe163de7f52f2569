# libweft_ethosu: the driver, its platforms and the simulator. All but linux/ is freestanding, like the runtime's core.
file(GLOB sources CONFIGURE_DEPENDS *.cpp linux/*.cpp)
list(FILTER sources EXCLUDE REGEX "/cortex_m_platform.cpp$")
if(WEFT_BARE_METAL)
    list(FILTER sources EXCLUDE REGEX "/linux/[^/]+$")
    add_compile_options(-Wno-format) # As for the runtime.
    set_source_files_properties(sim_platform.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_BARE_METAL)
else()
    list(APPEND sources ../runtime/core/memory.cpp) # The shared runtime does not export it.
endif()
add_library(weft_ethosu_objects OBJECT ${sources})
set(objects $<TARGET_OBJECTS:weft_ethosu_objects> $<TARGET_OBJECTS:weft_ethosu_sim>)

# Arm's core driver is the program's to supply, so its platform is only in the static library.
add_library(weft_ethosu_static STATIC ${objects} cortex_m_platform.cpp)
foreach(target weft_ethosu_objects weft_ethosu_static)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
    target_compile_options(${target} PRIVATE -Os -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
endforeach()
set_source_files_properties(copy.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_target_properties(weft_ethosu_static PROPERTIES OUTPUT_NAME weft_ethosu LINKER_LANGUAGE C)
add_dependencies(weft_ethosu_static weft_ethosu_sim)
target_link_libraries(weft_ethosu_static PUBLIC weft_runtime_static)
if(WEFT_BARE_METAL)
    return()
endif()

add_library(weft_ethosu SHARED ${objects})
set_target_properties(weft_ethosu PROPERTIES OUTPUT_NAME weft_ethosu LINKER_LANGUAGE C SOVERSION 1 INSTALL_RPATH $ORIGIN)
add_dependencies(weft_ethosu weft_ethosu_sim)
target_link_libraries(weft_ethosu PUBLIC weft_runtime)
target_link_options(weft_ethosu PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:--no-undefined
                                        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/linux/exports.map)
