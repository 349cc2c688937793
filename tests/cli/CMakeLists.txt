add_executable(test_cli_support test_support.c)
target_link_libraries(test_cli_support PRIVATE ferry_cli_support PkgConfig::CMOCKA)
add_test(NAME cli_support COMMAND test_cli_support)
