# The program and the tests use the loader too, for GPU memory of their own.
add_library(ferry_cuda_driver STATIC driver.c)
target_link_libraries(ferry_cuda_driver PUBLIC ferry_util Threads::Threads ${CMAKE_DL_LIBS})
