# Makes web/ in the build folder an npm package: one minified module, its declarations and its source map.
find_program(WEFT_ESBUILD esbuild)
if(NOT WEFT_ESBUILD)
    message(STATUS "Weft: esbuild was not found, so the JavaScript module is left out")
    return()
endif()

set(package ${PROJECT_BINARY_DIR}/web)

# Terser saves a further twentieth. Debian's needs to be told where its libraries are, unless Node is Debian's too.
find_program(WEFT_TERSER terser)
if(WEFT_TERSER)
    set(squeeze COMMAND ${CMAKE_COMMAND} -E chdir ${package} ${CMAKE_COMMAND} -E env NODE_PATH=/usr/share/nodejs
        ${WEFT_TERSER} weft.js --output weft.js --module --ecma 2020 --mangle --compress passes=2,hoist_funs
        --source-map content=weft.js.map,url=weft.js.map,includeSources)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.js)
add_custom_command(
    OUTPUT ${package}/weft.js ${package}/weft.js.map
    COMMAND ${WEFT_ESBUILD} src/weft.js --bundle --format=esm --target=es2022 --minify --sourcemap --log-level=warning
            --outfile=${package}/weft.js
    ${squeeze}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${sources}
    VERBATIM)
add_custom_target(weft_web ALL DEPENDS ${package}/weft.js)
add_dependencies(weft_product weft_web)

configure_file(package.json ${package}/package.json @ONLY)
configure_file(weft.d.ts ${package}/weft.d.ts COPYONLY)
configure_file(${PROJECT_SOURCE_DIR}/LICENSE ${package}/LICENSE COPYONLY)

# The demo's site, all but its photograph.
set(demo ${PROJECT_BINARY_DIR}/web-demo)
file(GLOB demo_files CONFIGURE_DEPENDS demo/*)
add_custom_command(
    OUTPUT ${demo}/filters.wfbz
    COMMAND ${CMAKE_COMMAND} -E copy ${demo_files} ${package}/weft.js ${package}/weft.js.map ${demo}
    COMMAND weft build ${demo}/filters.weft -o filters.wfb --target webgpu:core,wasm --compact
    COMMAND ${CMAKE_COMMAND} -DFROM=filters.wfb -DTO=${demo}/filters.wfbz -P ${CMAKE_CURRENT_SOURCE_DIR}/compress.cmake
    DEPENDS ${demo_files} ${package}/weft.js weft
    VERBATIM)
add_custom_target(weft_web_demo DEPENDS ${demo}/filters.wfbz)
add_dependencies(weft_web_demo weft_web)
if(WEFT_TESTS)
    set_target_properties(weft_web_demo PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()

if(WEFT_INSTALL)
    install(DIRECTORY ${package} DESTINATION ${CMAKE_INSTALL_DATADIR}/weft)
endif()
