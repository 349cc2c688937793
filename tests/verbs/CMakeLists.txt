# The real RDMA module over a double of libibverbs, for devices and faults that no host offers.
#
#   bin/verbs_paths 'renumber*'    runs some tests of one suite

# It comes before libibverbs in a program's search order, and a symbol without a version answers
# for every version. The real library still supplies the names of statuses and states.
find_package(Threads REQUIRED)
file(GLOB fake_sources CONFIGURE_DEPENDS fake/*.c)
add_library(fake_verbs SHARED ${fake_sources})
set_target_properties(fake_verbs PROPERTIES C_VISIBILITY_PRESET default)
target_include_directories(fake_verbs INTERFACE .)
target_link_libraries(fake_verbs PUBLIC PkgConfig::VERBS Threads::Threads)
target_link_options(fake_verbs PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/fake/exports.map)

add_library(verbs_rig STATIC rig.c)
target_include_directories(verbs_rig PUBLIC ../engine)
target_link_libraries(verbs_rig PUBLIC engine_harness fake_verbs)
target_compile_definitions(verbs_rig PRIVATE MACHINES="${PROJECT_BINARY_DIR}/machines")

foreach(suite discovery failover nearness paths registration requests staging)
    add_executable(verbs_${suite} ${suite}.c)
    target_link_libraries(verbs_${suite} PRIVATE verbs_rig)
    add_test(NAME verbs.${suite} COMMAND verbs_${suite})
    set_tests_properties(verbs.${suite} PROPERTIES LABELS verbs SKIP_RETURN_CODE 77)
endforeach()
