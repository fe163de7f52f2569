include(${PROJECT_SOURCE_DIR}/cmake/StaticLlvm.cmake)
find_package(Threads REQUIRED)

weft_library(weft_cpu USES weft_targets weft_llvm Threads::Threads)
