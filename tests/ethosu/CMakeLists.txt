weft_test(weft_ethosu_test USES weft_importer)
target_include_directories(weft_ethosu_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
# So that linux_test.cpp can be the kernel.
target_link_options(weft_ethosu_test PRIVATE LINKER:--wrap=open LINKER:--wrap=ioctl)
