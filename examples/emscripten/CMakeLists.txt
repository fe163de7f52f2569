# A project of its own, since it takes Emscripten's compiler and a `weft` that runs on this machine:
#
#   emcmake cmake -S examples/emscripten -B build-emscripten -DWEFT_EXECUTABLE=$PWD/build/bin/weft
#   cmake --build build-emscripten
#   python3 -m http.server --bind 127.0.0.1 -d build-emscripten
cmake_minimum_required(VERSION 3.22)
project(Ripples LANGUAGES C CXX)

add_subdirectory(../.. weft)

add_executable(ripples main.c)
weft_add_bundle(ripples ripples.weft TARGETS webgpu)
target_link_libraries(ripples PRIVATE Weft::runtime_static)
target_link_options(ripples PRIVATE -sJSPI) # Or -sASYNCIFY, for browsers that lack JSPI.
configure_file(index.html index.html COPYONLY)
