cmake_minimum_required(VERSION 3.19...3.27)
project(fractal LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(cpugate CONFIG REQUIRED)

add_subdirectory(kernels)
nanobind_add_module(_core bindings.cpp)
target_link_libraries(_core PRIVATE kernels)

# In place of install(TARGETS _core LIBRARY DESTINATION fractal).
cpugate_add_builds(_core PYTHON_MODULE REBUILD kernels DESTINATION fractal)
