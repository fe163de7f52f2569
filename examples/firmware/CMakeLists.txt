cmake_minimum_required(VERSION 3.22)
project(WeftFirmware LANGUAGES C CXX)

add_compile_options(-Os)
add_subdirectory(../.. weft)
add_subdirectory(board)
