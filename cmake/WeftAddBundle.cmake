# weft_add_bundle(TARGET SOURCE [NAME name] [TARGETS target...] [SHAPES shape...] [SCHEDULE file]
#                 [STRICT_FLOAT] [UNCHECKED] [REGIONS])
#
# Compiles SOURCE when TARGET is built, and lets TARGET include "NAME.h", which embeds the bundle and declares its
# entries. NAME defaults to the source's stem. TARGET must link Weft::runtime or Weft::runtime_static itself.
# For cortex-m55 the bundle is in an object file, which joins TARGET.
# When cross-compiling, set WEFT_EXECUTABLE to a `weft` that runs on the build machine.
function(weft_add_bundle target source)
    cmake_parse_arguments(PARSE_ARGV 2 arg "STRICT_FLOAT;UNCHECKED;REGIONS" "NAME;SCHEDULE" "TARGETS;SHAPES")
    if(arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "weft_add_bundle: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    endif()
    if(WEFT_EXECUTABLE)
        set(weft ${WEFT_EXECUTABLE})
    elseif(TARGET Weft::weft)
        set(weft $<TARGET_FILE:Weft::weft>)
    else()
        message(FATAL_ERROR "weft_add_bundle: this Weft has no compiler; set WEFT_EXECUTABLE to a `weft` command")
    endif()
    get_filename_component(source ${source} ABSOLUTE)
    if(NOT arg_NAME)
        get_filename_component(arg_NAME ${source} NAME_WE)
    endif()

    set(flags "")
    foreach(name IN LISTS arg_TARGETS)
        list(APPEND flags --target ${name})
    endforeach()
    foreach(shape IN LISTS arg_SHAPES)
        list(APPEND flags --shape ${shape})
    endforeach()
    if(arg_SCHEDULE)
        get_filename_component(arg_SCHEDULE ${arg_SCHEDULE} ABSOLUTE)
        list(APPEND flags --schedule ${arg_SCHEDULE})
    endif()
    if(arg_STRICT_FLOAT)
        list(APPEND flags --strict-float)
    endif()
    if(arg_UNCHECKED)
        list(APPEND flags --unchecked)
    endif()
    if(arg_REGIONS)
        list(APPEND flags --regions)
    endif()

    set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_bundles)
    set(stem ${folder}/${arg_NAME})
    set(output ${stem}.wfb)
    if(arg_TARGETS MATCHES "cortex-m55")
        set(output ${stem}.o)
        target_sources(${target} PRIVATE ${output})
    endif()
    add_custom_command(
        OUTPUT ${output} ${stem}.h
        COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
        COMMAND ${weft} build ${source} -o ${output} --header ${stem}.h --depfile ${stem}.d ${flags}
        DEPENDS ${source} ${weft}
        DEPFILE ${stem}.d
        COMMENT "Building Weft bundle ${arg_NAME}"
        VERBATIM)
    target_sources(${target} PRIVATE ${stem}.h)
    target_include_directories(${target} PRIVATE ${folder})
endfunction()
