weft_library(weft_tune USES weft_job)
