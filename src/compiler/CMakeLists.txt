weft_library(weft_ir FOLDERS scalar ir USES weft_support)

weft_library(weft_passes FOLDERS passes passes/maths USES weft_ir)

weft_library(weft_graph FOLDERS graph USES weft_ir)

weft_library(weft_targets FOLDERS targets USES weft_passes)

weft_add_subdirectories(check targets/cpu targets/ptx targets/spirv targets/wgsl)

weft_library(weft_compiler FOLDERS . index bounds region rewrite schedule lower lower/products
             USES weft_check weft_cpu weft_ptx weft_spirv weft_wgsl weft_interpreter_variant)
