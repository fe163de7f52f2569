# Protozero reads Protocol Buffers in place, where generated classes would copy every weight.
find_path(WEFT_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

weft_library(weft_nn FOLDERS . executorch onnx tflite USES weft_check weft_importer)
target_include_directories(weft_nn SYSTEM PRIVATE ${WEFT_PROTOZERO_INCLUDE_DIR})
# Translating a model takes milliseconds however this is compiled, and this way it compiles in half the time.
target_compile_options(weft_nn PRIVATE -O0)
# This one passes over the weights.
set_source_files_properties(winograd.cpp PROPERTIES COMPILE_OPTIONS -O2)
