# The cuda module against NVIDIA's own headers and assembler, and on hosts without a driver.

set(FERRY_CUDA_PACKAGES ${PROJECT_SOURCE_DIR}/build/cuda CACHE PATH
    "A virtual environment that holds tests/cuda/requirements.txt")
set(packages ${FERRY_CUDA_PACKAGES}/lib/python*/site-packages/nvidia)
file(GLOB headers_12 CONFIGURE_DEPENDS ${packages}/cuda_runtime/include)
file(GLOB headers_13 CONFIGURE_DEPENDS ${packages}/cu13/include)
file(GLOB ptxas CONFIGURE_DEPENDS ${packages}/cuda_nvcc/bin/ptxas)

function(cuda_skip name reason)
    add_test(NAME cuda.${name} COMMAND sh -c "echo 'skipped: ${reason}'; exit 77")
    set_tests_properties(cuda.${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
set(no_packages "run scripts/venv build/cuda tests/cuda/requirements.txt")

foreach(major 12 13)
    if(NOT headers_${major})
        cuda_skip(declarations.${major} ${no_packages})
        continue()
    endif()
    add_executable(cuda_declarations_${major} declarations.c)
    target_include_directories(cuda_declarations_${major} SYSTEM PRIVATE ${headers_${major}})
    target_link_libraries(cuda_declarations_${major} PRIVATE ferry_util)
    target_compile_definitions(cuda_declarations_${major} PRIVATE EXPECTED_MAJOR=${major})
    add_test(NAME cuda.declarations.${major} COMMAND cuda_declarations_${major})
endforeach()

# tests/gpu builds its double of the driver from this header.
if(headers_13 AND NOT EXISTS ${FERRY_CUDA_INCLUDE}/cuda.h)
    set(FERRY_CUDA_INCLUDE ${headers_13} CACHE PATH "The folder of cuda.h" FORCE)
endif()

foreach(architecture sm_70 sm_80 sm_90)
    if(ptxas)
        add_test(NAME cuda.ptx.${architecture}
                 COMMAND ${ptxas} --warning-as-error --gpu-name ${architecture}
                         --output-file copy.${architecture}.cubin
                         ${PROJECT_SOURCE_DIR}/src/transport/cuda/copy.ptx)
    else()
        cuda_skip(ptx.${architecture} ${no_packages})
    endif()
endforeach()

# scripts/test-gpu builds and runs it. Here it gets the project's warnings and lint.
add_library(cuda_on_device OBJECT on_device.c)
target_link_libraries(cuda_on_device PRIVATE ferry_util)

add_executable(cuda_absence absence.c)
target_link_libraries(cuda_absence PRIVATE ferry ${CMAKE_DL_LIBS})

# The libcuda.so.1 in the folder of that name, if any, must be explained with that text.
function(cuda_absence_test name text)
    add_test(NAME cuda.absence.${name} COMMAND cuda_absence ${text})
    set_tests_properties(cuda.absence.${name} PROPERTIES SKIP_RETURN_CODE 77
                         ENVIRONMENT LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()

function(cuda_unusable_driver name result text)
    add_library(cuda_${name} SHARED unusable_driver.c)
    target_include_directories(cuda_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
    target_compile_definitions(cuda_${name} PRIVATE UNUSABLE_RESULT=${result})
    target_compile_options(cuda_${name} PRIVATE -Wno-unused-parameter)
    set_target_properties(cuda_${name} PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                          C_VISIBILITY_PRESET default
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
    cuda_absence_test(${name} ${text})
endfunction()

cuda_absence_test(none "No such file")
cuda_unusable_driver(stub 34 "is the toolkit's stub")
cuda_unusable_driver(old 0 "install a driver for CUDA 12 or later")

# NVIDIA's own stub comes only with the toolkit.
find_file(FERRY_CUDA_STUB libcuda.so HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
          PATH_SUFFIXES lib64/stubs NO_DEFAULT_PATH)
if(FERRY_CUDA_STUB MATCHES /stubs/)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/toolkit)
    file(CREATE_LINK ${FERRY_CUDA_STUB} ${CMAKE_CURRENT_BINARY_DIR}/toolkit/libcuda.so.1 SYMBOLIC)
    cuda_absence_test(toolkit "is the toolkit's stub")
else()
    cuda_skip(absence.toolkit "there is no CUDA toolkit")
endif()
