weft_test(check_test USES weft_check)
