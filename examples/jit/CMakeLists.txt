if(NOT TARGET Weft::compiler) # This Weft is the runtime alone.
    return()
endif()

add_executable(jit main.c)
target_link_libraries(jit PRIVATE Weft::compiler Weft::runtime)

foreach(device cpu interp)
    add_test(NAME jit_${device} COMMAND jit "i * i - 3" ${device})
    set_tests_properties(jit_${device} PROPERTIES PASS_REGULAR_EXPRESSION "^-3 -2 1 6 13 22 33 46\n$")
endforeach()
