# How each system's shared library is named, and exports the headers' functions and no more.
if(WIN32)
    # From a list, since objects that were marked `dllexport` would make every program that links them export them too.
    set(exports "EXPORTS\n")
    foreach(header weft.h weft_driver.h)
        set(header ${PROJECT_SOURCE_DIR}/include/weft/${header})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
        file(READ ${header} text)
        string(REGEX MATCHALL "\nWEFT_API [^(]+" functions "${text}")
        list(TRANSFORM functions REPLACE ".* (weft_[a-z_]+)$" "\\1\n")
        string(APPEND exports ${functions})
    endforeach()
    file(CONFIGURE OUTPUT exports.def CONTENT "${exports}")
    target_sources(weft_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/exports.def)
    set_target_properties(weft_runtime PROPERTIES PREFIX "")
    if(MINGW)
        target_link_options(weft_runtime PRIVATE -static-libgcc)
    else() # The import library takes the plain name.
        set_target_properties(weft_runtime_static PROPERTIES OUTPUT_NAME weft_runtime_static)
    endif()
    return()
endif()

set_target_properties(weft_runtime PROPERTIES SOVERSION 1)
if(APPLE)
    target_link_options(weft_runtime PRIVATE LINKER:-dead_strip)
    return()
endif()

target_link_options(weft_runtime PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-Bsymbolic-functions
                                         LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(ANDROID) # Its pages may have 16 KB, and older NDKs assume 4.
    target_link_options(weft_runtime PRIVATE LINKER:-z,max-page-size=16384)
endif()
