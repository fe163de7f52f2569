weft_library(weft_ir FOLDERS scalar ir USES weft_support)

weft_library(weft_passes FOLDERS passes passes/maths USES weft_ir)

weft_library(weft_graph FOLDERS graph USES weft_ir)

weft_library(weft_targets FOLDERS targets USES weft_passes)

weft_add_subdirectories(check targets/cpu targets/ptx targets/spirv targets/wgsl)

weft_library(weft_bounds FOLDERS index bounds USES weft_graph)

weft_library(weft_machines FOLDERS machines USES weft_targets)

weft_library(weft_analysis FOLDERS analysis USES weft_bounds weft_machines)

weft_library(weft_transform FOLDERS transform USES weft_analysis)

weft_library(weft_gradient FOLDERS gradient USES weft_transform weft_check)

weft_library(weft_schedule FOLDERS schedule USES weft_analysis weft_check)

weft_library(weft_lower FOLDERS lower lower/products USES weft_schedule)

weft_library(weft_region FOLDERS region USES weft_lower)

weft_library(weft_compiler
             USES weft_gradient weft_region weft_cpu weft_ptx weft_spirv weft_wgsl weft_interpreter_variant)
