"""`cpugate wheel` on an unchanged project of each back end."""

import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import cpugate
from support.projects import (
    CORE,
    KERNEL,
    TARGETS,
    answers,
    build,
    extension,
    project,
    pyproject,
    with_setuptools,
)
from support.tools import ROOT, cli, copy_of_checkout, lacking, other_python, run, tool, write_files
from support.wheels import SHOW, names_in, repaired

RUST = """
use pyo3_ffi::*;
use std::ptr::null_mut;
unsafe extern "C" fn level(_: *mut PyObject, _: *mut PyObject) -> *mut PyObject {
    PyLong_FromLong(kernel::level())
}
#[no_mangle]
pub unsafe extern "C" fn PyInit__core() -> *mut PyObject {
    let functions = Box::leak(Box::new([std::mem::zeroed::<PyMethodDef>(); 2]));
    functions[0].ml_name = b"level\\0".as_ptr().cast();
    functions[0].ml_meth = PyMethodDefPointer { PyCFunction: level };
    functions[0].ml_flags = METH_NOARGS;
    PyModuleDef_Init(Box::leak(Box::new(PyModuleDef {
        m_base: PyModuleDef_HEAD_INIT, m_name: b"_core\\0".as_ptr().cast(), m_doc: null_mut(),
        m_size: 0, m_methods: functions.as_mut_ptr(), m_slots: null_mut(), m_traverse: None,
        m_clear: None, m_free: None,
    })))
}
"""
CRATES = "/usr/share/cargo/registry"
CARGO = {
    "Cargo.toml": """[package]
name = "core_crate"
version = "1.0.0"
edition = "2021"
[lib]
name = "_core"
crate-type = ["cdylib"]
[dependencies]
pyo3-ffi = { version = "*", features = ["extension-module", "abi3-py39"] }
kernel = { path = "kernel" }
""",
    "src/lib.rs": RUST,
    "kernel/Cargo.toml": '[package]\nname = "kernel"\nversion = "1.0.0"\n',
    "kernel/src/lib.rs": "pub fn level() -> i64 {\n"
    'if cfg!(target_feature = "avx2") { OWN } else { 1 } }\n'
    "#[cfg(projects_own)] const OWN: i64 = 3;",
    ".cargo/config.toml": f"""[build]
rustflags = ["-C", "target-cpu=native", "--cfg", "projects_own"]
[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "{CRATES}"
""",
}


PROJECTS = {
    "setuptools": with_setuptools(
        "libraries=[('kernel', {'sources': ['kernel.c']})], "
        "ext_modules=[Extension('pkg._core', ['core.c'], py_limited_api=True)], "
        "options={'bdist_wheel': {'py_limited_api': 'cp39'}}"
    ),
    "cython": {
        **with_setuptools("ext_modules=cythonize('pkg/_core.pyx')", "from Cython.Build import *"),
        "pkg/_core.pyx": 'cdef extern from "../kernel.c":\n    int kernel()\n'
        "def level():\n    return kernel()\n",
    },
    "pybind11": {
        **with_setuptools(
            "ext_modules=[Pybind11Extension('pkg._core', ['core.cpp'], "
            "extra_compile_args=['-O0'])]",
            "from pybind11.setup_helpers import *",
        ),
        "core.cpp": '#include <pybind11/pybind11.h>\n#include "kernel.c"\n'
        'PYBIND11_MODULE(_core, m) { m.def("level", kernel); }',
    },
    "scikit-build-core": {
        "pyproject.toml": pyproject(
            "scikit_build_core.build", more="[tool.scikit-build]\nwheel.packages = ['pkg']"
        ),
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.19)
project(demo C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
add_compile_options(-march=native -fPIC)
add_library(kernel STATIC kernel.c)
Python_add_library(_core MODULE WITH_SOABI core.c)
target_link_libraries(_core PRIVATE kernel)
install(TARGETS _core DESTINATION pkg)""",
    },
    "meson-python": {
        "pyproject.toml": pyproject("mesonpy"),
        "meson.build": """project('demo', 'c')
py = import('python').find_installation(pure: false)
kernel = subproject('kernel').get_variable('kernel')
py.extension_module('_core', 'core.c', link_with: kernel, subdir: 'pkg', install: true)
py.install_sources('pkg/__init__.py', subdir: 'pkg')""",
        "subprojects/kernel/meson.build": "project('kernel', 'c')\n"
        "kernel = static_library('kernel', 'kernel.c')",
        "subprojects/kernel/kernel.c": KERNEL,
    },
    "maturin": {
        **CARGO,
        "pyproject.toml": pyproject("maturin", more="[tool.maturin]\nmodule-name = 'pkg._core'"),
    },
    "setuptools-rust": {
        **CARGO,
        **with_setuptools(
            "rust_extensions=[RustExtension('pkg._core', binding=Binding.NoBinding)]",
            "from setuptools_rust import *",
        ),
    },
}


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CFLAGS", "-O2 -g1")


def contents(folder):
    return {p: p.is_file() and (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*")}


@pytest.mark.parametrize("backend", PROJECTS)
def test_each_back_end_gives_a_wheel_that_chooses(backend):
    if "Cargo.toml" in PROJECTS[backend]:
        tool("cargo")
        any(Path(CRATES).glob("pyo3-ffi-*")) or lacking("Debian's librust-pyo3-ffi-dev")
    source = project(PROJECTS[backend])
    before, done = contents(source), build(source)
    assert contents(source) == before
    wheel = repaired(done.wheel, Path("repaired"))
    assert answers(wheel) == ["1", "3"]
    report = cpugate.scan(wheel, target=["qemu64", "haswell"])
    assert report.exit_code == 0 and all(file["stamp"] for file in report.to_json()["files"])
    has_native = "native" in "".join(PROJECTS[backend].values())
    assert ("native is replaced by each target's own flags" in done.stderr) == has_native
    assert ("-abi3-" in wheel.name) == (backend in ("setuptools", "maturin"))


def test_an_isolated_build_of_an_sdist_is_tested_and_the_same_each_time():
    # No run may find what an earlier one has left, nor a module that hides the installed one.
    check = f"import os; {SHOW}; print(os.getcwd()); os.mkdir('left')"
    source = project(PROJECTS["setuptools"] | {"check.py": check, "pkg.py": ""})
    sdist = shutil.make_archive("demo-1.0", "gztar", ".", source.name)
    Path("seen").touch()
    test = f"python check.py >> {Path('seen').resolve()} && ! python -c 'import cpugate'"
    first = build(sdist, *TARGETS, "--target", "bulldozer", "--test", test, isolated=True)
    assert Path("seen").read_text().split()[::3] == [*["1", "3"] * 7, "1"]
    rows = [re.split(r"  +", line) for line in first.stdout.splitlines()]
    assert rows[0] == ["build", "size", "test", "time", "speed-up"]
    assert [(row[0], row[2]) for row in rows[1:-1]] == [
        ("x86-64", "passed"),
        ("bulldozer", "not run: this CPU can't run it"),
        ("x86-64-v3", "passed"),
        ("x86-64 as its CPU", "passed"),
    ]
    second = build(source, *TARGETS, "--target", "bulldozer", isolated=True, out="again")
    assert first.wheel.read_bytes() == second.wheel.read_bytes()


def test_another_python_is_built_for_and_a_crash_as_the_plainest_cpu_leaves_no_wheel():
    python = other_python("39")
    # Only the run as that CPU can find this, since no flag shows it and the audit is told to pass.
    stray = KERNEL.replace("return 1;", '__asm__ volatile("vzeroupper"); return 1;')
    source = project(with_setuptools(extension()) | {"kernel.c": stray})
    child = f"sys.exit(subprocess.call([sys.executable, '-c', '{SHOW}']))"
    test = f'python -c "import subprocess, sys; {child}"'
    done = build(
        source, "--python", python, "--ignore", "*.so", "--test", test, isolated=True, code=1
    )
    assert (
        "the test failed on x86-64 as " in done.stderr  # or a later CPU, if that Python needs one
        and "died of SIGILL" in done.stderr
    )
    assert re.search(r"x86-64-v3 .* passed", done.stdout)


def test_the_wheel_survives_uv_and_pyinstaller_with_the_projects_own_hook():
    hooks = {
        "pyproject.toml": PROJECTS["setuptools"]["pyproject.toml"]
        + "[project.entry-points.pyinstaller40]\nhook-dirs = 'pkg:Hooks.folders'",
        "pkg/__init__.py": "class Hooks:\n    def folders(): return __path__",
        "pkg/hook-pkg._core.py": "hiddenimports = ['pkg.hidden']",
        "pkg/hidden.py": "",
    }
    wheel = build(project(PROJECTS["setuptools"] | hooks)).wheel
    run(sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--target", "site", wheel)
    Path("app.py").write_text(f"{SHOW}; __import__('pkg.hid' + 'den')")
    excluded = [f"--exclude-module={name}" for name in ("ssl", "hashlib", "decimal", "lzma")]
    run(
        sys.executable,
        "-m",
        "PyInstaller",
        *excluded,
        "app.py",
        env={"PYTHONPATH": Path("site").resolve()},
    )
    shutil.rmtree("site")
    # The app starts itself again, which would escape an emulator.
    for cap, level in (("nehalem", "1\n"), ("haswell", "3\n")):
        assert run("dist/app/app", env={"CPUGATE_MAX": cap}).stdout == level


@pytest.mark.parametrize("flags", [["-mavx2", "-mfma"], ["-march=haswell"], ["@flags"]])
def test_cpu_flags_of_the_whole_project_are_replaced(flags):
    source = project(
        with_setuptools(extension(f"extra_compile_args={flags}")) | {"flags": "-mavx2"}
    )
    done = build(source)
    assert answers(done.wheel) == ["1", "3"] and "is replaced by each target's" in done.stderr


def test_a_cpu_flag_on_a_modules_entry_is_no_dispatch_unless_the_name_says_so():
    def module(name, flags):
        macros = [("PyInit__core", f"PyInit_{name}")]
        return f"Extension('pkg.{name}', ['{name}.c'], define_macros={macros}, {flags})"

    avx2 = "extra_compile_args=['-mavx2']"
    files = {f"{name}.c": CORE + KERNEL for name in ("_core", "_core_sse2", "_other_avx2")}
    modules = module("_core", avx2), module("_core_sse2", "")
    done = build(project(with_setuptools(f"ext_modules=[{', '.join(modules)}]") | files))
    assert answers(done.wheel) == ["1", "3"] and "-mavx2 is replaced" in done.stderr
    modules = module("_core", ""), module("_other_avx2", avx2)
    source = project(with_setuptools(f"ext_modules=[{', '.join(modules)}]") | files, "other")
    assert "own CPU checks: _other_avx2.c" in build(source, out="again").stderr


@pytest.mark.parametrize(
    "variables",
    [{"CC": "launcher gcc -isystem /usr/include"}, {"CXX": "clang++-19", "CC": ""}],
    ids=["launcher", "only CXX"],
)
def test_the_compiler_may_be_named_as_people_name_it(variables):
    # Like ccache, it finds the compiler on PATH. It fails if it is reached from itself.
    write_files(Path("bin"), {"launcher": '#!/bin/sh\n[ -z "$IN" ] && IN=1 exec "$@"\n'})
    Path("bin/launcher").chmod(0o755)
    path = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"
    arguments = extension("extra_compile_args=['-msse4.2']").replace("kernel.c", "kernel.cpp")
    source = project(with_setuptools(arguments) | {"kernel.cpp": KERNEL})
    if "launcher" in variables["CC"]:
        variables |= {"CXX": "g++"}
    else:
        hidden = "'-Xclang', '-target-feature', '-Xclang', '+avx2'"
        setup = source / "setup.py"
        setup.write_text(setup.read_text().replace("'-msse4.2'", hidden))
    assert answers(build(source, env=variables | {"PATH": path}).wheel) == ["1", "3"]


def test_a_build_may_update_its_submodules():
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@x", "-c", "protocol.file.allow=always"]
    update = "import os; assert not os.system('git submodule update --init')"
    source = project(with_setuptools(extension().replace("kernel.c", "dep/kernel.c"), update))
    write_files(Path("dep"), {"kernel.c": KERNEL})
    for folder in (Path("dep"), source):
        run(*git, "-C", folder, "init", "-q")
        if folder == source:
            run(*git, "-C", folder, "submodule", "add", Path("dep").resolve(), "dep")
        run(*git, "-C", folder, "add", ".")
        run(*git, "-C", folder, "commit", "-qm", "All")
    shutil.rmtree("dep")
    assert answers(build(source).wheel) == ["1", "3"]


def test_a_unit_that_is_compiled_for_more_is_the_projects_own_dispatch():
    dispatch = (
        'int wide(void); int kernel(void) { return __builtin_cpu_supports("avx2") ? wide() : 1; }'
    )
    wide = """#include <immintrin.h>
volatile int two = 2;
int wide(void) { __m256i v = _mm256_set1_epi32(two);
return _mm256_extract_epi32(_mm256_mullo_epi32(v, v), 5); }"""
    libraries = "libraries=[('wide', {'sources': ['wide.c'], 'cflags': ['-mavx2']})], "
    source = project(
        with_setuptools(libraries + extension()) | {"kernel.c": dispatch, "wide.c": wide}
    )
    done = build(source)
    assert "behind the project's own CPU checks: wide.c" in done.stderr
    assert answers(done.wheel, cpus=("qemu64", "Haswell")) == ["1", "4"]


@pytest.mark.parametrize(("flags", "agree"), [([], True), (["-ffp-contract=fast"], False)])
def test_results_depend_on_the_cpu_only_if_the_project_asks(flags, agree):
    wheel = build(project(with_setuptools(extension(f"extra_compile_args={flags}")))).wheel
    results = answers(wheel, "import pkg._core as m; print(m.fused(1 + 2**-30).hex())")
    assert (results[0] == results[1]) == agree


@pytest.mark.parametrize("isolated", [False, True])
def test_a_build_may_run_what_it_compiles_on_a_machine_that_lacks_the_target(isolated):
    lethal = """__attribute__((constructor)) static void start(void) {
#ifdef __XOP__
__asm__ volatile("vprotd $1, %xmm0, %xmm0");
#endif
}"""
    steps = f"""import glob, subprocess, sys
subprocess.run("gcc -c made.c -o made.o && gcc made.o -o made && ./made", shell=True, check=True)
import atexit, os
@atexit.register
def make_stubs():
    for folder in glob.glob("build/lib.*"):
        if subprocess.run([sys.executable, "-c", "{SHOW}"], cwd=folder).returncode: os._exit(1)
"""
    files = {"made.c": lethal + "int main(void) {}", "kernel.c": KERNEL + lethal}
    source = project(with_setuptools(extension(), steps) | files)
    done = build(source, "--target", "x86-64", "--target", "bulldozer", isolated=isolated)
    assert len(names_in(done.wheel, "pkg/_core")) == 3


def test_a_failure_shows_the_compilers_message():
    broken = "#ifdef __AVX2__\n#error no luck\n#endif\n" + KERNEL
    done = build(project(with_setuptools(extension()) | {"kernel.c": broken}), code=1)
    assert "the build for x86-64-v3 failed" in done.stderr and "#error no luck" in done.stderr


def test_a_checkout_is_copied_without_its_old_builds_and_with_its_history():
    before = "import subprocess; assert subprocess.getoutput('git describe --tags --dirty') == 'v7'"
    source = project(
        with_setuptools(extension("include_dirs=['../shared']"), before), "repo/python"
    )
    write_files(Path("repo"), {"shared/real.h": KERNEL, "python/kernel.c": '#include "real.h"'})
    git = [tool("git"), "-C", "repo", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init", "add .", "commit --no-gpg-sign -m All", "tag v7"):
        run(*git, *words.split())
    run(sys.executable, "setup.py", "build", cwd=source)
    earlier = contents(Path("repo"))
    assert answers(build(source).wheel) == ["1", "3"] and contents(Path("repo")) == earlier


def test_the_variable_overrides_the_targets_and_settings_reach_the_back_end():
    source = project(with_setuptools(extension()))
    done = build(
        source, "-C--build-option=--build-number=7", env={"CPUGATE_TARGETS": "haswell,-fma, armv8a"}
    )
    assert done.wheel.name.startswith("demo-1.0-7-")
    assert [name.split(".")[1] for name in names_in(done.wheel, "pkg/_core")][1:] == [
        "haswell-no-fma"
    ]
    assert answers(done.wheel, cpus=["Haswell"]) == ["3"]
    plain = build(source, out="plain", env={"CPUGATE_TARGETS": "plain", "CFLAGS": "-mavx2"})
    assert len(names_in(plain.wheel, "pkg/_core")) == 1
    assert answers(plain.wheel, cpus=["Haswell"]) == ["3"]


def test_wrong_input_is_named():
    Path("empty").mkdir()
    Path("text.tar.gz").write_text("text")
    needy = project(with_setuptools(extension(), "", "cpugate>=0.1"), "needy")
    for arguments, code, said in (
        (["absent"], 2, "no such folder or sdist"),
        (["empty"], 2, "has no pyproject.toml or setup.py"),
        (["text.tar.gz"], 2, "can't be unpacked as an sdist"),
        ([needy, "--python", "/bin/true"], 2, "it is no Python"),
        ([needy, "--target", "haswel"], 2, "did you mean 'haswell'"),
        ([needy], 1, "requires cpugate, which is on no index"),
    ):
        assert said in build(*arguments, code=code, isolated=True).stderr
    assert "holds no compiled code" in build(project(with_setuptools("")), code=1).stderr


def test_flags_serve_a_plain_cargo_build():
    manifest = '[package]\nname = "k"\nversion = "1.0.0"\n[lib]\ncrate-type = ["cdylib"]'
    code = '#[no_mangle] pub extern "C" fn ones(x: u64) -> u32 { x.count_ones() }'
    write_files(Path(), {"Cargo.toml": manifest, "src/lib.rs": code})
    flags = cli("flags", "--rust", "--target", "nehalem", "--lines").stdout.splitlines()
    run(tool("cargo"), "build", "--release", env={"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)})
    built = "target/release/libk.so"
    assert "popcnt" in run(tool("objdump"), "-d", built).stdout
    for target, code in (("qemu64", 1), ("nehalem", 0)):
        assert cli("check", built, "-t", target, "--require-stamp").returncode == code


def test_the_recipe_for_cibuildwheel_works_step_for_step(tmp_path):
    page = (ROOT / "docs/wheels.md").read_text().replace("/tmp/cpugate", str(tmp_path / "tool"))
    recipe = tomllib.loads(page.split("```toml")[1].split("```")[0])["tool"]["cibuildwheel"][
        "linux"
    ]
    files = with_setuptools(extension(), "import tomli_w", "tomli-w")
    source = project(files | {"tests/test_it.py": SHOW})
    copy_of_checkout(source / "third_party/cpugate")
    # As in its containers: the Python to build for comes first, and it has no cpugate.
    patchelf = os.environ.get("CPUGATE_TEST_PATCHELF") or tool("patchelf")
    python, tools = other_python("313"), tmp_path / "bin"
    tools.mkdir()
    for name, path in (
        ("python", python),
        ("python3.11", os.path.realpath(sys.executable)),
        ("auditwheel", Path(sys.executable).with_name("auditwheel")),
        ("patchelf", patchelf),
    ):
        (tools / name).symlink_to(path)
    env = {"PATH": f"{tools}:{os.defpath}", "CFLAGS": "-O0", "CPUGATE_TARGETS": "x86-64 x86-64-v3"}
    repair = " && ".join(recipe["repair-wheel-command"]).format(dest_dir=tmp_path / "wheelhouse")
    for step in (recipe["before-all"], repair):
        run("sh", "-c", step, cwd=source, env=env)
    (wheel,) = (tmp_path / "wheelhouse").glob("*-cp313-manylinux*")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--target", "installed", wheel)
    test = run(
        python,
        source / "tests/test_it.py",
        env={"PYTHONPATH": "installed", "CPUGATE_MAX": "x86-64"},
    )
    assert test.stdout == "1\n" and cli("check", wheel, "--target", "x86-64").returncode == 0
