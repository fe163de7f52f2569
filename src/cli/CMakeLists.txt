find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(weft ${sources})
target_link_libraries(weft PRIVATE weft_tune weft_explain weft_formatter weft_lsp CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")

# Optimising these files' template libraries takes longer than they will ever run.
set_source_files_properties(command_line.cpp bench.cpp inspect.cpp PROPERTIES COMPILE_OPTIONS -O0)
