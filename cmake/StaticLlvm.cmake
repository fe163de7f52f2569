# Defines weft_llvm: the LLVM code generators that Weft uses. They are linked statically and never exported, because a
# Vulkan driver in the same process may load another LLVM.
if(NOT LLVM_DIR)
    file(GLOB llvm_prefixes /usr/lib/llvm-* /usr/lib64/llvm* /usr/lib/llvm/*)
    list(SORT llvm_prefixes COMPARE NATURAL ORDER DESCENDING)
endif()
find_package(LLVM REQUIRED CONFIG HINTS ${llvm_prefixes})
if(LLVM_VERSION_MAJOR LESS 19)
    message(FATAL_ERROR "Weft needs LLVM 19 or newer, and found ${LLVM_PACKAGE_VERSION}. Install a newer one and set "
                        "LLVM_DIR to its lib/cmake/llvm folder.")
endif()

set(llvm_components Core IRReader Passes Analysis)
foreach(architecture X86 AArch64 ARM WebAssembly)
    foreach(part CodeGen Desc Info)
        list(APPEND llvm_components ${architecture}${part})
    endforeach()
endforeach()
list(TRANSFORM llvm_components PREPEND LLVM)

add_library(weft_llvm INTERFACE)
target_include_directories(weft_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(weft_llvm INTERFACE ${llvm_components})
target_link_options(weft_llvm INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed)
