find_path(WEFT_SPIRV_HEADERS spirv/unified1/spirv.hpp REQUIRED)
# SPIRV-Tools disassembles for `listing`, and validates foreign modules.
find_path(WEFT_SPIRV_TOOLS_HEADERS spirv-tools/libspirv.h REQUIRED)
find_library(WEFT_SPIRV_TOOLS NAMES libSPIRV-Tools.a SPIRV-Tools REQUIRED)

weft_library(weft_spirv USES weft_targets ${WEFT_SPIRV_TOOLS})
target_include_directories(weft_spirv SYSTEM PRIVATE ${WEFT_SPIRV_HEADERS} ${WEFT_SPIRV_TOOLS_HEADERS})
