# Usage: cmake -DFROM=file -DTO=file -P compress.cmake. Writes gzip, which a page can undo by itself.
file(ARCHIVE_CREATE OUTPUT ${TO} PATHS ${FROM} FORMAT raw COMPRESSION GZip COMPRESSION_LEVEL 9)
