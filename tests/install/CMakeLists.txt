foreach(check pkg_config cmake_package program header exports drop_in)
    add_test(NAME install_${check}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check} ${PROJECT_BINARY_DIR})
    set_property(TEST install_${check} PROPERTY ENVIRONMENT
                 CC=${CMAKE_C_COMPILER} VERSION=${PROJECT_VERSION} BINDIR=${CMAKE_INSTALL_BINDIR}
                 LIBDIR=${CMAKE_INSTALL_LIBDIR} INCLUDEDIR=${CMAKE_INSTALL_INCLUDEDIR})
    # Each install rewrites a manifest in the build tree.
    set_property(TEST install_${check} PROPERTY RESOURCE_LOCK install_manifest)
endforeach()
