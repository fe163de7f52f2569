weft_test(transforms_test USES weft_compiler)
