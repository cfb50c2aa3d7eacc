"""The loader opens the best build that runs, and no other."""

import os
import signal

import pytest

import cpugate
from support.specimens import (
    AVX2_CONSTRUCTOR,
    LEVELS,
    PLAIN,
    dll,
    failure,
    library,
    plugin,
    plugin_source,
    with_plugins,
)
from support.tools import cli, cli_json, compile_to, python

DOT = """
import array
a = array.array("f", range(100))
print(cpugate.ops.simd.dot(a, a), *mapped(folder))
"""
VALUE = "print(cpugate.ops.demo.value(), *mapped(folder))"


@pytest.mark.parametrize(
    ("cpu", "best"),
    [
        ("qemu64", "x86-64"),
        ("Nehalem", "x86-64-v2"),
        ("SandyBridge", "x86-64-v2"),
        ("Haswell", "x86-64-v3"),
        ("Haswell,-fma", "x86-64-v2"),
        ("Haswell,-xsave", "x86-64-v2"),
    ],
)
def test_each_cpu_maps_its_best_build_alone(simd, cpu, best):
    expected = float(sum(i * i for i in range(100)))
    assert with_plugins(simd, DOT, cpu=cpu).stdout == f"{expected} simd.{best}.so\n"


def test_a_constructor_that_kills_ctypes_is_never_run(tmp_path):
    fast = plugin(tmp_path / "demo.x86-64-v3.so", 3, "x86-64-v3", extra=AVX2_CONSTRUCTOR)
    plugin(tmp_path / "demo.x86-64.so", 1)
    plain = python(f"import ctypes; ctypes.CDLL({str(fast)!r})", cpu="Nehalem", check=False)
    assert plain.returncode == -signal.SIGILL
    assert "constructor ran" in plain.stderr
    gated = with_plugins(tmp_path, VALUE, cpu="Nehalem")
    assert gated.stdout == "1 demo.x86-64.so\n"
    assert "constructor ran" not in gated.stderr


def test_a_name_never_makes_a_build_compatible(tmp_path):
    plugin(tmp_path / "demo.x86-64.so", 3, "x86-64-v3")
    plugin(tmp_path / "demo.x86-64-v4.so", 1)
    assert with_plugins(tmp_path, VALUE, cpu="Nehalem").stdout == "1 demo.x86-64-v4.so\n"


def test_the_error_gives_needs_and_the_way_out(tmp_path):
    plugin(tmp_path / "demo.x86-64-v3.so", 3, "x86-64-v3")
    assert failure(tmp_path, "cpugate.ops.demo.value()", cpu="Haswell,-xsave").splitlines() == [
        "IncompatibleError no build of 'demo::value' runs on this CPU (x86-64-v2)",
        "  demo.x86-64-v3.so  needs avx, avx2, f16c, fma, xsave",
        "The CPU has avx, but the operating system has not enabled it. "
        "The same goes for avx2, f16c, fma.",
        "To add a build: cpugate build --target x86-64-v2 ...",
    ]
    assert issubclass(cpugate.IncompatibleError, ImportError)


def test_bad_files_are_passed_over_and_stop_nothing(tmp_path):
    good = plugin(tmp_path / "demo.x86-64.so", 1)
    whole = plugin(tmp_path / "demo.x86-64-v2.so", 2, "x86-64-v2")
    whole.write_bytes(whole.read_bytes()[:9000])
    source = plugin_source({"demo::value() -> i32": "r->i32 = 9"})
    compile_to(tmp_path / "demo.armv8a.so", source, cc="aarch64-linux-gnu-gcc")
    dll(tmp_path / "demo.x86-64.dll", code=source)
    library(tmp_path / "demo.avx2.so", stamp=False)
    plugin(tmp_path / "demo.sse3.so", "absent()", "nocona", extra="int absent(void);\n")
    os.mkfifo(tmp_path / "fifo.so")
    (tmp_path / "dangling.so").symlink_to("nowhere")
    (tmp_path / "loop.so").symlink_to("loop.so")
    (tmp_path / "folder.so").mkdir()
    (tmp_path / os.fsdecode(b"\xff.so")).write_text("text")
    done = with_plugins(tmp_path, VALUE, {"CPUGATE_DEBUG": "1"})
    assert done.stdout == "1 demo.x86-64.so\n"
    assert "demo.sse3.so: can't be loaded: undefined symbol: absent" in done.stderr

    good.unlink()
    message = failure(tmp_path, "cpugate.ops.demo.value()")
    for reason in ("truncated", "built for aarch64", "for windows", "no stamp", "undefined symbol"):
        assert reason in message


def test_a_family_of_only_damaged_files_is_named(tmp_path):
    (tmp_path / "demo.x86-64.so").write_bytes(b"\x7fELF\2\1")
    assert "demo.x86-64.so  truncated" in failure(tmp_path, "cpugate.ops.demo.value()")


def test_a_misspelt_operator_gets_a_suggestion(simd):
    assert "did you mean 'simd::dot'?" in failure(simd, "cpugate.ops.simd.dto")
    assert "did you mean 'simd'?" in failure(simd, "cpugate.ops.smid")
    assert with_plugins(simd, "print(hasattr(cpugate.ops, 'smid'))").stdout == "False\n"


def test_listing_opens_nothing(simd):
    code = """
import pydoc
print("dot" in dir(cpugate.ops.simd), dir(cpugate.ops), cpugate.ops.simd.dot.schema)
assert "simd::dot(f32[n] a, f32[n] b) -> f32" in pydoc.render_doc(cpugate.ops.simd)
print(mapped(folder))
"""
    assert (
        with_plugins(simd, code).stdout
        == "True ['simd'] simd::dot(f32[n] a, f32[n] b) -> f32\n[]\n"
    )


def test_a_later_source_serves_where_an_earlier_one_has_no_build(tmp_path):
    plugin(tmp_path / "first/demo.so", 1, "x86-64-v2")
    plugin(tmp_path / "second/demo.so", 2)
    path = {"CPUGATE_PATH": f"{tmp_path}/first:{tmp_path}/second"}
    assert with_plugins(tmp_path, VALUE, path).stdout == "1 demo.so\n"
    assert with_plugins(tmp_path, VALUE, {**path, "CPUGATE_MAX": "x86-64"}).stdout == "2 demo.so\n"
    fates = cli_json("why", "demo.value", env=path)["candidates"]
    assert [build["fate"] for build in fates] == ["chosen", "fallback"]


def test_the_current_folder_is_never_searched(tmp_path):
    plugin(tmp_path / "demo.so", 1)
    plugin(tmp_path / "trap/demo.so", 1)
    (tmp_path / "trap-1.dist-info").mkdir()
    (tmp_path / "trap-1.dist-info/METADATA").write_text("Name: trap\nVersion: 1\n")
    (tmp_path / "trap-1.dist-info/entry_points.txt").write_text("[cpugate.plugins]\ntrap = trap\n")
    assert "unknown namespace 'demo'" in failure("::", "cpugate.ops.demo", cwd=tmp_path)
    assert cli_json("ops", cwd=tmp_path)["operators"] == []
    assert cli_json("ops", env={"PYTHONPATH": tmp_path})["operators"][0]["name"] == "demo::value"


def test_entry_points_are_read_only_on_a_miss_and_run_no_code(tmp_path, simd):
    plugin(tmp_path / "pkg/native/demo.so", 7)
    (tmp_path / "pkg/__init__.py").write_text("raise SystemExit('imported')")
    for name, points in (
        ("a-1", "[cpugate.plugins]\nbroken"),
        ("pkg-1", "[cpugate.plugins]\nx = pkg.native"),
    ):
        (tmp_path / f"{name}.dist-info").mkdir()
        (tmp_path / f"{name}.dist-info/METADATA").write_text(f"Name: {name[:-2]}\nVersion: 1\n")
        (tmp_path / f"{name}.dist-info/entry_points.txt").write_text(points)
    code = """
import sys
cpugate.ops.simd.dot
print("importlib.metadata" in sys.modules, cpugate.ops.demo.value(), "pkg" in sys.modules)
"""
    assert with_plugins(simd, code, {"PYTHONPATH": tmp_path}).stdout == "False 7 False\n"


def test_a_package_can_name_its_own_folder(tmp_path):
    plugin(tmp_path / "demo.so", 5)
    code = f"cpugate.add_plugin_folder({str(tmp_path)!r}); print(cpugate.ops.demo.value())"
    assert with_plugins("", code).stdout == "5\n"


def test_a_file_that_changes_after_the_choice_is_judged_anew(tmp_path):
    plugin(tmp_path / "plugins/demo.x86-64.so", 1)
    plugin(tmp_path / "plugins/demo.x86-64-v2.so", 2, "x86-64-v2")
    fatal = plugin(tmp_path / "fatal.so", 3, "x86-64-v3", extra=AVX2_CONSTRUCTOR)
    code = f"""
op = cpugate.ops.demo.value
os.replace({str(fatal)!r}, folder + "/demo.x86-64-v2.so")
print(op())
"""
    assert with_plugins(tmp_path / "plugins", code, cpu="Nehalem").stdout == "1\n"


def test_why_agrees_with_the_loader(simd):
    env = {"CPUGATE_PATH": simd, "CPUGATE_MAX": "nehalem"}
    for name in ("simd", "simd.dot", "simd::dot"):
        found = cli_json("why", name, env=env)["candidates"]
        assert [(os.path.basename(build["path"]), build["fate"]) for build in found] == [
            ("simd.x86-64-v2.so", "chosen"),
            ("simd.x86-64.so", "fallback"),
            ("simd.x86-64-v3.so", "refused"),
            ("simd.x86-64-v4.so", "refused"),
        ]
    assert with_plugins(simd, DOT, env).stdout.split()[1:] == ["simd.x86-64-v2.so"]
    assert "CPUGATE_MAX takes it away" in cli("why", "simd", env=env).stdout
    assert cli("why", "nothing", env=env).returncode == 1


def test_amx_is_asked_for_at_load_and_not_at_scan(tmp_path, monkeypatch):
    from cpugate import _native
    from cpugate.cpu import host

    library(tmp_path / "tiles.amx.so", "x86-64", "-mamx-tile")
    library(tmp_path / "tiles.so")
    real = host.hardware_host()
    monkeypatch.setattr(host, "_detected", real.replace(features=real.features | {"amx_tile"}))
    requests = []
    monkeypatch.setattr(_native, "request_amx", lambda: requests.append(1))
    assert (cpugate.scan(tmp_path).exit_code, requests) == (0, [])
    assert cpugate.load_library("tiles", tmp_path)._name.endswith("tiles.amx.so")
    assert requests == [1]

    def refuse():
        raise OSError(22, "Invalid argument")

    monkeypatch.setattr(_native, "request_amx", refuse)
    assert cpugate.load_library("tiles", tmp_path)._name.endswith("tiles.so")


@pytest.mark.parametrize(
    "names",
    [
        ["calc.x86-64.so", "calc.x86-64-v2.so", "calc.x86-64-v3.so"],
        ["libcalc.so", "libcalc-nehalem.so", "libcalc-haswell.so"],
        ["calc.abi3.so", "calc_sse42.abi3.so", "calc_avx2.abi3.so"],
        ["libcalc.so.1", "libcalc_sse4_2.so.1", "calc.haswell-no-fma.so"],
    ],
)
def test_load_library_takes_any_member_of_the_family(tmp_path, names):
    for number, (name, level) in enumerate(zip(names, LEVELS, strict=False)):
        library(tmp_path / name, level, code=f"int level(void) {{ return {number}; }}")
    library(tmp_path / "calculus.so", "x86-64-v2", "-maes")
    code = f"""
for name in "calc", "libcalc", {names[2]!r}:
    print(cpugate.load_library(name, folder).level(), end=" ")
print(*mapped(folder))
"""
    assert with_plugins(tmp_path, code, cpu="Westmere").stdout == f"1 1 1 {names[1]}\n"


def test_an_unstamped_library_needs_permission_and_the_plainest_is_taken(tmp_path):
    for name in ("libcalc_avx2.so", "libcalc_sse2.so", "libcalc-haswell.so"):
        library(tmp_path / name, stamp=False)
    with pytest.raises(cpugate.IncompatibleError, match="pass allow_unstamped=True"):
        cpugate.find_library("calc", tmp_path)
    assert cpugate.find_library("calc", tmp_path, allow_unstamped=True).endswith("calc_sse2.so")
    library(tmp_path / "libcalc.x86-64.so")
    assert cpugate.find_library("calc", tmp_path, allow_unstamped=True).endswith("x86-64.so")


def test_permission_does_not_cover_damaged_or_foreign_files(tmp_path):
    whole = library(tmp_path / "calc.so", stamp=False)
    whole.write_bytes(whole.read_bytes()[:5000])
    compile_to(tmp_path / "calc.neon.so", PLAIN, cc="aarch64-linux-gnu-gcc", stamp=False)
    with pytest.raises(cpugate.IncompatibleError, match=r"(?s)aarch64.*truncated"):
        cpugate.load_library("calc", tmp_path, allow_unstamped=True)


def test_a_name_may_begin_with_lib_or_carry_a_version(tmp_path):
    for name in ("liblibrary.so", "libz.so", "libz.so.1", "libz.so.2.1", "my.lib.x86-64.so"):
        library(tmp_path / name)
    library(tmp_path / "library.cpython-311-x86_64-linux-gnu.so", "x86-64-v2")
    assert cpugate.find_library("my.lib", tmp_path).endswith("/my.lib.x86-64.so")
    assert cpugate.find_library("library", tmp_path).endswith("/liblibrary.so")
    assert cpugate.find_library("libz.so.2", tmp_path).endswith("/libz.so.2.1")


def test_a_missing_library_or_folder_is_named(tmp_path):
    library(tmp_path / "libcalc.so")
    with pytest.raises(cpugate.IncompatibleError, match="did you mean 'calc'"):
        cpugate.find_library("clac", tmp_path)
    with pytest.raises(cpugate.IncompatibleError, match="No such file"):
        cpugate.find_library("calc", tmp_path / "absent")


def test_the_mode_reaches_dlopen(tmp_path):
    library(tmp_path / "calc.so")
    code = """
import ctypes
cpugate.load_library("calc", folder, mode=ctypes.RTLD_GLOBAL)
print(ctypes.CDLL(None).answer())
"""
    assert with_plugins(tmp_path, code).stdout == "42\n"


def test_one_plugin_is_opened_among_many(tmp_path):
    first = plugin(tmp_path / "p000.so", 1, names=["p000::value"]).read_bytes()
    for number in range(1, 100):
        name = f"p{number:03}"
        (tmp_path / f"{name}.so").write_bytes(first.replace(b"p000::", f"{name}::".encode()))
    code = "print(cpugate.ops.p057.value(), *mapped(folder), len(dir(cpugate.ops)))"
    assert with_plugins(tmp_path, code).stdout == "1 p057.so 100\n"


def test_the_library_imports_no_command_line_and_no_decoder(simd):
    heavy = "{'click', 'rich', 'iced_x86', 'capstone', 'cpuinfo'}"
    code = f"{DOT}import sys; print(*{heavy} & set(sys.modules))"
    assert with_plugins(simd, code, {"CPUGATE_CACHE": "off"}).stdout.splitlines()[1] == ""


def test_a_failed_import_leaves_the_name_to_a_plain_one(tmp_path):
    library(tmp_path / "pkg/_core.x86-64-v2.abi3.so", "x86-64-v2")
    (tmp_path / "pkg/_core.py").write_text("kind = 'pure'")
    code = """
import json
for name in "pkg._core", "json":
    try: cpugate.import_module(name)
    except ImportError: print("refused", end=" ")
import pkg._core, json as again
print(pkg._core.kind, json is again)
"""
    done = with_plugins("", code, {"CPUGATE_MAX": "x86-64"}, cwd=tmp_path)
    assert done.stdout == "refused refused pure True\n"
