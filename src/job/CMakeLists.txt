weft_prefer_static(zstd zstd "") # For LLVM, which would otherwise bring the shared one.

weft_library(weft_job USES ${zstd} weft_arrays weft_bundler weft_importer weft_nn weft_tosa weft_interpreter weft_runtime_static)
