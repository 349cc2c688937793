# The program and the tests use the loader too, for GPU memory of their own.
add_library(ferry_cuda_driver STATIC driver.c)
target_link_libraries(ferry_cuda_driver PUBLIC ferry_util Threads::Threads ${CMAKE_DL_LIBS})

ferry_module(cuda copy.c cuda.c exporter.c gpu_driver.c gpus.c importer.c mapping.c rail.c share.c
             streams.c)
target_link_libraries(ferry_cuda PRIVATE ferry_cuda_driver)
set_source_files_properties(gpus.c PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/copy.ptx)
