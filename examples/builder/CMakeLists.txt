if(NOT TARGET Weft::compiler) # This Weft is the runtime alone.
    return()
endif()

add_executable(builder_example main.cpp)
target_link_libraries(builder_example PRIVATE Weft::compiler Weft::runtime)

add_test(NAME builder COMMAND builder_example cpu)
set_tests_properties(builder PROPERTIES PASS_REGULAR_EXPRESSION
                     "^level 0: 2450 pixels\nlevel 30: 50 pixels\nlevel 60: 50 pixels\nlevel 90: 2450 pixels\n$")
