weft_library(weft_interpreter USES weft_graph)
# Its inner loops decide how long a reference run takes, whatever the build type.
target_compile_options(weft_interpreter PRIVATE -O2)
