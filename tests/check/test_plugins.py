"""Plugins that compile, and can't work: `check` and `build` refuse them."""

import re
import sys

import pytest

import cpugate
from support.specimens import codes, failure, library, plugin, plugin_source, wheel, with_plugins
from support.tools import cli, run

ONE = {"demo::value() -> i32": "r->i32 = 1"}
CALL = "cpugate.ops.demo.value()"


def build(folder, source, *flags, targets=("x86-64",)):
    (folder / "demo.c").write_text(source)
    options = [f"--target={target}" for target in targets]
    return cli("build", folder / "demo.c", "--out", folder / "out", *options, "--", *flags)


@pytest.mark.parametrize("is_optional", [False, True])
def test_an_operator_that_the_target_gets_from_no_build(tmp_path, is_optional):
    note = 'CPUGATE_OPTIONAL(registry, "demo::fast");' if is_optional else ""
    plugin(tmp_path / "demo.x86-64.so", 1)
    source = plugin_source({**ONE, "demo::fast()": ""}, first=note)
    library(tmp_path / "demo.x86-64-v3.so", "x86-64-v3", code=source)
    report = cpugate.scan(tmp_path, target=["nehalem", "haswell"])
    found = [(problem.code, problem.target) for problem in report.problems]
    assert found == ([] if is_optional else [("operator-missing", "nehalem")])
    assert report.exit_code == (not is_optional)


def test_an_undefined_function_fails_the_build_and_the_check(tmp_path):
    source = "int helper(void);\n" + plugin_source({"demo::value() -> i32": "r->i32 = helper()"})
    done = build(tmp_path, source)
    assert (done.returncode, "it uses helper" in done.stderr) == (1, True)
    assert list((tmp_path / "out").iterdir()) == []
    path = library(tmp_path / "by_hand/demo.so", code=source)
    assert "undefined symbol: helper" in failure(path.parent, CALL)
    assert "undefined-symbol" in codes(cpugate.scan(path, target="x86-64"))


@pytest.mark.parametrize(("function", "status"), [("answer", 0), ("question", 1)])
def test_a_function_may_come_from_a_linked_library(tmp_path, function, status):
    helper = library(tmp_path / "libhelper.so")
    kernels = {"demo::value() -> i32": f"r->i32 = {function}()"}
    source = f"int {function}(void);\n{plugin_source(kernels)}"
    assert build(tmp_path, source, "-Wl,--no-as-needed", helper).returncode == status
    path = library(
        tmp_path / "by_hand/demo.so", "x86-64", "-Wl,--no-as-needed", helper, code=source
    )
    assert ("undefined-symbol" in codes(cpugate.scan(path, target="x86-64"))) == bool(status)


def test_what_python_has_loaded_or_is_weak_is_not_undefined(tmp_path):
    body = "r->f64 = cbrt(a[0].f64) + (hook ? hook() : 0)"
    extra = "#include <math.h>\nint hook(void) __attribute__((weak));\n"
    library(tmp_path / "demo.so", code=extra + plugin_source({"demo::root(f64 x) -> f64": body}))
    assert with_plugins(tmp_path, "print(cpugate.ops.demo.root(8))").stdout == "2.0\n"
    assert cpugate.scan(tmp_path, target="x86-64").exit_code == 0


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('CPUGATE_OP(registry, "demo::value() -> i32", k0);', "is defined twice"),
        ('CPUGATE_OP(registry, "demo::value() -> i64", k0);', "differ in their parameters' types"),
        (
            '\n#ifdef __SSE4_2__\nCPUGATE_OP(registry, "demo::value(i8 x)", k0);\n#endif\n',
            "no such overload in demo.x86-64.so",
        ),
        ('CPUGATE_DOC(registry, "demo::valu", "A slip.");', "names demo::valu"),
    ],
)
def test_definitions_that_contradict_each_other_fail_the_build(tmp_path, second, message):
    done = build(tmp_path, plugin_source(ONE, first=second), targets=("x86-64", "x86-64-v2"))
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(("package", "status"), [("demo", 0), ("demo.native", 1), ("", 1)])
def test_a_wheels_entry_point_must_lead_to_a_library(tmp_path, package, status):
    members = {
        "demo/demo.so": plugin(tmp_path / "demo.so", 1),
        "demo/native/__init__.py": b"",
        "demo-1.0.dist-info/entry_points.txt": f"[cpugate.plugins]\nd = {package}\n".encode(),
    }
    report = cpugate.scan(wheel(tmp_path, "linux_x86_64", members), target="x86-64")
    assert (report.exit_code, "entry-point" in codes(report)) == (status, bool(status))


def test_the_target_host_is_the_best_level_that_runs_here(tmp_path):
    listed = run("/lib64/ld-linux-x86-64.so.2", "--help").stdout
    best = max(["x86-64", *re.findall(r"(x86-64-v\d) \(supported", listed)])
    done = build(tmp_path, plugin_source(ONE), targets=["host"])
    assert done.stdout == f"{tmp_path}/out/demo.{best}.so\n"


@pytest.mark.parametrize("is_plugin", [True, False])
def test_a_wheel_of_plugins_alone_suits_any_python(tmp_path, is_plugin):
    (tmp_path / "k.c").write_text(plugin_source(ONE) if is_plugin else "int k;")
    (tmp_path / "setup.py").write_text("""
from setuptools import setup
from cpugate.build.setuptools import MultiLibrary
setup(name="demo", ext_modules=[MultiLibrary("demo.k", ["k.c"], targets=["x86-64"])])""")
    run(sys.executable, "setup.py", "bdist_wheel", cwd=tmp_path)
    [built] = (tmp_path / "dist").iterdir()
    assert built.name.endswith("-py3-none-linux_x86_64.whl") == is_plugin
