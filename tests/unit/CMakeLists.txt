# Tests of the library's internals. FERRY_TEST_SEED=N repeats a random one, as it printed.

foreach(name address mailbox modules failover options parse region settings slicer)
    add_executable(unit_${name} ${name}.c)
    target_link_libraries(unit_${name} PRIVATE ferry_core PkgConfig::CMOCKA)
    target_compile_options(unit_${name} PRIVATE -Wno-unused-parameter)
    add_test(NAME unit.${name} COMMAND unit_${name})
    set_tests_properties(unit.${name} PROPERTIES LABELS unit)
endforeach()

add_subdirectory(modules)
target_link_libraries(unit_modules PRIVATE mock_rig)
target_link_libraries(unit_failover PRIVATE mock_rig)
