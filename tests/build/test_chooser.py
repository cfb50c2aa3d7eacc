"""The chooser takes the build that the loader would, and is otherwise the plain module."""

import re
import shutil
import sys

import pytest

import cpugate
from support.foreign import python_root
from support.specimens import AVX2_CONSTRUCTOR, MAC, codes, library
from support.tools import (
    ROOT,
    cli,
    cli_json,
    compile_to,
    other_python,
    python,
    run,
    tool,
)
from support.wheels import MODULE, SHOW, SUFFIX, merged, one_build, site_of, unpacked

LEVELS = {level: f"-march={level}" for level in ("x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4")}
TWO = {level: LEVELS[level] for level in ("x86-64", "x86-64-v3")}
ALONE = [sys.executable, "-S", "-c"]  # without site-packages, and so without cpugate


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    builds = {**LEVELS, "sandybridge": "-march=sandybridge", "broadwell": "-march=broadwell"}
    return site_of(tmp_path_factory.mktemp("chooser"), builds)


def on(cpu):
    return [tool("qemu-x86_64"), "-cpu", cpu] if cpu else []


SETTINGS = [
    {},
    {"CPUGATE_MAX": "x86-64-v2"},
    {"CPUGATE_MAX": " X86_64_V3 "},
    {"CPUGATE_MAX": "ivybridge"},
    {"CPUGATE_MAX": "znver1"},
    {"CPUGATE_MAX": "haswell,-fma"},
    {"CPUGATE_MAX": "haswell:32,fma=off,+pcid"},
    {"CPUGATE_MAX": "nehalem,+avx,pclmulqdq=on"},
    {"CPUGATE_MAX": "t2.micro"},
    {"CPUGATE_MAX": "n1-standard-4"},
    {"CPUGATE_MAX": "Standard_D4as_v4"},
    {"CPUGATE_DISABLE": "AVX2"},
    {"CPUGATE_DISABLE": "sse4.1, sve"},
    {"CPUGATE_DISABLE": "lzcnt amx_tile"},
    {"CPUGATE_DISABLE": "sse2"},
    {"CPUGATE_DISABLE": "avx3"},
    {"CPUGATE_MAX": "nehalm"},
]
# A child for each setting, since a chooser chooses once.
BOTH_CHOICES = f"""
import os, cpugate
def answer(function):
    try: return function()
    except ImportError as error: return "wrong" if "unknown" in str(error) else "none"
    except cpugate.ConfigError: return "wrong"
def loaders(): return cpugate.find_library("_core", "pkg").split(".")[-3]
def choosers(): return __import__("pkg._core")._core.level()
loaders()
for settings in {SETTINGS}:
    if not os.fork():
        os.environ.update(settings)
        print(answer(choosers), answer(loaders), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize(
    ("cpu", "best"),
    [
        ("qemu64", "x86-64"),
        ("Nehalem", "x86-64-v2"),
        ("SandyBridge", "sandybridge"),
        ("Haswell", "x86-64-v3"),
        ("Haswell,-fma", "sandybridge"),
        ("Haswell,-xsave", "x86-64-v2"),
        ("Haswell,level=6", "sandybridge"),
        ("Haswell,xlevel=0x80000000", "x86-64"),
        ("", None),
    ],
)
def test_it_chooses_as_the_loader_does(site, cpu, best):
    lines = run(*on(cpu), sys.executable, "-c", BOTH_CHOICES, cwd=site).stdout.splitlines()
    choosers, loaders = zip(*map(str.split, lines), strict=True)
    assert choosers == loaders and choosers[-3:] == ("none", "wrong", "wrong")
    assert best in (None, choosers[0])


def test_a_machines_description_as_the_cap_leaves_the_plainest_build(site, tmp_path):
    (tmp_path / "host.json").write_text(cli("host", "--json").stdout)
    env = {"CPUGATE_MAX": tmp_path / "host.json"}
    assert run(*ALONE, SHOW, cwd=site, env=env).stdout == "x86-64\n"


def test_it_needs_no_version_of_the_c_library_and_opens_one_build(site):
    listing = run(tool("readelf"), "-dV", site / f"pkg/_core{SUFFIX}").stdout
    assert re.findall(r"NEEDED.*\[(.*)]", listing) == ["libc.so.6"] and "GLIBC" not in listing
    code = f"{SHOW}; print(open('/proc/self/maps').read())"
    maps = run(*on("Nehalem"), *ALONE, code, cwd=site).stdout
    assert set(re.findall(r"pkg/_core(\S*)\.abi3", maps)) == {"", ".x86-64-v2"}


def test_with_no_build_the_error_says_what_is_missing(tmp_path):
    site = site_of(tmp_path, {"x86-64-v3": "-march=x86-64-v3"}, code=MODULE + AVX2_CONSTRUCTOR)
    code = "try: import pkg._core\nexcept ImportError as error: print(error.name, error)"
    assert run(*on("Haswell,-xsave"), *ALONE, code, cwd=site).stdout.splitlines() == [
        "pkg._core no build of 'pkg._core' runs on this CPU",
        "  _core.x86-64-v3.abi3.so  needs xsave, avx, f16c, fma, avx2",
        "The CPU has avx, but the operating system has not enabled it.",
        "To get a build for this CPU, install the package from its source.",
    ]


def test_a_build_that_will_not_open_gives_way_to_the_next(site, tmp_path):
    copy = shutil.copytree(site, tmp_path / "site")
    (copy / f"pkg/_core.x86-64-v3{SUFFIX}").write_text("no library")
    library(copy / f"pkg/_core.sandybridge{SUFFIX}")
    done = run(*on("Haswell"), *ALONE, SHOW, cwd=copy, env={"CPUGATE_DEBUG": "1"})
    assert done.stdout == "x86-64-v2\n"
    for said in (
        "v3.abi3.so: can't be loaded",
        "does not export PyInit__core",
        "v2.abi3.so: opened",
    ):
        assert said in done.stderr
    assert run(*ALONE, SHOW, cwd=copy, env={"CPUGATE_DEBUG": "off"}).stderr == ""


BEHAVIOUR = """
import importlib, importlib.util as util, multiprocessing, os, pickle, pkgutil, sys
spec = util.find_spec("pkg._core")
spec.loader = util.LazyLoader(spec.loader)
lazy = util.module_from_spec(spec)
spec.loader.exec_module(lazy)
print(lazy.level(), lazy.__name__, lazy.__file__ == spec.origin)
os.environ["CPUGATE_MAX"] = "x86-64"
import pkg._core as core
print(core.level.__module__, importlib.reload(core) is core, core.level())
print(pickle.loads(pickle.dumps(core.level)) is core.level)
print([each.name for each in pkgutil.iter_modules(sys.modules["pkg"].__path__)])
os.environ["CPUGATE_MAX"] = "x86-64-v2"
with multiprocessing.get_context("spawn").Pool(1) as pool:
    print(pool.apply(core.level))
code = "import sys; sys.path.insert(0, ''); import pkg._core as m; print(m.level(), flush=True)"
sys.stdout.flush()
if sys.version_info < (3, 13):
    import _xxsubinterpreters as interpreters
else:
    import _interpreters as interpreters
    print(sys._is_gil_enabled(), flush=True)
print(bool(interpreters.run_string(interpreters.create(), code)))
"""


@pytest.mark.parametrize("phases", [[], ["-DSINGLE_PHASE"]], ids=["multi", "single"])
@pytest.mark.parametrize("version", ["39", "this", "313", "313t"])
def test_it_behaves_as_the_plain_module(tmp_path, version, phases):
    base = sys.executable if version == "this" else other_python(version)
    wheels = [
        one_build(tmp_path, level, LEVELS[level], *phases, python=base, suffix=".so")
        for level in ("x86-64", "x86-64-v2")
    ]
    sites = [
        unpacked(wheels[1], tmp_path / "plain"),
        unpacked(merged(tmp_path, wheels), tmp_path / "site"),
    ]
    plain, chosen = (run(base, "-S", "-c", BEHAVIOUR, cwd=site).stdout for site in sites)
    assert chosen == plain and plain.startswith("x86-64-v2 pkg._core True\n")


def test_the_flags_for_dlopen_reach_the_build(tmp_path):
    site = site_of(tmp_path, TWO, code=MODULE + "int answer(void) { return 42; }")
    code = "import ctypes, os, sys; sys.setdlopenflags(os.RTLD_NOW | {}); import pkg._core; "
    code += "print(hasattr(ctypes.CDLL(None), 'answer'))"
    seen = [
        run(*ALONE, code.format(f"os.RTLD_{mode}"), cwd=site).stdout for mode in ("LOCAL", "GLOBAL")
    ]
    assert seen == ["False\n", "True\n"]


def test_import_module_and_why_pass_over_the_chooser(site):
    code = "import cpugate; print(cpugate.import_module('pkg._core').level())"
    env = {"CPUGATE_MAX": "x86-64", "PYTHONPATH": site}
    assert run(sys.executable, "-c", code, env=env).stdout == "x86-64\n"
    assert len(cli_json("why", "pkg._core", env=env)["candidates"]) == 6


def test_amx_is_asked_for_as_the_loader_asks(tmp_path):
    """Few machines have AMX, so this calls the chooser's C code with the state that AMX needs."""
    code = f"""#include "{ROOT}/loader/cpugate/build/chooser/system.h"
    int main(void) {{ return 2 * may_use_state(0xE6) + may_use_state(0x60000); }}"""
    program = compile_to(tmp_path / "ask", code, shared=False)
    is_granted = not python("import cpugate._native as n; n.request_amx()", check=False).returncode
    assert run(program, check=False).returncode == 2 + is_granted


def test_aarch64(tmp_path):
    root = python_root("aarch64")
    builds = {
        "armv8a": "-march=armv8-a",
        "dotprod": "-march=armv8.2-a+fp16+dotprod",
        "sve": "-march=armv8.2-a+sve",
        "sve256": "-march=armv8.4-a+sve+i8mm -msve-vector-bits=256",
    }
    options = {"cc": "aarch64-linux-gnu-gcc", "tag": "linux_aarch64"}
    site = site_of(tmp_path, builds, f"-I{root}/include/python3.11", **options)
    for cpu, best in (
        ("cortex-a72", "armv8a"),
        ("neoverse-n1", "dotprod"),
        ("max,sve128=on", "sve"),
        ("max,sve256=on", "sve256"),
    ):
        qemu = tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu
        assert run(*qemu, root / "bin/python3.11", "-S", "-c", SHOW, cwd=site).stdout == f"{best}\n"


def test_ppc64le(tmp_path):
    root = python_root("ppc64le")
    builds = {cpu: f"-mcpu={cpu}" for cpu in ("power8", "power9", "power10")}
    headers = f"-I{root}/usr/include/python3.11", f"-idirafter{root}/usr/include"
    site = site_of(tmp_path, builds, *headers, cc="powerpc64le-linux-gnu-gcc", tag="linux_ppc64le")
    for cpu in builds:
        qemu = tool("qemu-ppc64le"), "-L", root, "-cpu", cpu, root / "usr/bin/python3.11"
        assert run(*qemu, "-S", "-c", SHOW, cwd=site).stdout == f"{cpu}\n"


def test_windows(tmp_path, wine):
    root = python_root("windows")
    builds = {"x86-64-v2": "-march=x86-64-v2", "sandybridge": "-mavx", "bulldozer": "-mxop"}
    flags = f"-I{root}/include", "-DMS_WIN64", root / "python311.dll"
    options = {"cc": "x86_64-w64-mingw32-gcc", "tag": "win_amd64", "suffix": ".cp311-win_amd64.pyd"}
    site = site_of(tmp_path / "é ü", builds, *flags, **options)
    code = f"try: {SHOW}\nexcept ImportError as error: print(error)"
    command = [tool("wine"), root / "python.exe", "-S", "-c", code]
    seen = []
    for env in ({}, {"CPUGATE_MAX": "x86-64-v2"}, {"CPUGATE_DISABLE": "popcnt"}):
        seen.append(run(*command, cwd=site, env=wine | env, input="").stdout)
    # Wine runs on the real CPU, so the best build depends on this machine.
    best = "x86-64-v2"
    if "avx" in cpugate.host().features:
        best = "bulldozer" if "xop" in cpugate.host().features else "sandybridge"
    assert seen[:2] == [f"{best}\n", "x86-64-v2\n"]
    assert "The CPU has popcnt, but CPUGATE_DISABLE takes it away." in seen[2]


@pytest.mark.parametrize(
    ("arch", "builds", "target"),
    [("x86_64", TWO, "haswell"), ("arm64", {"m1": "", "m2": "-march=armv8.6-a"}, "m2")],
)
def test_macos_is_built_and_judged(tmp_path, arch, builds, target):
    code = "const char *PyInit__core(void) { return LEVEL; }"
    flags = "-target", f"{arch}-apple-macos11", *MAC
    site = site_of(tmp_path, builds, *flags, code=code, cc="clang-19", tag=f"macosx_11_0_{arch}")
    report = cpugate.scan(tmp_path / "dist", target=target)
    assert (report.exit_code, report.warnings, len(report.files)) == (0, (), 3)
    symbols = run(tool("llvm-nm-19"), site / f"pkg/_core{SUFFIX}").stdout
    assert "T _PyInit__core" in symbols and "U _sysctlbyname" in symbols


def test_a_choosers_own_stamp_passes_nothing(tmp_path):
    site = site_of(tmp_path, {"x86-64-v3": "-march=x86-64-v3"})
    for path in (site, site / f"pkg/_core{SUFFIX}", tmp_path / "dist"):
        report = cpugate.scan(path, target=["nehalem", "haswell"])
        (family,) = report.families
        assert [outcome.status for outcome in family.outcomes.values()] == [
            "incompatible",
            "compatible",
        ]
        assert ({file.role for file in report.files}, report.problems) == ({"build", "chooser"}, ())


@pytest.mark.parametrize(
    ("label", "flags", "said"),
    [
        ("x86-64-v2", None, "it lists _core.x86-64-v2.abi3.so, which is missing"),
        ("x86-64-v2", "x86-64-v3", "_core.x86-64-v2.abi3.so needs abm"),
        ("x86-64-v3", "x86-64", "which _core.x86-64-v3.abi3.so does not need"),
        ("zen3", "znver3", "it does not list _core.zen3.abi3.so"),
    ],
)
def test_rows_that_no_longer_match_the_files_fail(site, tmp_path, label, flags, said):
    copy = shutil.copytree(site, tmp_path / "site")
    path = copy / f"pkg/_core.{label}{SUFFIX}"
    library(path, flags) if flags else path.unlink()
    done = cli("check", copy, "--target", "haswell")
    assert (done.returncode, said in done.stdout) == (1, True)
    assert cli("check", copy, "--target", "haswell", "--ignore", path.name).returncode == 0


def test_a_later_chooser_is_not_passed_unread(site, tmp_path):
    copy = shutil.copytree(site, tmp_path / "site")
    path = copy / f"pkg/_core{SUFFIX}"
    path.write_bytes(path.read_bytes().replace(b"CPUGATE_CHOOSER=1", b"CPUGATE_CHOOSER=2"))
    assert "chooser-mismatch" in codes(cpugate.scan(copy))
