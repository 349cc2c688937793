# The package `ferry`, laid out in a wheel like a small install prefix:
#   ferry/_native.abi3.so   ferry/bin/ferry   ferry/lib/libferry.so.0   ferry/lib/ferry/<modules>
# In the build tree, PYTHONPATH=<build>/python imports it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/ferry)

file(GLOB native_sources CONFIGURE_DEPENDS src/*.c)
Python_add_library(ferry_python MODULE ${native_sources})
target_compile_definitions(ferry_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(ferry_python PRIVATE ferry::ferry)
# A batch makes several calls into the interpreter for each entry.
target_compile_options(ferry_python PRIVATE -fno-plt)
set_target_properties(ferry_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

# Links, so that an edit needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferry
     ferry/*.py ferry/*.pyi ferry/py.typed)
foreach(name IN LISTS package_files)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferry/${name} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# A wheel takes the component `wheel` and nothing else.
if(SKBUILD)
    set_target_properties(ferry_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
    install(TARGETS ferry_python LIBRARY DESTINATION ferry COMPONENT wheel)
    install(TARGETS ferry_cli RUNTIME DESTINATION ferry/bin COMPONENT wheel)
    # One file under its soname: a wheel would turn each link into another copy.
    install(PROGRAMS $<TARGET_FILE:ferry> DESTINATION ferry/lib
            RENAME $<TARGET_SONAME_FILE_NAME:ferry> COMPONENT wheel)
endif()
