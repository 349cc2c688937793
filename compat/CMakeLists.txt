# The drop-in's native code. The distribution in this folder is pure Python: its extension module
# is built and shipped with the library that it calls, as ferry._mooncake.
find_package(Threads REQUIRED)

file(GLOB shared_sources CONFIGURE_DEPENDS src/*.c)
add_library(ferry_dropin STATIC ${shared_sources})
target_include_directories(ferry_dropin PUBLIC src)
target_link_libraries(ferry_dropin PUBLIC ferry::ferry ferry_util Threads::Threads ${CMAKE_DL_LIBS})
set(built_modules "")
foreach(name cuda efa cxi ub)
    if(TARGET ferry_${name})
        string(APPEND built_modules " ${name}")
    endif()
endforeach()
target_compile_definitions(ferry_dropin PRIVATE BUILT_MODULES="${built_modules}")

# Mooncake's library has no version in its soname, and programs that were linked to it name that.
file(GLOB library_sources CONFIGURE_DEPENDS library/*.c)
add_library(transfer_engine SHARED ${library_sources})
target_include_directories(transfer_engine PUBLIC include)
target_link_libraries(transfer_engine PRIVATE ferry_dropin)
set_target_properties(transfer_engine PROPERTIES INSTALL_RPATH "$ORIGIN")
# `make` and `make install` build the program and what it depends on.
if(NOT SKBUILD)
    add_dependencies(ferry_cli transfer_engine)
endif()

if(FERRY_PYTHON)
    file(GLOB binding_sources CONFIGURE_DEPENDS python/*.c)
    ferry_python_module(ferry_python_mooncake _mooncake ${binding_sources})
    target_link_libraries(ferry_python_mooncake PRIVATE ferry_dropin)
    add_dependencies(ferry_python ferry_python_mooncake)
endif()
