# The compiler needs only this part.
add_library(weft_interpreter_variant STATIC variant.cpp)
target_link_libraries(weft_interpreter_variant PUBLIC weft_graph)

add_library(weft_interpreter STATIC driver.cpp entry.cpp history.cpp kernel_tape.cpp machine.cpp memo.cpp signature.cpp
                                    stage_tape.cpp subgroup.cpp tape.cpp wide_sums.cpp)
target_link_libraries(weft_interpreter PUBLIC weft_interpreter_variant $<TARGET_NAME_IF_EXISTS:weft_check>)
# The inner loops decide how long a reference run takes, whatever the build type.
set_source_files_properties(entry.cpp history.cpp machine.cpp memo.cpp tape.cpp PROPERTIES COMPILE_OPTIONS -O2)
