add_executable(test_cli_support test_support.c)
target_link_libraries(test_cli_support PRIVATE ferry_cli_support PkgConfig::CMOCKA)
add_test(NAME cli_support COMMAND test_cli_support)

find_package(Threads REQUIRED)
add_library(cli_faulty_transport MODULE faulty.c)
target_link_libraries(cli_faulty_transport PRIVATE ferry_util Threads::Threads)
set_target_properties(cli_faulty_transport PROPERTIES PREFIX "" OUTPUT_NAME faulty
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/faulty-module)
