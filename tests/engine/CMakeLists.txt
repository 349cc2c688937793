# Black-box tests of the engine, through its public header and with real peer processes.
#
#   FERRY_TRANSPORTS=tcp bin/engine_fences 'revoke*'    runs some tests of one suite
#   FERRY_TEST_SCALE=10                                 waits ten times as long, does a tenth as much

set(engine_transports
    local
    tcp
)

find_package(Threads REQUIRED)
file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.c)
add_library(engine_harness STATIC ${harness_sources})
target_link_libraries(engine_harness PUBLIC ferry PkgConfig::CMOCKA Threads::Threads
                      ${CMAKE_DL_LIBS})
target_compile_options(engine_harness PUBLIC -Wno-unused-parameter)
if(FERRY_SANITIZE)
    target_compile_definitions(engine_harness PUBLIC SANITIZED=1 DEFAULT_SCALE=4)
else()
    target_compile_definitions(engine_harness PUBLIC SANITIZED=0 DEFAULT_SCALE=1)
endif()

# engine_suite(name [SLOW] [ONLY transport...]) builds name.c and runs it once per transport.
function(engine_suite name)
    cmake_parse_arguments(suite "SLOW" "" "ONLY" ${ARGN})
    if(NOT suite_ONLY)
        set(suite_ONLY ${engine_transports})
    endif()
    add_executable(engine_${name} ${name}.c)
    target_link_libraries(engine_${name} PRIVATE engine_harness)
    foreach(transport IN LISTS suite_ONLY)
        set(labels engine ${transport})
        if(suite_SLOW)
            list(APPEND labels slow)
        endif()
        add_test(NAME engine.${name}.${transport} COMMAND engine_${name})
        # The output is searched because a killed peer has no exit status to carry a finding.
        set_tests_properties(engine.${name}.${transport} PROPERTIES
            ENVIRONMENT FERRY_TRANSPORTS=${transport} LABELS "${labels}" SKIP_RETURN_CODE 77
            FAIL_REGULAR_EXPRESSION "Sanitizer:;runtime error:")
    endforeach()
endfunction()

engine_suite(addresses)
engine_suite(batches)
engine_suite(channels)
engine_suite(fences)
engine_suite(forks)
engine_suite(hangs)
engine_suite(lifecycle)
engine_suite(links)
engine_suite(notifications)
engine_suite(refusals)
engine_suite(regions)
engine_suite(resources)
engine_suite(restarts)
engine_suite(seams)
engine_suite(settings)
engine_suite(threads)
engine_suite(transfers)
engine_suite(containers ONLY local)
engine_suite(same_host ONLY local)
engine_suite(streams ONLY tcp)
engine_suite(crowds SLOW)
engine_suite(endurance SLOW)
engine_suite(huge SLOW)
engine_suite(moves SLOW ONLY tcp)
