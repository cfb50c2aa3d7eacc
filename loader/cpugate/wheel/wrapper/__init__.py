"""Stands in for the C, C++, Fortran and Rust compilers, and gives each unit one target's flags.

A process starts at `main` for every file that is compiled, so these modules import little: the rest
of cpugate only for a link, or a unit with CPU flags of its own. `toolchain.py` writes the settings,
and `build_log.py` reads the logs.
"""
