weft_test(builder_test USES Weft::compiler Weft::runtime)
