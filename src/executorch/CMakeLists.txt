# libweft_executorch, ExecuTorch's Ethos-U back end. It is built only where there is an ExecuTorch to build it against.
set(WEFT_EXECUTORCH_DIR "" CACHE PATH "The folder 'executorch' of ExecuTorch's wheel, which holds include/ and lib/")
if(NOT TARGET executorch_core AND NOT WEFT_EXECUTORCH_DIR)
    return()
endif()

# It registers from a static constructor, and no program names a symbol of it. So the linker is made to keep it.
if(WEFT_BARE_METAL)
    add_library(weft_executorch STATIC backend.cpp)
    target_compile_definitions(weft_executorch PRIVATE WEFT_BARE_METAL)
    target_link_libraries(weft_executorch PUBLIC weft_ethosu_static)
    target_link_options(weft_executorch INTERFACE LINKER:--undefined=weft_executorch_use)
else()
    add_library(weft_executorch SHARED backend.cpp)
    set_target_properties(weft_executorch PROPERTIES INSTALL_RPATH $ORIGIN)
    target_link_libraries(weft_executorch PUBLIC weft_ethosu)
    target_link_options(weft_executorch INTERFACE LINKER:--no-as-needed)
endif()
target_compile_options(weft_executorch PRIVATE -Os -fno-exceptions -fno-rtti)

if(TARGET executorch_core) # ExecuTorch is part of this build, and brings its own flags.
    target_link_libraries(weft_executorch PUBLIC $<BUILD_INTERFACE:executorch_core>)
    return()
endif()
set(headers ${WEFT_EXECUTORCH_DIR}/include)
if(NOT EXISTS ${headers}/executorch/runtime/backend/interface.h)
    message(FATAL_ERROR "WEFT_EXECUTORCH_DIR is '${WEFT_EXECUTORCH_DIR}', which lacks ExecuTorch's headers in include/")
endif()
target_include_directories(weft_executorch SYSTEM PUBLIC $<BUILD_INTERFACE:${headers}>
                           $<BUILD_INTERFACE:${headers}/executorch/runtime/core/portable_type/c10>)
target_compile_definitions(weft_executorch PUBLIC C10_USING_CUSTOM_GENERATED_MACROS ET_EVENT_TRACER_ENABLED)
if(NOT WEFT_BARE_METAL)
    target_link_libraries(weft_executorch PUBLIC $<BUILD_INTERFACE:${WEFT_EXECUTORCH_DIR}/lib/libexecutorch.so>)
endif()
