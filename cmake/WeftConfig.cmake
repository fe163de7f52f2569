# Defines Weft::runtime and Weft::runtime_static; where the compiler was built, Weft::compiler and Weft::weft too.
include(${CMAKE_CURRENT_LIST_DIR}/WeftTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/WeftAddBundle.cmake)
