find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
weft_prefer_static(png png16 PNG::PNG)
weft_prefer_static(zlib z ZLIB::ZLIB)
weft_prefer_static(jpeg jpeg JPEG::JPEG)

weft_library(weft_arrays USES weft_ir ${png} ${zlib} ${jpeg})
target_include_directories(weft_arrays SYSTEM PRIVATE ${PNG_INCLUDE_DIRS} ${JPEG_INCLUDE_DIRS})
