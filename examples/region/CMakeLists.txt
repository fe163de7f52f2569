add_executable(region main.c)
weft_add_bundle(region shrink.weft REGIONS)
target_link_libraries(region PRIVATE Weft::runtime_static)

add_test(NAME region COMMAND region)
set_tests_properties(region PROPERTIES PASS_REGULAR_EXPRESSION ": 3000 3006 3012 3018\n$")
