find_package(nlohmann_json 3 REQUIRED)

weft_library(weft_lsp USES weft_bundler weft_formatter nlohmann_json::nlohmann_json)

# Optimising its template library takes longer than it will ever run.
set_source_files_properties(server.cpp PROPERTIES COMPILE_OPTIONS -O0)
