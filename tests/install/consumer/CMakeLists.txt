# A user's project, which knows Ferry only as an installed package.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C)

find_package(ferry 0.1 REQUIRED)
add_executable(quickstart quickstart.c)
target_link_libraries(quickstart PRIVATE ferry::ferry)
