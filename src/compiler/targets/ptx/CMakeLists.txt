weft_library(weft_ptx USES weft_targets)
