# The `weft` package. It is laid out in BUILD/python, ready for PYTHONPATH; `pip` installs the component "python".
if(NOT SKBUILD AND NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
    set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
    execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
    if(SKBUILD)
        message(FATAL_ERROR "The Python package needs Python's headers (python3-dev) and nanobind")
    endif()
    message(STATUS "No nanobind, or no Python headers: building without the Python package")
    return()
endif()

# It holds the compiler and the runtime, and takes its drivers and its drawing from the command.
set(cli ${PROJECT_SOURCE_DIR}/src/cli)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(weft_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN weft
                    ${sources} ${cli}/runtime.cpp ${cli}/explain/graph.cpp ${cli}/explain/markup.cpp)
get_target_property(libraries weft LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "::") # Those parse its arguments and print JSON.
target_link_libraries(weft_python PRIVATE ${libraries})
set_target_properties(weft_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/weft)
set_source_files_properties(native/module.cpp PROPERTIES COMPILE_DEFINITIONS WEFT_VERSION="${PROJECT_VERSION}")

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} weft/*.py weft/*.pyi weft/py.typed)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/weft)
foreach(module IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
    install(TARGETS weft_python LIBRARY DESTINATION weft COMPONENT python)
    install(TARGETS weft RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
endif()
