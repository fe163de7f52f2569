weft_library(weft_check FOLDERS . kernel ../syntax USES weft_graph weft_passes)
