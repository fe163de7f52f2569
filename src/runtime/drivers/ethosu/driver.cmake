if(NOT WEFT_LINUX)
    set(has_driver OFF)
    return()
endif()

# A second driver, and the runtime's own folder as the first place to look for the library behind both.
string(APPEND declarations "namespace weft::ethosu {\nweft_driver sim_driver();\n}\n")
string(APPEND makers "weft::ethosu::sim_driver, ")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON) # CMake pads any other with an empty entry, which is the working folder.
set(CMAKE_INSTALL_RPATH $ORIGIN)
