# These link only with Clang. `python -m tests.fuzz` makes a build of its own for them.
function(weft_fuzzer name)
    add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

weft_fuzzer(source weft_check)
weft_fuzzer(ir weft_ir)
weft_fuzzer(bundle weft_importer)
weft_fuzzer(npy weft_arrays)
weft_fuzzer(model weft_nn)
weft_fuzzer(commands weft_importer)
weft_fuzzer(stream weft_importer)
weft_fuzzer(estimate weft_importer)
weft_fuzzer(weights weft_ethosu_sim weft_support)
find_package(nlohmann_json 3 REQUIRED)
weft_fuzzer(network weft_nn nlohmann_json::nlohmann_json)
target_sources(fuzz_network PRIVATE ${PROJECT_SOURCE_DIR}/src/bundler/safetensors.cpp) # Its library has the whole compiler.
