# Transport modules for tests, in folders that an engine finds only through `module_path`.

add_custom_target(test_modules)

function(test_module folder name source)
    add_library(module_${name} MODULE ${source})
    target_link_libraries(module_${name} PRIVATE ferry_util)
    target_compile_definitions(module_${name} PRIVATE ${ARGN})
    set_target_properties(module_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    add_dependencies(test_modules module_${name})
endfunction()

test_module(sound mock mock.c)
test_module(broken foreign impostor.c SYMBOL=something_else NAME="foreign" ABI=TRANSPORT_ABI)
test_module(broken renamed impostor.c SYMBOL=ferry_transport NAME="other" ABI=TRANSPORT_ABI)
test_module(broken stale impostor.c SYMBOL=ferry_transport NAME="stale" ABI=0)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/broken/junk.so "This is no shared object.\n")

add_library(mock_rig OBJECT rig.c)
target_link_libraries(mock_rig PUBLIC ferry_core PkgConfig::CMOCKA)
target_compile_definitions(mock_rig PUBLIC MODULES="${CMAKE_CURRENT_BINARY_DIR}")
