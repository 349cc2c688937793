# An archive, so that the linker takes the simulated loop and sockets in place of the real ones.
add_library(fuzz_engine STATIC)
target_link_libraries(fuzz_engine PUBLIC ferry_core)

add_library(fuzz_support OBJECT arena.c script.c simulated_loop.c simulated_sockets.c)
target_link_libraries(fuzz_support PUBLIC fuzz_engine)
target_link_options(fuzz_support INTERFACE -fsanitize=fuzzer
    LINKER:--wrap=clock_gettime,--wrap=condition_wait,--wrap=futex_wait,--wrap=random_fill)

foreach(side target initiator)
    foreach(layer session stream)
        set(name fuzz_${side}_${layer})
        add_executable(${name} ${side}.c ${side}_${layer}.c)
        target_link_libraries(${name} PRIVATE fuzz_support)
        add_test(NAME ${name} COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:${name}>)
        set_tests_properties(${name} PROPERTIES LABELS fuzz)
    endforeach()
endforeach()
