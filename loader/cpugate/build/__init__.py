"""The compiler driver, and support for setuptools, CMake and Meson."""
