add_executable(bench_ceiling ceiling.c)

add_executable(bench_native native.c)
target_link_libraries(bench_native PRIVATE ferry_cli_support)
