set(FOLDER ${PROJECT_BINARY_DIR}/machines)
include(machines.cmake)

add_executable(test_topology test_topology.c)
target_link_libraries(test_topology PRIVATE ferry_util PkgConfig::CMOCKA ${CMAKE_DL_LIBS})
target_compile_definitions(test_topology PRIVATE MACHINES="${FOLDER}"
                           MODULE="$<TARGET_FILE:ferry_topology>")
add_dependencies(test_topology ferry_topology)
add_test(NAME topology COMMAND test_topology)
