# The drop-in's native code. The distribution in this folder is pure Python: its extension module
# is built and shipped with the library that it calls, as ferry._mooncake.
find_package(Threads REQUIRED)

file(GLOB shared_sources CONFIGURE_DEPENDS src/*.c)
add_library(ferry_dropin STATIC ${shared_sources})
target_include_directories(ferry_dropin PUBLIC src)
target_link_libraries(ferry_dropin PUBLIC ferry::ferry ferry_util Threads::Threads)
set(built_modules "")
foreach(name cuda efa cxi ub)
    if(TARGET ferry_${name})
        string(APPEND built_modules " ${name}")
    endif()
endforeach()
target_compile_definitions(ferry_dropin PRIVATE BUILT_MODULES="${built_modules}")

if(FERRY_PYTHON)
    file(GLOB binding_sources CONFIGURE_DEPENDS python/*.c)
    ferry_python_module(ferry_python_mooncake _mooncake ${binding_sources})
    target_link_libraries(ferry_python_mooncake PRIVATE ferry_dropin)
    add_dependencies(ferry_python ferry_python_mooncake)
endif()
