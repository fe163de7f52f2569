# Distributions ship fmt only as a shared library. For the versions that fmt_library.cpp knows, it takes that place.
if(fmt_VERSION VERSION_GREATER_EQUAL 9 AND fmt_VERSION VERSION_LESS 11)
    weft_library(weft_support)
    target_include_directories(weft_support SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
    set_source_files_properties(fmt_library.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_BUILD_FMT)
else()
    weft_library(weft_support USES fmt::fmt)
endif()
