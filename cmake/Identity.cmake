# A script: writes OUTPUT, which defines `weft::compiler_identity()` from VERSIONS and the files that LIST names.
file(STRINGS ${LIST} sources ENCODING UTF-8)
set(digests "${VERSIONS}")
foreach(source IN LISTS sources)
    file(SHA256 ${source} digest)
    string(APPEND digests ${digest})
endforeach()
string(SHA256 identity "${digests}")
file(WRITE ${OUTPUT} "namespace weft { const char* compiler_identity() { return \"${identity}\"; } }\n")
