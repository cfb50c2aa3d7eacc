"""`cpugate build --chooser`: a host links or opens one name, and gets the best build's symbols."""

import os
import sys

import pytest

import cpugate
from support.foreign import python_root
from support.specimens import MAC
from support.tools import cli, compile_to, run, tool, write_files
from support.wheels import patchelf

TWO = ("--target", "x86-64", "--target", "x86-64-v3")
LEVEL = """
#if defined __AVX2__ || defined __ARM_FEATURE_DOTPROD || defined _ARCH_PWR9
#define LEVEL 3
#elif defined __i386__ && defined __SSE2__ || defined __arm__ && defined __ARM_NEON
#define LEVEL 3
#else
#define LEVEL 1
#endif
"""
C_LIBRARY = LEVEL + "int calls, five = 5; int level(void) { calls++; five++; return LEVEL; }"
LINKING_HOST = """#include <stdio.h>
extern int calls, five; int level(void);
int main(void) { int found = level(); printf("%d %d %d", found, calls, five); }"""
OPENING_HOST = """#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    void *k = dlopen(words[1], RTLD_NOW);
    int found = ((int (*)(void))dlsym(k, "level"))();
    printf("%d %d %d", found, *(int *)dlsym(k, "calls"), *(int *)dlsym(k, "five"));
}"""
HEADER = """
extern int calls, five, six; extern const char *word;
struct Counter { Counter(); int count; }; extern Counter counter;
struct Shape { virtual ~Shape(); virtual int sides(); };
struct Oops { virtual ~Oops(); };
extern "C" int level(); void fail(); void *own_address();
"""
CXX_LIBRARY = f"""{LEVEL}{HEADER}
int calls, five = 5, six = five + 1; const char *word = "word";
Counter::Counter() : count(7) {{}} Counter counter;
Shape::~Shape() {{}} int Shape::sides() {{ return 4; }} Oops::~Oops() {{}}
static Shape early; static int early_sides = static_cast<Shape *volatile>(&early)->sides();
int level() {{ calls++; five++; counter.count++; return LEVEL; }}
void fail() {{ throw Oops(); }}
void *own_address() {{ return (void *)level; }}
"""
CXX_HOST = f"""#include <stdio.h>
{HEADER}
int main() {{
    int found = level(), caught = 0;
    Shape shape, *volatile base = &shape;
    try {{ fail(); }} catch (Oops &) {{ caught = 1; }}
    printf("%d %d %d %d %s %d ", found, calls, five, six, word, counter.count);
    printf("%d %d %d", base->sides(), caught, own_address() == (void *)level);
}}"""


def built(folder, code, *options, suffix=".c", status=0):
    write_files(folder, {f"k{suffix}": code})
    arguments = folder / f"k{suffix}", "--name", "libk", "--out", folder / "lib", "--chooser"
    done = cli("build", *arguments, *options)
    assert done.returncode == status, done.stderr
    return done


def host(folder, code, *flags, **options):
    linking = f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib", *flags
    return compile_to(folder / "host", code, *linking, shared=False, stamp=False, **options)


def on(cpu):
    return tool("qemu-x86_64"), "-cpu", cpu


@pytest.fixture(scope="module")
def cxx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cxx")
    built(folder, CXX_LIBRARY, *TWO, suffix=".cpp")
    return folder


# The first two give the program copies of the library's variables, and the last does not.
@pytest.mark.parametrize("flags", ["-fPIE -pie", "-fno-pie -no-pie", "-fPIC -Wl,-z,now"])
def test_a_program_that_links_it_gets_functions_variables_and_classes(cxx, flags):
    program = host(cxx, CXX_HOST, "-lk", *flags.split(), cc="g++", suffix=".cpp")
    for cpu, level in (("qemu64", 1), ("Haswell", 3)):
        assert run(*on(cpu), program).stdout == f"{level} 1 6 6 word 8 4 1 1"


def test_ctypes_gets_the_builds_own_addresses_also_through_a_link(cxx, tmp_path):
    (tmp_path / "link.so").symlink_to(cxx / "lib/libk.so")
    code = f"""import ctypes
k = ctypes.CDLL("{tmp_path}/link.so"); build = ctypes.CDLL("{cxx}/lib/libk.x86-64.so")
address = lambda function: ctypes.cast(function, ctypes.c_void_p).value
print(k.level(), ctypes.c_int.in_dll(k, "five").value, address(k.level) == address(build.level))"""
    assert run(sys.executable, "-c", code, env={"CPUGATE_MAX": "x86-64"}).stdout == "1 6 True\n"


def test_check_follows_it_and_it_needs_no_version_of_the_c_library(cxx):
    report = cpugate.scan(cxx / "lib/libk.so", target=["qemu64", "haswell"])
    (family,) = report.families
    chosen = [os.path.basename(outcome.chosen) for outcome in family.outcomes.values()]
    assert (report.exit_code, chosen) == (0, ["libk.x86-64.so", "libk.x86-64-v3.so"])
    assert "GLIBC" not in run(tool("readelf"), "-V", cxx / "lib/libk.so").stdout


def test_with_no_build_a_host_is_told_why(cxx):
    program = host(cxx, CXX_HOST, "-lk", cc="g++", suffix=".cpp")
    done = run(program, env={"CPUGATE_DISABLE": "sse2"}, check=False)
    assert done.returncode == 127 and "no build of 'libk.so' runs on this CPU" in done.stderr


@pytest.mark.parametrize(
    ("cc", "qemu", "cpus"),
    [
        ("musl-gcc", "x86_64", {"x86-64": "qemu64", "x86-64-v3": "Haswell"}),
        ("aarch64-linux-gnu-gcc", "aarch64", {"armv8a": "cortex-a72", "neoverse-n1": "max"}),
        ("aarch64-musl", "aarch64", {"armv8a": "cortex-a72", "neoverse-n1": "max"}),
        ("powerpc64le-linux-gnu-gcc", "ppc64le", {"power8le": "power8", "power9le": "power9"}),
        ("i686-linux-gnu-gcc", "i386", {"i686": "pentium3", "pentium4": "max"}),
        ("arm-linux-gnueabihf-gcc", "arm", {"armv7": "max,neon=off", "armv7-neon": "max"}),
    ],
)
def test_other_systems(tmp_path, cc, qemu, cpus):
    root = f"/usr/{cc.removesuffix('-gcc')}"
    if cc == "aarch64-musl":
        root = python_root(cc)
        cc = root / "gcc"
    targets = [word for target in cpus for word in ("--target", target)]
    built(tmp_path, C_LIBRARY, "--cc", tool(cc), *targets)
    # As auditwheel does to a file that links a bundled library. It moves the tables of symbols.
    renaming = "--replace-needed", "libdl.so.2", "libm.so.6", "--set-rpath", "$ORIGIN/" + "x" * 200
    run(patchelf(), *renaming, *tmp_path.glob("lib/*"))
    for code, flags in ((LINKING_HOST, ["-lk", "-no-pie", "-fno-pie"]), (OPENING_HOST, [])):
        command = host(tmp_path, code, *flags, cc=cc), tmp_path / "lib/libk.so"
        for cpu, level in zip(cpus.values(), (1, 3), strict=True):
            # The loader of i686 would find this machine's cache of libraries.
            emulator = tool(f"qemu-{qemu}"), "-L", root, "-E", f"LD_LIBRARY_PATH={root}/lib"
            assert run(*emulator, "-cpu", cpu, *command).stdout == f"{level} 1 6"


def test_symbol_versions_are_kept(tmp_path):
    code = """int old(void) { return 1; } int new(void) { return 2; }
    __asm__(".symver old, answer@K_1\\n.symver new, answer@@K_2");"""
    write_files(tmp_path, {"versions": "K_1 { global: answer; local: *; }; K_2 { answer; } K_1;"})
    built(tmp_path, code, "--target", "x86-64", "--", f"-Wl,--version-script={tmp_path}/versions")
    user = """int answer(void), older(void); __asm__(".symver older, answer@K_1");
    int main(void) { return 10 * answer() + older(); }"""
    assert run(host(tmp_path, user, "-lk"), check=False).returncode == 21


def test_what_it_cannot_serve_is_refused_and_nothing_is_written(tmp_path):
    done = built(tmp_path, "__thread int depth;", "--target", "x86-64", status=1)
    assert "libk.so can't go behind a chooser" in done.stderr
    assert "thread-local variable depth" in done.stderr and not list(tmp_path.glob("lib/*"))


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("int level(void); int back(void) { return level(); }", "may use its level too early"),
        ("int calls;", "it and libside.so both define calls"),
    ],
)
def test_a_library_that_it_links_must_not_use_its_symbols(tmp_path, code, said):
    side = compile_to(tmp_path / "libside.so", code, "-Wl,-soname,libside.so")
    flags = "-Wl,--no-as-needed", side, f"-Wl,-rpath,{tmp_path}"
    assert said in built(tmp_path, C_LIBRARY, "--target", "x86-64", "--", *flags, status=1).stderr


@pytest.mark.parametrize(("arch", "cpus"), [("x86_64", TWO[1::2]), ("arm64", ("m1", "m2"))])
def test_macos_is_built_and_judged(tmp_path, arch, cpus):
    options = "--cc", f"{tool('clang-19')} --target={arch}-apple-macos11"
    options += tuple(word for cpu in cpus for word in ("--target", cpu))
    built(tmp_path, "int one(void) { return 1; } int two(void) { return 2; }", *options, "--", *MAC)
    chooser = tmp_path / "lib/libk.dylib"
    assert "T _two" in run(tool("llvm-nm-19"), chooser).stdout
    assert "@rpath/libk.dylib" in run(tool("llvm-otool-19"), "-D", chooser).stdout
    report = cpugate.scan(chooser, target=cpus[1])
    assert (report.exit_code, report.warnings, len(report.files)) == (0, (), 3)


@pytest.mark.parametrize(("flags", "is_fused"), [([], False), (["-ffp-contract=fast"], True)])
def test_builds_round_alike_unless_asked_otherwise(tmp_path, flags, is_fused):
    code = "double fused(double a, double b, double c) { return a * b + c; }"
    write_files(tmp_path, {"k.c": code})
    cli("build", tmp_path / "k.c", "--out", tmp_path, "--target", "x86-64-v3", "--", *flags)
    listing = run(tool("objdump"), "-d", tmp_path / "k.x86-64-v3.so").stdout
    assert ("vfmadd" in listing) == is_fused
