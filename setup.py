"""The C extensions. All else is in pyproject.toml."""

import sysconfig
from glob import glob

from setuptools import Extension, setup

# They must run before anything has been checked, whatever -march the environment asks for.
BASELINES = {"linux-x86_64": ["-march=x86-64"], "linux-aarch64": ["-march=armv8-a"]}
SHARED_WITH_THE_AUDIT = [
    "loader/native/audit/arch/x86/decode.c",
    "loader/native/audit/base/containers.c",
]
platform = sysconfig.get_platform()
flags = [] if platform.startswith("win") else ["-O2", "-fvisibility=hidden"]

setup(
    ext_modules=[
        Extension(
            "cpugate._native",
            sources=sorted(glob("loader/native/*.c")),
            depends=glob("loader/native/*.h") + glob("loader/cpugate/include/cpugate/*.h"),
            include_dirs=["loader/cpugate/include"],
            extra_compile_args=flags + BASELINES.get(platform, []),
        ),
        Extension(
            "cpugate.audit._engine",
            sources=sorted(glob("loader/native/audit/**/*.c", recursive=True)),
            depends=glob("loader/native/audit/**/*.h", recursive=True),
            include_dirs=["loader/native/audit"],
            extra_compile_args=flags + BASELINES.get(platform, []),
        ),
        Extension(
            "cpugate.running.native._finder",
            sources=sorted(glob("loader/native/sites/*.c")) + SHARED_WITH_THE_AUDIT,
            depends=glob("loader/native/*/**/*.h", recursive=True),
            include_dirs=["loader/native/audit"],
            extra_compile_args=flags + BASELINES.get(platform, []),
        ),
    ]
)
