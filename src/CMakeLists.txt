find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

# Helpers without state, which the program and the modules may link too.
add_library(ferry_util STATIC base/parse.c)
target_include_directories(ferry_util PUBLIC . ${PROJECT_SOURCE_DIR}/include)

# The library with its internals visible, for unit tests and fuzzers.
file(GLOB core_sources CONFIGURE_DEPENDS base/*.c engine/*.c
     transport/stream/*.c transport/tcp/*.c transport/local/*.c)
list(FILTER core_sources EXCLUDE REGEX "base/parse.c$")
add_library(ferry_core OBJECT ${core_sources})
target_compile_definitions(ferry_core PRIVATE FERRY_RELEASE="${PROJECT_VERSION}")
target_link_libraries(ferry_core PUBLIC ferry_util Threads::Threads OpenSSL::Crypto
                      ${CMAKE_DL_LIBS})

add_library(ferry SHARED)
add_library(ferry::ferry ALIAS ferry)
target_link_libraries(ferry PRIVATE ferry_core)
target_include_directories(ferry PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# nodelete: fork handlers and name lookups may still run after a dlclose.
target_link_options(ferry PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libferry.map
                    LINKER:-z,nodelete)
set_target_properties(ferry PROPERTIES SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libferry.map)
