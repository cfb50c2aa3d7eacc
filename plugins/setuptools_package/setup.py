from setuptools import setup

from cpugate.build.setuptools import MultiLibrary

setup(ext_modules=[MultiLibrary("textstats.kernels", ["kernels.c"], extra_compile_args=["-O3"])])
