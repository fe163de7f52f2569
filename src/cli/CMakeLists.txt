find_package(CLI11 2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

weft_prefer_static(zstd zstd "") # For LLVM, which would otherwise bring the shared one.

file(GLOB sources CONFIGURE_DEPENDS *.cpp explain/*.cpp tune/*.cpp)
add_executable(weft ${sources})
target_link_libraries(weft PRIVATE ${zstd} weft_arrays weft_bundler weft_importer weft_interpreter weft_runtime_static
                                   CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")

# Optimising these files' template libraries takes longer than they will ever run.
set_source_files_properties(command_line.cpp bench.cpp inspect.cpp PROPERTIES COMPILE_OPTIONS -O0)
