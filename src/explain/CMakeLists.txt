weft_library(weft_explain USES weft_job)
