"""`cpugate build` and `cpugate flags`. objdump, file headers and QEMU judge the results."""

import ctypes
import os
import shlex
import shutil
import sys

import pytest

import cpugate
from cpugate.build.commands import cxx_beside
from support.tools import INCLUDE, cli, compile_to, gcc10, python, run, tool

LEVELS = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"]
CODE = """
void scale(float *restrict a, int n) { for (int i = 0; i < n; i++) a[i] = a[i] * 3 + 1; }
int ones(unsigned x) { int n = 0; for (; x; x &= x - 1) n++; return n; }
"""
BASELINE = ("--target", "x86-64")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maths").mkdir()
    (tmp_path / "maths/a.c").write_text(CODE)


def build(*arguments, **options):
    return cli("build", "--out", "out", *arguments, **options)


def built(*arguments, **options):
    done = build(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def disassembly(path):
    return run(tool("llvm-objdump-19"), "-d", path).stdout


@pytest.mark.parametrize("cc", ["gcc", "clang-19", "gcc 10"])
def test_the_default_builds_use_their_levels_and_no_more(cc):
    paths = built("maths", "--cc", gcc10() if cc == "gcc 10" else tool(cc))
    assert paths == [f"out/maths.{level}.so" for level in LEVELS]
    assert sorted(os.listdir("out")) == sorted(map(os.path.basename, paths))
    code = [disassembly(path) for path in paths]
    assert ["popcnt" in text for text in code] == [False, True, True, True]
    assert ["vmulps" in text for text in code] == [False, False, True, True]
    assert not any("vfmadd" in text for text in code)
    assert "__AVX512VL__=1" in cpugate.platform_strings(paths[3])
    assert "__MOVBE__=1" in cpugate.platform_strings(paths[2])


@pytest.mark.parametrize(
    ("cc", "flags", "names", "format"),
    [
        (
            "aarch64-linux-gnu-gcc",
            "",
            "armv8a armv8.2a-dotprod armv8.2a-sve",
            "elf64-littleaarch64",
        ),
        ("arm-linux-gnueabihf-gcc", "", "armv7 armv7-neon", "elf32-littlearm"),
        ("powerpc64le-linux-gnu-gcc", "", "power8le power9le power10le", "elf64-powerpcle"),
        ("i686-linux-gnu-gcc", "", "i686 pentium4", "elf32-i386"),
        ("s390x-linux-gnu-gcc", "", "s390x", "elf64-s390"),
        ("x86_64-w64-mingw32-gcc", "", " ".join(LEVELS), "coff-x86-64"),
        ("clang-19", "-target arm64-apple-macos11 -fuse-ld=lld -nostdlib", "m1", "mach-o arm64"),
    ],
    ids=lambda value: value.split("-")[0][:12],
)
def test_a_cross_compiler_gets_its_own_defaults(cc, flags, names, format):
    suffix = {"coff": "dll", "mach": "dylib"}.get(format[:4], "so")
    paths = built("maths", "--cc", tool(cc), "--", *flags.split())
    assert paths == [f"out/maths.{name}.{suffix}" for name in names.split()]
    assert all(f"file format {format}" in disassembly(path) for path in paths)


def test_msvc_syntax_is_used_with_clang_cl(tmp_path):
    (tmp_path / "maths/a.c").write_text("int _fltused; __declspec(dllexport)" + CODE)
    link = ["-fuse-ld=lld", "/link", "/nodefaultlib", "/noentry"]
    done = build("maths", "-v", "--cc", tool("clang-cl-19"), "--", *link)
    assert done.returncode == 0, done.stderr
    assert "/arch:AVX2" in done.stderr and "/FI" in done.stderr and "warning" not in done.stderr
    assert sorted(os.listdir("out")) == sorted(f"maths.{level}.dll" for level in LEVELS)
    assert "vmulps" in disassembly("out/maths.x86-64-v3.dll")
    assert "vmulps" not in disassembly("out/maths.x86-64-v2.dll")


def test_a_masked_target_runs_on_that_cpu():
    [path] = built("maths", "--target", "Haswell,-FMA", "--target", "haswell,-fma")
    assert path == "out/maths.haswell-no-fma.so"
    assert "ymm" in disassembly(path)
    code = f"""
import ctypes
a = (ctypes.c_float * 64)(*range(64))
ctypes.CDLL({path!r}).scale(a, 64)
print(a[63])"""
    assert python(code, cpu="Haswell,-fma").stdout == "190.0\n"


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [
        ([], {"CFLAGS": "-O2 -march=haswell"}, "-march=haswell in CFLAGS"),
        ([], {"CPPFLAGS": "-mavx2"}, "-mavx2 in CPPFLAGS"),
        ([], {"CC": "gcc -mavx2"}, "-mavx2 in the compiler's command"),
        (["--", "-mavx2"], {}, "-mavx2 in the flags after --"),
    ],
)
def test_a_flag_that_raises_a_build_fails_it_with_the_cause(arguments, env, cause):
    done = build("maths", *arguments, env=env)
    assert done.returncode == 1
    assert cause in done.stderr and "avx2" in done.stderr.partition("would need")[2]
    assert not os.path.exists("out")


def test_a_lower_march_in_the_environment_does_not_lower_a_build():
    arguments = ["--cc", tool("aarch64-linux-gnu-gcc"), "--target", "armv8.2a-sve"]
    [path] = built("maths", *arguments, env={"CFLAGS": "-march=armv8-a"})
    assert "z0.s" in disassembly(path)


@pytest.mark.parametrize("helper", ["helper.o", "out/libhelper.so"])
def test_what_a_build_links_is_read_back_and_earlier_builds_are_kept(helper, tmp_path):
    built("maths", *BASELINE)
    is_shared = helper.endswith(".so")
    flags = ["-mavx2"] if is_shared else ["-mavx2", "-c"]
    compile_to(helper, "int help(void) { return 1; }", *flags, shared=is_shared)
    before = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    (tmp_path / "maths/b.c").write_text("int help(void); int call(void) { return help(); }")
    link = ["-Lout", "-lhelper", "-Wl,-rpath,$ORIGIN"] if is_shared else [helper]
    done = build("maths", "--target", "x86-64-v3", *BASELINE, "--", *link)
    assert done.returncode == 1
    assert "maths.x86-64.so was built for x86-64" in done.stderr and "avx2" in done.stderr
    assert ("libhelper.so" in done.stderr) == is_shared
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_a_compile_error_in_one_build_is_shown_and_nothing_is_written(tmp_path):
    (tmp_path / "maths/b.c").write_text("#ifdef __AVX2__\n#error not written yet\n#endif\n")
    done = build("maths")
    assert done.returncode == 1
    assert "x86-64-v3 failed" in done.stderr and "not written yet" in done.stderr
    assert not os.path.exists("out")


def test_a_wrong_schema_fails_the_build(tmp_path):
    (tmp_path / "maths/b.c").write_text("""#include <cpugate/plugin.h>
CPUGATE_PLUGIN(r) { CPUGATE_OP(r, "t::f(flaot x)", 0); return CPUGATE_OK; }""")
    done = build("maths", *BASELINE)
    assert done.returncode == 1 and "maths/b.c:2" in done.stderr and "'flaot'" in done.stderr
    assert "CPU flag" not in done.stderr


def test_a_warning_is_shown_once(tmp_path):
    (tmp_path / "maths/b.c").write_text("#warning mind the gap\n")
    done = build("maths")
    assert done.returncode == 0 and done.stderr.count("warning: #warning") == 1


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
def test_c_cxx_and_assembly_make_one_library(cc, tmp_path):
    (tmp_path / "maths/b.cpp").write_text("""
#include <string>
extern "C" int ones(unsigned);
extern "C" const int seven;
extern "C" int answer() { return ones(7) + seven + std::to_string(EXTRA).size(); }""")
    (tmp_path / "maths/c.S").write_text(
        '.globl seven\n.data\nseven: .long 7\n.section .note.GNU-stack,"",@progbits\n'
    )
    [path] = built("maths", *BASELINE, "--cc", tool(cc), "--", "-DEXTRA=1000", "-std=c++20", "-lm")
    assert ctypes.CDLL(os.path.abspath(path)).answer() == 3 + 7 + 4


def test_odd_names_stay_text(tmp_path):
    name, out = "-o it's $(touch x);.c", '-a "b" c'
    (tmp_path / name).write_text(CODE)
    (tmp_path / "@list.c").write_text("int two(void) { return 2; }")
    done = cli("build", f"./{name}", "@list.c", f"--out={out}", "--name=-n m", *BASELINE)
    assert done.returncode == 0, done.stderr
    assert ctypes.CDLL(str(tmp_path / out / "-n m.x86-64.so")).two() == 2
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["nowhere.c"], 2, "nowhere.c: no such file"),
        (["."], 2, "holds no C or C++ source"),
        ([sys.executable], 2, "is no source file"),
        (["maths", "--name", "../up"], 2, "--name"),
        (["maths", "--out", "maths/a.c"], 2, "is not a folder"),
        (["maths", "--target", "haswel"], 2, "did you mean 'haswell'"),
        (["maths", "--target", "graviton2"], 2, "cross compiler"),
        (["maths", "--cc", "no-such-compiler"], 1, "can't run the compiler"),
        (["maths", "--cc", "true"], 1, "is no C compiler"),
        (["maths", "--cc", "gcc '"], 2, "can't be split"),
        (["maths", *BASELINE, "--", "-fsyntax-only"], 1, "wrote no library"),
    ],
)
def test_bad_input_is_named(arguments, code, message):
    done = build(*arguments)
    assert (done.returncode, done.stdout) == (code, "") and message in done.stderr


@pytest.mark.parametrize(
    ("c", "cxx"),
    [
        ("cc", "c++"),
        ("ccache clang-19 --target=x-gcc", "ccache clang++-19 --target=x-gcc"),
        ("/opt/gcc/bin/aarch64-linux-gnu-gcc-12", "/opt/gcc/bin/aarch64-linux-gnu-g++-12"),
        ("g++", "g++"),
    ],
)
def test_the_cxx_driver_is_found_beside_the_c_compiler(c, cxx):
    assert cxx_beside(c.split()) == tuple(cxx.split())


def test_flags_stamp_a_build_that_knows_nothing_of_cpugate():
    run(tool("gcc"), *shlex.split(cli("flags").stdout), "-mbmi2", "-c", "maths/a.c")
    assert "__BMI2__=1" in cpugate.platform_strings("a.o")


def test_flags_for_a_target_equal_the_compilers_own_level():
    def macros(*flags):
        return set(run(tool("gcc"), *flags, "-dM", "-E", "maths/a.c").stdout.splitlines())

    assert cli("flags", "--list-targets").stdout.split() == LEVELS
    for level in LEVELS:
        ours = cli("flags", "--target", level, "--lines").stdout.splitlines()
        assert macros(*ours) == macros(f"-march={level}", *shlex.split(cli("flags").stdout))


def test_flags_quote_an_installation_with_a_space_in_its_path(tmp_path):
    shutil.copytree(INCLUDE.parent, tmp_path / "my site/cpugate")
    printed = cli("flags", env={"PYTHONPATH": tmp_path / "my site"}).stdout
    assert "my site" in printed
    run("sh", "-c", f"{tool('gcc')} {printed.strip()} -c maths/a.c")
    assert "__x86_64__=1" in cpugate.platform_strings("a.o")


def test_members_that_were_not_rebuilt_are_named_and_the_variable_overrides(tmp_path):
    (tmp_path / "k.c").write_text("int k;")
    build = ["build", tmp_path / "k.c", "--out", tmp_path, "--target", "x86-64"]
    assert cli(*build, env={"CPUGATE_TARGETS": "haswell"}).stdout == f"{tmp_path}/k.haswell.so\n"
    assert f"{tmp_path}/k.haswell.so was not rebuilt" in cli(*build).stderr
    wrong = cli(*build, env={"CPUGATE_TARGETS": "plain haswell"})
    assert (wrong.returncode, "CPUGATE_TARGETS: 'plain' asks" in wrong.stderr) == (2, True)
