# The Python files here run under pytest, against real servers.
add_executable(registry_parsers parsers.c ${PROJECT_SOURCE_DIR}/src/registry/record.c)
target_link_libraries(registry_parsers PRIVATE ferry_core PkgConfig::WEB)

add_executable(registry_threads threads.c)
target_link_libraries(registry_threads PRIVATE ferry ferry_util)
add_dependencies(registry_threads ferry_cli)

foreach(name parsers threads)
    target_link_libraries(registry_${name} PRIVATE PkgConfig::CMOCKA)
    target_compile_options(registry_${name} PRIVATE -Wno-unused-parameter)
    add_test(NAME registry.${name} COMMAND registry_${name} $<TARGET_FILE:ferry_cli>)
endforeach()
