weft_library(weft_formatter USES weft_check)
