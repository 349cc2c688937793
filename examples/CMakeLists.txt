# add_example(NAME OUTPUT): the test passes if the example succeeds and prints a line with OUTPUT.
function(add_example name output)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE ferry::ferry)
    # PASS_REGULAR_EXPRESSION would ignore the exit status, and with it a sanitizer's verdict.
    add_test(NAME example_${name}
             COMMAND sh -c "printed=$(\"$0\") && echo \"$printed\" | grep -F \"$1\""
                     $<TARGET_FILE:${name}> ${output})
endfunction()

add_example(quickstart "read: KV cache")
add_example(event_loop "all 8 layers arrived intact")
