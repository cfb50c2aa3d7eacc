add_library(kernels STATIC mandelbrot.cpp)
target_include_directories(kernels PUBLIC .)
