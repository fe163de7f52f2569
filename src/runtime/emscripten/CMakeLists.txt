# The runtime under Emscripten: the core, and a WebGPU driver whose other half is a JavaScript library.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ../core/*.cpp)
add_library(weft_runtime_static STATIC ${sources} ../platform/emscripten.cpp ../drivers/webgpu/copy.cpp
                                       ../../bundle/reader.cpp)
set_target_properties(weft_runtime_static PROPERTIES OUTPUT_NAME weft_runtime LINKER_LANGUAGE C)
target_include_directories(weft_runtime_static PRIVATE ${PROJECT_SOURCE_DIR}/src
                                               PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_options(weft_runtime_static PRIVATE -Os -fno-exceptions -fno-rtti -fno-threadsafe-statics)

# Emscripten copies a library's functions as text, so the bridge and all that it imports become one function.
find_program(WEFT_ESBUILD esbuild REQUIRED)
set(web ${PROJECT_SOURCE_DIR}/web)
set(library ${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}/weft_library.js)
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS ${web}/src/*.js ${web}/emscripten/*.js)
add_custom_command(
    OUTPUT ${library}
    COMMAND ${WEFT_ESBUILD} ${web}/emscripten/bridge.js --bundle --global-name=bridge --target=es2020
            --log-level=warning "--banner:js=function weftBridge() {" "--footer:js=return bridge }" --outfile=bridge.js
    COMMAND ${CMAKE_COMMAND} -E cat bridge.js ${web}/emscripten/library.js > ${library}
    DEPENDS ${scripts}
    VERBATIM)
add_custom_target(weft_js_library DEPENDS ${library})
add_dependencies(weft_runtime_static weft_js_library)

include(GNUInstallDirs)
set(installed $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/weft_library.js)
target_link_options(weft_runtime_static INTERFACE $<BUILD_INTERFACE:--js-library=${library}>
                                                  $<INSTALL_INTERFACE:--js-library=${installed}>)
if(WEFT_INSTALL)
    install(FILES ${library} DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
