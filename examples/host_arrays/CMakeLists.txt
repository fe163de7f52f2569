# This one's CPU code is linked in, so it also runs where no code may be mapped.
add_executable(brighten_c main.c)
weft_add_bundle(brighten_c brighten.weft TARGETS cpu cuda vulkan LINKED)
target_link_libraries(brighten_c PRIVATE Weft::runtime_static)

add_executable(brighten_cpp main.cpp)
weft_add_bundle(brighten_cpp brighten.weft TARGETS cpu cuda vulkan)
target_link_libraries(brighten_cpp PRIVATE Weft::runtime)
if(WIN32) # It looks for a DLL beside the program.
    add_custom_command(TARGET brighten_cpp POST_BUILD VERBATIM COMMAND ${CMAKE_COMMAND} -E copy_if_different
                       $<TARGET_FILE:Weft::runtime> $<TARGET_FILE_DIR:brighten_cpp>)
endif()

foreach(program brighten_c brighten_cpp)
    add_test(NAME ${program} COMMAND ${program})
    set_tests_properties(${program} PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)0 15 30 75 150 255\n$")
endforeach()
