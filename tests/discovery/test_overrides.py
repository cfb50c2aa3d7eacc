"""One operator from several folders or packages, and a plugin that is rebuilt."""

import pytest

from support.specimens import failure, library, plugin, plugin_source, with_plugins
from support.tools import cli, cli_json, write_files

F, G = "demo::f(i32 n) -> i32", "demo::f(str s) -> i32"
DECLINING = "if (a[0].i32 < 8) return CPUGATE_DECLINED; r->i32 = 2"
DECLARED = 'CPUGATE_OVERRIDE(registry, "demo::f");'
CALLS = """
f = cpugate.ops.demo.f
print(f(8), f(7), f("text"))
with cpugate.limit("x86-64"):
    print(f(8), *f.kernels)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Each folder is an installed package too, once `installed` has named it."""
    site = tmp_path_factory.mktemp("site")
    base = {F: "r->i32 = 1", G: "r->i32 = 1"}
    other = {"demo::f(f32 x) -> f32": "r->f32 = 3"}
    for path, kernels, first in [
        ("base/demo.x86-64.so", base, ""),
        ("copy/demo.x86-64.so", {**base, F: DECLINING}, ""),
        ("changed/demo.x86-64.so", other, ""),
        ("undeclared/fast.x86-64-v2.so", {F: DECLINING}, ""),
        ("zippy/fast.x86-64-v2.so", {F: DECLINING}, DECLARED),
        ("wrong/fast.x86-64-v2.so", other, ""),
    ]:
        library(site / path, path.split(".")[1], code=plugin_source(kernels, first=first))
    return site


def path_of(site, *names):
    return ":".join(str(site / name) for name in names)


@pytest.mark.parametrize("names", [("undeclared", "base"), ("base", "zippy")])
def test_an_override_falls_through_when_it_declines_or_is_limited(site, names):
    path = path_of(site, *names)
    assert with_plugins(path, CALLS).stdout == "2 1 1\n1 x86-64\n"
    [listed] = cli_json("ops", env={"CPUGATE_PATH": path})["operators"]
    assert (listed["keys"], listed["schemas"]) == (["fast.x86-64-v2.so", "x86-64"], [F, G])
    candidates = cli_json("why", "demo::f", env={"CPUGATE_PATH": path})["candidates"]
    assert [candidate["fate"] for candidate in candidates] == ["chosen", "fallback"]
    assert cli("check", *path.split(":"), "-t", "nehalem").returncode == 0


def test_a_package_that_declares_an_override_wins_against_the_alphabet(site):
    for name in ("base", "zippy"):
        entry_points = f"[cpugate.plugins]\n{name} = {name}\n"
        write_files(site, {f"{name}-1.0.dist-info/entry_points.txt": entry_points})
    assert with_plugins("", CALLS, {"PYTHONPATH": site}).stdout == "2 1 1\n1 x86-64\n"


@pytest.mark.parametrize(("name", "is_read"), [("base", False), ("undeclared", True)])
def test_packages_are_read_only_if_a_named_folder_leaves_some_cpu_out(site, name, is_read):
    code = (
        "import sys; cpugate.ops.demo.f(8); print('cpugate.discovery.entry_points' in sys.modules)"
    )
    assert with_plugins(site / name, code).stdout == f"{is_read}\n"


def test_a_schema_never_depends_on_the_cpu(site):
    path = path_of(site, "wrong", "base")
    for cpu in ("x86-64", "x86-64-v2"):
        message = failure(path, "cpugate.ops.demo.f", env={"CPUGATE_MAX": cpu})
        assert message.startswith("SchemaError demo::f has two different signatures")
    report = cli_json("check", *path.split(":"), "-t", "nehalem")
    assert [problem["code"] for problem in report["problems"]] == ["operator-mismatch"]


def test_a_newer_copy_of_a_plugin_hides_the_older(site):
    declined = failure(path_of(site, "copy", "base"), "cpugate.ops.demo.f(7)")
    assert "every kernel declined the call (x86-64)" in declined
    code = "print(cpugate.ops.demo.f(0.5), *cpugate.ops.demo.f.kernels)"
    assert with_plugins(path_of(site, "changed", "base"), code).stdout == "3.0 x86-64\n"
    why = cli_json("why", "demo::f", env={"CPUGATE_PATH": path_of(site, "copy", "base")})
    assert [candidate["fate"] for candidate in why["candidates"]] == ["chosen", "shadowed"]
    assert cli("check", site / "changed", site / "base", "-t", "x86-64").returncode == 0


def test_builds_may_name_a_dimension_differently(tmp_path):
    for level, name in (("x86-64", "n"), ("x86-64-v2", "length")):
        kernels = {f"demo::f(f32[{name}] x) -> i64": "r->i64 = a[0].array.length"}
        library(tmp_path / f"demo.{level}.so", level, code=plugin_source(kernels))
    code = """import array
print([kernel(array.array("f", [0, 0])) for kernel in cpugate.ops.demo.f.kernels.values()])"""
    assert with_plugins(tmp_path, code).stdout == "[2, 2]\n"


def test_a_new_operator_of_a_rebuilt_plugin_needs_a_restart(tmp_path):
    path = plugin(tmp_path / "plugins/demo.x86-64.so", 1)
    rebuilt = plugin(tmp_path / "new.so", 2, names=["demo::value", "demo::new"])
    steps = f"cpugate.ops.demo.value(), os.replace({str(rebuilt)!r}, {str(path)!r})"
    message = failure(path.parent, f"{steps}, cpugate.ops.demo.new()")
    assert "restart Python to call demo::new" in message and "CPU" not in message


def test_builds_that_disagree_on_their_shared_state_do_not_both_load(tmp_path):
    for level, size in (("x86-64", 8), ("x86-64-v2", 16)):
        share = f"cpugate_shared_state(registry, {size}, NULL);"
        source = plugin_source({F: DECLINING}, first=share)
        library(tmp_path / f"demo.{level}.so", level, code=source)
    code = """
cpugate.ops.demo.f(8)
try:
    with cpugate.limit("x86-64"): cpugate.ops.demo.f(8)
except cpugate.IncompatibleError as error: print(error)"""
    assert "has 8 bytes, and another build's has 16" in with_plugins(tmp_path, code).stdout
