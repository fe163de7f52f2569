weft_library(weft_check FOLDERS . ../syntax USES weft_graph weft_passes)
