weft_test(passes_test USES weft_passes weft_interpreter)
