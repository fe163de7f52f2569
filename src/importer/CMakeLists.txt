find_path(WEFT_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

weft_library(weft_importer USES weft_bundle_writer weft_ethosu_static weft_runtime_static)
target_include_directories(weft_importer SYSTEM PRIVATE ${WEFT_FLATBUFFERS_INCLUDE_DIR})
# The build folder's `weft` finds Vela beside itself. The link is not installed, and no binary holds its target.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/.venv/bin/vela ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/vela SYMBOLIC)
# An import takes milliseconds however this is compiled, and this way it compiles in half the time.
target_compile_options(weft_importer PRIVATE -O0)
