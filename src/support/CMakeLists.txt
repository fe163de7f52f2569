weft_library(weft_support USES fmt::fmt)
