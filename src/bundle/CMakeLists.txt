# The runtime compiles reader.cpp for itself, with its own flags.
weft_library(weft_bundle_writer USES weft_support)
