find_path(WEFT_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

weft_library(weft_importer USES weft_bundle_writer weft_ethosu_static weft_runtime_static)
target_include_directories(weft_importer SYSTEM PRIVATE ${WEFT_FLATBUFFERS_INCLUDE_DIR})
set_source_files_properties(vela.cpp PROPERTIES COMPILE_DEFINITIONS
                            WEFT_VELA_OF_BUILD="${PROJECT_SOURCE_DIR}/.venv/bin/vela")
# An import takes milliseconds however this is compiled, and this way it compiles in half the time.
target_compile_options(weft_importer PRIVATE -O0)
