weft_library(weft_tosa USES weft_compiler)
target_include_directories(weft_tosa SYSTEM PRIVATE ${WEFT_FLATBUFFERS_INCLUDE_DIR})
