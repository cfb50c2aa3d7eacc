"""A wheel's shared libraries and programs go behind choosers, or stay and say why."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import cpugate
from cpugate.wheel import nuitka
from cpugate.wheel.freezing import Importer
from support.specimens import MAPPED, VECTORS, library, wheel
from support.tools import cli, run, tool
from support.wheels import (
    BESIDE,
    MODULE,
    PROGRAM,
    SHOW,
    SUFFIX,
    compiled,
    merged,
    names_in,
    one_build,
    repaired,
    unpacked,
)

BASE, FAST = "x86-64", "x86-64-v3"
HEADER = """
struct Oops { virtual ~Oops(); };
inline int &shared_count() { static int count; return count; }
extern "C" { extern int calls; const char *inner(); const char *outer(); int outside(); }
void fail();
"""
INNER = f"""{HEADER} int calls; Oops::~Oops() {{}} void fail() {{ throw Oops(); }}
const char *inner() {{ calls++; shared_count() += outside(); return LEVEL; }}"""
OUTER = f"""{HEADER} const char *outer() {{
try {{ fail(); }} catch (Oops &) {{ inner(); }}
return shared_count() == calls ? LEVEL : "two counts"; }}"""
CORE = "const char *outer(void);" + MODULE.replace("(LEVEL)", "(outer())")
CORE += "const char *own(void) { return LEVEL; }"


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A module links a library, which links another, which links one that the wheel lacks."""
    folder = tmp_path_factory.mktemp("libraries")
    code = "int outside(void) { return 1; }"
    outside = library(folder / "liboutside.so", BASE, "-Wl,-soname,liboutside.so", code=code)
    wheels = []
    for level in (BASE, FAST):
        cxx = {"cc": "g++", "suffix": ".cpp"}
        flags = "-Wl,-soname,libinner.so.1", outside, f"{BESIDE}:{folder}"
        inner = compiled(folder, level, "inner", INNER, *flags, **cxx)
        flags = "-Wl,-soname,libouter.so", inner, BESIDE
        outer = compiled(folder, level, "outer", OUTER, *flags, **cxx)
        more = {"pkg/libinner.so": inner, "pkg/libinner.so.1": inner, "pkg/libouter.so": outer}
        more["pkg/tool"] = compiled(folder, level, "tool", PROGRAM, shared=False)
        flags = f"-march={level}", outer, BESIDE
        wheels.append(one_build(folder, level, *flags, code=CORE, more=more))
    return merged(folder, wheels)


@pytest.fixture(scope="module", params=["merged", "repaired"])
def site(request, whole):
    path = repaired(whole, whole.parent / "repaired") if request.param == "repaired" else whole
    folder = whole.parent / f"{request.param}-site"
    run(sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--target", folder, path)
    return folder


def printed(site, code, cpu):
    prelude = f"import ctypes, os\n{MAPPED}\n"
    command = tool("qemu-x86_64"), "-cpu", cpu, sys.executable, "-S", "-c", prelude + code
    return run(*command, cwd=site).stdout.splitlines()


@pytest.mark.parametrize(("cpu", "level"), [("qemu64", BASE), ("Haswell", FAST)])
def test_a_process_holds_one_build_of_each_by_whichever_way(site, cpu, level):
    code = """import pkg._core as core
print(core.level())
os.environ["CPUGATE_MAX"] = "x86-64"
inner, outer, own = map(ctypes.CDLL, ("pkg/libinner.so", "pkg/libouter.so", core.__file__))
for function in (inner.inner, outer.outer, outer.inner, own.own):
    function.restype = ctypes.c_char_p
    print(function().decode())
print(ctypes.c_int.in_dll(inner, "calls").value)
print(*(name for name in mapped(os.getcwd()) if "x86-64" in name))"""
    builds = f"_core.{level}{SUFFIX} libinner.{level}.so libouter.{level}.so"
    assert printed(site, code, cpu) == [*[level] * 5, "4", builds]


def test_check_knows_all_the_choosers(site):
    report = cpugate.scan(site / "pkg", target=["qemu64", "haswell"])
    assert (report.exit_code, report.problems) == (0, ())
    choosers = sorted(Path(file.path).name for file in report.files if file.role == "chooser")
    assert choosers == [f"_core{SUFFIX}", "libinner.so", "libinner.so.1", "libouter.so", "tool"]


def test_a_program_gets_its_arguments_streams_and_status(site, tmp_path):
    link = tmp_path / "link"
    link.symlink_to(site / "pkg/tool")
    done = run(link, "a b", input="x", env={"CPUGATE_MAX": BASE}, check=False)
    assert (done.stdout, done.stderr, done.returncode) == (f"{BASE} {link} a b x", "errors", 42)
    # What it starts is not emulated, and this machine may lack the CPU, so ask only what it chose.
    emulated = tool("qemu-x86_64"), "-cpu", "Haswell", site / "pkg/tool", ""
    done = run(*emulated, input="", env={"CPUGATE_DEBUG": "1"}, check=False)
    assert f"tool.{FAST}: starting" in done.stderr


def test_such_a_wheel_can_be_merged_again(whole, tmp_path):
    assert merged(tmp_path, [whole]).read_bytes() == whole.read_bytes()


def test_a_chooser_that_is_copied_alone_does_not_blame_the_cpu(whole, tmp_path):
    site = unpacked(whole, tmp_path)
    for build in site.glob("pkg/_core.x86-64*"):
        build.unlink()
    error = run(sys.executable, "-c", "import pkg._core", cwd=site, check=False).stderr
    assert "no build of 'pkg._core' can be loaded" in error
    assert (site / error.split("configuration-file=SITE_PACKAGES/")[1].strip()).is_file()


def test_a_library_that_would_behave_otherwise_stays_and_is_named(tmp_path):
    libraries = {
        "tls": ("__thread int depth;", "can serve its thread-local variable depth"),
        "alloc": ("void free(void *p) {}", "it replaces the C library's free"),
        "under": ("int back(void); int call(void) { return back(); }", "it takes back from"),
        "twice": ("int state;", "both define state"),
    }
    wheels = []
    for level in (BASE, FAST):
        more = {}
        for name, (code, _said) in libraries.items():
            code += VECTORS.replace("add", f"add_{name}")
            file = f"lib{name}.so"
            more[f"pkg/{file}"] = compiled(tmp_path, level, file, code, f"-Wl,-soname,{file}")
        linking = "-Wl,--no-as-needed", more["pkg/libunder.so"], more["pkg/libtwice.so"], BESIDE
        code = MODULE + "int state; int back(void) { return 1; }"
        wheels.append(one_build(tmp_path, level, f"-march={level}", *linking, code=code, more=more))
    done = cli("merge", *wheels, "--out", tmp_path / "dist")
    for name, (_code, said) in libraries.items():
        assert re.search(f"warning: pkg/lib{name}.so stays at .* x86-64: .*{said}", done.stderr)
    assert names_in(*tmp_path.glob("dist/*"), "pkg/lib") == sorted(more)


CONSTRUCTOR = "__attribute__((constructor)) static void start(void)"
# The code of libk, of a library beside it and of their user, which exits with 1; and the warning.
UNSAFE = {
    "an early call": (
        "int one(void) { return 1; }",
        f"int one(void); int seen; {CONSTRUCTOR} {{ seen = one(); }} int get() {{ return seen; }}",
        "int get(void); int result(void) { return get(); }",
        "libside.so does not link it, and may use its one too early",
    ),
    "an early read": (
        "const int one = 1;",
        "const int one = 1; static int seen; int get() { return seen; }"
        f"{CONSTRUCTOR} {{ seen = *(volatile int *)&one; }}",
        "int get(void); int result(void) { return get(); }",
        "libside.so does not link it, and may use its one too early",
    ),
    "two definitions": (
        "int state; void set(void) { state = 1; }",
        "int state; int get(void) { return state; }",
        "void set(void); int get(void); int result(void) { set(); return get(); }",
        "both define state",
    ),
    "a stored pointer": (
        f"int five = 5; static int *volatile kept; {CONSTRUCTOR} {{ kept = &five; }}"
        "int get(void) { return *kept; }",
        "int unused;",
        "extern int five; int get(void); int result(void) { five = 1; return get(); }",
        "pkg/tool holds a copy of its variable five",
    ),
}


@pytest.mark.parametrize("case", UNSAFE)
def test_a_library_stays_if_a_program_would_go_wrong(tmp_path, case):
    own, beside, user, said = UNSAFE[case]
    user += "int main(void) { return result(); }"
    wheels = []
    for level in (BASE, FAST):
        k = compiled(tmp_path, level, "libk.so", own + VECTORS, "-Wl,-soname,libk.so")
        side = compiled(tmp_path, level, "libside.so", beside, "-Wl,-soname,libside.so")
        flags = "-fno-pie", "-no-pie", "-Wl,--no-as-needed", k, side, BESIDE
        program = compiled(tmp_path, level, "tool", user, *flags, shared=False)
        members = {"pkg/libk.so": k, "pkg/libside.so": side, "pkg/tool": program}
        wheels.append(wheel(k.parent, "linux_x86_64", members))
    done = cli("merge", *wheels, "--out", tmp_path / "dist")
    site = unpacked(*tmp_path.glob("dist/*"), tmp_path / "site")
    for file in site.glob("pkg/tool*"):
        file.chmod(0o755)
    assert run(site / "pkg/tool", env={"CPUGATE_MAX": BASE}, check=False).returncode == 1
    assert re.search(f"warning: pkg/libk.so stays at .*{said}", done.stderr)


def test_a_library_stays_if_only_its_user_links_what_it_needs(tmp_path):
    code = 'const char *found(void) { return "found"; }'
    outside = library(tmp_path / "liboutside.so", BASE, "-Wl,-soname,liboutside.so", code=code)
    wheels = []
    for level in (BASE, FAST):
        code = "const char *found(void); const char *outer(void) { return found(); }" + VECTORS
        k = compiled(tmp_path, level, "libk.so", code, "-Wl,-soname,libk.so")
        flags = f"-march={level}", "-Wl,--no-as-needed", k, outside, f"{BESIDE}:{tmp_path}"
        wheels.append(one_build(tmp_path, level, *flags, code=CORE, more={"pkg/libk.so": k}))
    done = cli("merge", *wheels, "--out", tmp_path / "dist")
    site = unpacked(*tmp_path.glob("dist/*"), tmp_path / "site")
    assert printed(site, SHOW, "Haswell") == ["found"]
    assert re.search("pkg/libk.so stays at .* may take found from liboutside.so", done.stderr)


def test_auditwheel_is_kept_from_bundling_a_library_of_the_wheel(tmp_path):
    k = compiled(tmp_path, FAST, "libk.so", VECTORS, "-Wl,-soname,libk one.so")
    members = {"pkg/libk one.so": k}
    for name, paths in (("libfinds.so", [BESIDE]), ("liblost.so", [])):
        flags = "-Wl,--no-as-needed", k, *paths
        members[f"pkg/{name}"] = compiled(tmp_path, BASE, name, "int unused;", *flags)
    plain = one_build(tmp_path, FAST, f"-march={FAST}", more=members)
    done = cli("merge", plain, "--out", tmp_path / "dist")
    (options,) = re.findall("warning: pkg/liblost.so has no search .* auditwheel (.*)", done.stderr)
    path = repaired(*tmp_path.glob("dist/*"), tmp_path / "repaired", shlex.split(options))
    assert not names_in(path, "demo.libs")


def test_the_files_for_freezing_name_the_package_and_not_its_namespace(tmp_path):
    k = compiled(tmp_path, FAST, "libk.so", VECTORS)
    members = {"space/own/__init__.py": b"", "space/own/lib/libk.so": k}
    site = unpacked(merged(tmp_path, [wheel(k.parent, "linux_x86_64", members)]), tmp_path / "site")
    hooks = site / "_demo_pyinstaller"
    assert os.listdir(hooks / "pre_safe_import_module") == ["hook-space.own.py"]
    assert (hooks / "nuitka.yml").read_text().splitlines()[2:] == [
        "- module-name: 'space.own'",
        "  dlls:",
        "    - from_filenames:",
        '        relative_path: "lib"',
        '        prefixes: ["libk"]',
        '        suffixes: ["so"]',
    ]


def test_a_quote_in_a_modules_name_is_escaped_for_nuitka():
    text = nuitka.configuration([Importer("it's._core", "it's", is_extension=True)])
    assert text.splitlines()[-1] == "- module-name: 'it''s._core'"


def test_a_look_up_searches_a_dependency_that_stays_above_the_baseline(tmp_path):
    wheels = []
    for level in ("x86-64-v2", FAST):
        code = "__thread int depth; int deeper(void) { return ++depth; }"
        stays = compiled(tmp_path, level, "libtls.so", code, "-Wl,-soname,libtls.so")
        k = compiled(tmp_path, level, "libk.so", VECTORS, "-Wl,--no-as-needed", stays, BESIDE)
        wheels.append(wheel(k.parent, "linux_x86_64", {"pkg/libk.so": k, "pkg/libtls.so": stays}))
    site = unpacked(merged(tmp_path, wheels), tmp_path / "site")
    assert (site / f"pkg/libk.{FAST}.so").exists()
    assert printed(site, "print(ctypes.CDLL('pkg/libk.so').deeper())", "Nehalem") == ["1"]


def test_each_build_keeps_its_debugging_symbols(tmp_path):
    wheels = []
    for level in (BASE, FAST):
        code = VECTORS + f"int only_in_{level[-2:]}(void) {{ return 1; }}"
        built = compiled(tmp_path, level, "libk.so", code, "-g")
        debug = built.with_name("libk.so.debug")
        run(tool("objcopy"), "--only-keep-debug", built, debug)
        run("objcopy", "--strip-debug", f"--add-gnu-debuglink={debug}", built)
        members = {"pkg/libk.so": built, "pkg/libk.so.debug": debug}
        wheels.append(wheel(built.parent, "linux_x86_64", members))
    site = unpacked(merged(tmp_path, wheels), tmp_path / "site")
    shutil.rmtree(tmp_path / FAST)
    for level in (BASE, FAST):
        build = site / f"pkg/libk.{level}.so"
        listing = run(tool("readelf"), "--debug-dump=info,follow-links", build).stdout
        assert f"only_in_{level[-2:]}" in listing and os.fspath(site) in listing
