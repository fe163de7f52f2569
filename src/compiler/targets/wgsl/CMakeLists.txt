weft_library(weft_wgsl USES weft_targets)
