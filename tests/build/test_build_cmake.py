"""cpugate_add_builds. test_packaging.py runs it under scikit-build-core, with nanobind."""

import os
import sys

import pytest

from support.tools import cli, python, run, tool, write_files

HEAD = """
cmake_minimum_required(VERSION 3.19)
project(demo C)
find_package(cpugate CONFIG REQUIRED)
"""
LEVEL = """
#ifdef __AVX2__
#define LEVEL 3
#else
#define LEVEL 1
#endif
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "the source"


def configure(source, *options, **keywords):
    return run(
        tool("cmake"),
        *("-S", source, "-B", "build", "-G", "Ninja", f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}"),
        f"-Dcpugate_DIR={cli('flags', '--cmake-dir').stdout.strip()}",
        f"-DCPUGATE_PYTHON={sys.executable}",
        *options,
        **keywords,
    )


def test_linked_libraries_of_every_kind_are_rebuilt_with_their_settings(source):
    write_files(
        source,
        {
            "CMakeLists.txt": f"""{HEAD}
add_subdirectory(parts)
add_library(demo SHARED demo.c $<TARGET_OBJECTS:object>)
cpugate_add_builds(demo DESTINATION lib TARGETS x86-64 x86-64-v3 REBUILD parts::static inner
                   shared object)
target_link_libraries(demo PRIVATE parts::static shared)
""",
            "demo.c": f"""{LEVEL}
int outer(void), in_shared(void), in_object(void);
int levels(void) {{ return LEVEL * 10000 + outer() * 100 + in_shared() * 10 + in_object(); }}
""",
            "parts/CMakeLists.txt": """
add_compile_definitions(OF_DIRECTORY=1)
set(CMAKE_C_FLAGS "${CMAKE_C_FLAGS} -DOF_FLAGS=1")
set_source_files_properties(outer.c PROPERTIES COMPILE_DEFINITIONS OF_FILE=1)
add_custom_command(OUTPUT made.c
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/part.c made.c)
add_library(static STATIC outer.c)
add_library(parts::static ALIAS static)
add_library(inner STATIC made.c)
add_library(shared SHARED part.c)
add_library(object OBJECT part.c)
target_link_libraries(static PRIVATE inner)
foreach(each inner shared object)
  target_compile_definitions(${each} PRIVATE NAME=in_${each})
endforeach()
""",
            "parts/outer.c": f"""{LEVEL}
int in_inner(void);
int outer(void) {{ return LEVEL * 10 * OF_DIRECTORY * OF_FLAGS * OF_FILE + in_inner(); }}
""",
            "parts/part.c": f"{LEVEL} int NAME(void) {{ return LEVEL; }}\n",
        },
    )
    configure(source)
    run(tool("cmake"), "--build", "build")
    run(tool("cmake"), "--install", "build", "--prefix", "site")
    assert sorted(os.listdir("site/lib")) == [
        f"lib{name}.{label}.so" for name in ("demo", "shared") for label in ("x86-64-v3", "x86-64")
    ]
    code = "import cpugate; print(cpugate.load_library('demo', 'site/lib').levels())"
    assert python(code, cpu="Haswell").stdout == "33333\n"
    assert python(code, cpu="Nehalem").stdout == "11111\n"


def test_msvc_flags_are_used_with_clang_cl(source):
    code = """int _fltused;
__declspec(dllexport) float f(float a, float b, float c) { return a * b + c; }"""
    lines = "add_library(demo SHARED demo.c)\ncpugate_add_builds(demo)\n"
    write_files(source, {"CMakeLists.txt": HEAD + lines, "demo.c": code})
    configure(
        source,
        *("-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_BUILD_TYPE=Release"),
        f"-DCMAKE_C_COMPILER={tool('clang-cl-19')}",
        f"-DCMAKE_LINKER={tool('lld-link-19')}",
        f"-DCMAKE_AR={tool('llvm-lib-19')}",
        # There is no Windows SDK here.
        *("-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY", "-DCMAKE_C_STANDARD_LIBRARIES="),
        "-DCMAKE_SHARED_LINKER_FLAGS=/nodefaultlib /noentry /manifest:no",
    )
    printed = run(tool("cmake"), "--build", "build", "--verbose").stdout
    assert "/arch:AVX2" in printed and "/FI" in printed and "warning" not in printed
    for label, has_avx in (("x86-64", False), ("x86-64-v2", False), ("x86-64-v3", True)):
        listing = run(tool("llvm-objdump-19"), "-d", f"build/demo.{label}.dll").stdout
        assert ("vmulss" in listing) == has_avx and "vfmadd" not in listing
    assert cli("check", "build/demo.x86-64-v4.dll", "--target", "haswell").returncode == 1


def test_a_flag_on_one_file_fails_the_build_when_it_is_read_back(source):
    lines = """add_library(demo MODULE demo.c)
set_source_files_properties(demo.c PROPERTIES COMPILE_OPTIONS -mavx2)
cpugate_add_builds(demo TARGETS x86-64)"""
    write_files(source, {"CMakeLists.txt": HEAD + lines, "demo.c": "int a;"})
    configure(source)
    done = run(tool("cmake"), "--build", "build", check=False)
    assert done.returncode and "libdemo.x86-64.so was built for x86-64" in done.stdout
    assert not os.path.exists("build/libdemo.x86-64.so")


@pytest.mark.parametrize(
    ("lines", "env", "message"),
    [
        ("cpugate_add_builds(demo)", {"CFLAGS": "-march=native"}, "-march=native in CMAKE_C_FLAGS"),
        (
            "cpugate_add_builds(demo)\ntarget_compile_options(demo PRIVATE -mavx2)",
            {},
            "-mavx2 in the options of demo",
        ),
        ("cpugate_add_builds(demo TARGETS haswel)", {}, "did you mean 'haswell'"),
        ("cpugate_add_builds(demo REBUILD other)", {}, "other, which is no target"),
        ("cpugate_add_builds(other)", {}, "other is no SHARED or MODULE library"),
        ("cpugate_add_builds(demo TARGET x86-64)", {}, "not: TARGET"),
    ],
)
def test_a_mistake_stops_the_configuration_with_its_cause(lines, env, message, source):
    text = f"{HEAD}add_library(demo MODULE demo.c)\n{lines}\n"
    write_files(source, {"CMakeLists.txt": text, "demo.c": "int a;"})
    done = configure(source, env=env, check=False)
    assert done.returncode and message in " ".join(done.stderr.split())


def test_an_editable_install_by_scikit_build_core_chooses_a_build(source):
    tool("cmake")
    lines = """find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(_core MODULE WITH_SOABI core.c)
cpugate_add_builds(_core PYTHON_MODULE DESTINATION demo TARGETS x86-64 x86-64-v3)"""
    files = {
        "CMakeLists.txt": HEAD + lines,
        "core.c": """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core"};
PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }""",
        "src/demo/__init__.py": "",
        "pyproject.toml": """[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1"
""",
    }
    write_files(source, files)
    pip = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    run(*pip, "--prefix", "prefix", "--editable", source)
    [site] = source.parent.glob("prefix/lib/python3.*/site-packages")
    code = f"import site; site.addsitedir({str(site)!r}); import demo._core; "
    code += "print(open('/proc/self/maps').read())"
    assert "_core.x86-64." in python(code, cpu="Nehalem").stdout
    assert "_core.x86-64-v3." in python(code, cpu="Haswell").stdout


def test_stale_builds_leave_the_build_folder_and_the_destination(source):
    lines = """add_library(_core MODULE core.c)
set_target_properties(_core PROPERTIES PREFIX "")
cpugate_add_builds(_core PYTHON_MODULE DESTINATION pkg TARGETS x86-64 x86-64-v3)"""
    write_files(source, {"CMakeLists.txt": HEAD + lines, "core.c": "void PyInit__core(void) {}"})
    moment = os.path.getmtime(source / "core.c")  # as if all rounds were built within a second
    for targets, expected in (
        ("", ["_core.so", "_core.x86-64-v3.so", "_core.x86-64.so"]),
        ("x86-64", ["_core.so", "_core.x86-64.so"]),
        ("plain", ["_core.so"]),
    ):
        configure(source, env={"CPUGATE_TARGETS": targets})
        run(tool("cmake"), "--build", "build")
        os.utime("build/_core.so", (moment, moment))
        run(tool("cmake"), "--install", "build", "--prefix", "the site")
        for folder in ("build", "the site/pkg"):
            assert sorted(name for name in os.listdir(folder) if name.endswith(".so")) == expected
        assert cli("check", "the site", "--target", "qemu64").returncode == 0
