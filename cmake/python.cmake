find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# ferry_python_module(target name source...) builds the extension module ferry.<name>.
function(ferry_python_module target name)
    Python_add_library(${target} MODULE ${ARGN})
    target_compile_definitions(${target} PRIVATE Py_LIMITED_API=0x030B0000)
    target_link_libraries(${target} PRIVATE ferry::ferry)
    # A batch makes several calls into the interpreter for each entry.
    target_compile_options(${target} PRIVATE -fno-plt)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SUFFIX .abi3.so
                          LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/ferry
                          INSTALL_RPATH "$ORIGIN/lib")
    if(SKBUILD)
        install(TARGETS ${target} LIBRARY DESTINATION ferry COMPONENT wheel)
    endif()
endfunction()
