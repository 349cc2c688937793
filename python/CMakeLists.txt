# The package `ferry`, laid out in a wheel like a small install prefix:
#   ferry/*.abi3.so   ferry/bin/ferry   ferry/lib/libferry.so.0   ferry/lib/ferry/<modules>
# In the build tree, PYTHONPATH=<build>/python imports it.
set(package ${PROJECT_BINARY_DIR}/python/ferry)

file(GLOB native_sources CONFIGURE_DEPENDS src/*.c)
ferry_python_module(ferry_python _native ${native_sources})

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
    install(TARGETS ferry_cli RUNTIME DESTINATION ferry/bin COMPONENT wheel)
    # One file under its soname: a wheel would turn each link into another copy.
    install(PROGRAMS $<TARGET_FILE:ferry> DESTINATION ferry/lib
            RENAME $<TARGET_SONAME_FILE_NAME:ferry> COMPONENT wheel)
endif()
