"""`cpugate doctor`, and `check` on installed trees, judged by QEMU."""

import json
import re
import sys

import pytest

import cpugate
from cpugate.cli.rendering.table import MOST_FILES
from support.deployed import AVX2, SUFFIX, install, module, package, written
from support.specimens import dll, dylib, library
from support.tools import cli, cli_json, run, tool, write_files

USER = "int answer(void); int ask(void) { return answer(); }\n"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment with a package of each kind."""
    work = tmp_path_factory.mktemp("doctor")
    run(sys.executable, "-m", "venv", "--without-pip", work / "venv")

    def native(name, top, extra=(), **code):
        core = module(work / f"{name}.so", **code)
        return package(work, name, {f"{top}/_core{SUFFIX}": core, **dict(extra)})

    run("ar", "rc", work / "libx.a", library(work / "x.o", "haswell", "-c", stamp=False))
    strays = {
        "fine/t64.exe": dll(work / "t.exe", "-mavx2", code="main(){}", stamp=False, shared=False),
        "fine/attach.dylib": dylib(work / "a.dylib", "arm64", stamp=False),
        "fine/libx.a": work / "libx.a",
    }
    wheels = [
        native("early_runtime", "_early", at_import=AVX2),
        package(
            work, "early", {"early.py": b"from _early import _core"}, requires=["early-runtime"]
        ),
        native("late_bloomer", "late", in_call=AVX2),
        native("fine", "fine", strays),
    ]
    install(work / "venv/bin/python", *wheels)
    return work / "venv/bin/python"


def rows(done):
    return [re.split(r"  +", line) for line in done.stdout.split("\n\n")[1].splitlines()[1:]]


def test_only_what_fails_is_named_and_qemu_agrees(python):
    done = cli("doctor", "--python", python, "--target", "kvm64")
    assert done.returncode == 1
    assert done.stdout.startswith("2 of 4 packages can't run on kvm64 (x86-64)\n")
    assert rows(done) == [
        ["early_runtime", "1.0", "x86-64-v3", "at import"],
        ["late_bloomer", "1.0", "x86-64-v3", "in a call"],
    ]
    assert "may crash too: early." in done.stdout and "virtual CPU" in done.stdout
    prose = [line for line in done.stdout.splitlines() if " install " not in line]
    assert max(map(len, prose)) < 80  # a command stays whole, to be copied
    assert not re.search("family|stamp|closure|inferred|verdict", done.stdout)

    def survives(code):
        return not run(
            tool("qemu-x86_64"), "-cpu", "kvm64", python, "-c", code, check=False
        ).returncode

    assert not survives("import early") and survives("from fine._core import work; work()")
    assert survives("import late._core") and not survives("from late._core import work; work()")


def test_all_being_well_it_prints_one_line(python):
    done = cli("doctor", "--python", python, "-t", "haswell")
    assert (done.returncode, done.stdout) == (0, "All 4 packages can run on haswell (x86-64-v3)\n")


@pytest.mark.parametrize(
    ("name", "failing"),
    [("Late-Bloomer", ["late_bloomer"]), ("late", ["late_bloomer"]), ("early", ["early_runtime"])],
)
def test_a_name_is_a_packages_or_an_imports_and_brings_in_what_it_needs(python, name, failing):
    done = cli("doctor", name, "--python", python, "-t", "nehalem")
    assert [row[0] for row in rows(done)] == failing and "virtual" not in done.stdout


def test_a_fleet_the_evidence_and_json(python):
    fleet = ["-t", "nehalem", "-t", "ivybridge", "-t", "haswell"]
    done = cli("doctor", "--python", python, *fleet, "--verbose")
    assert (
        "can't run on nehalem, ivybridge\n" in done.stdout and "can run on haswell" in done.stdout
    )
    assert "vpaddd" in done.stdout and "PyInit__core" in done.stdout
    packages = cli_json("doctor", "--python", python.parent.parent, *fleet)["packages"]
    assert [found["verdict"] for found in packages] == [
        "incompatible",
        "compatible",
        "incompatible",
    ]


def test_wrong_input_is_named(python):
    done = cli("doctor", "fien", "--python", python)
    assert done.returncode == 2 and "'fien'" in done.stderr and "fine" in done.stderr
    assert "no such interpreter" in cli("doctor", "--python", "/no/python").stderr


def test_an_empty_environment_passes(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    assert any(tmp_path.glob("**/*.exe")), "pip's launchers are what this is about"
    for arguments in (["check", tmp_path], ["check", *tmp_path.glob("lib/*/site-packages")]):
        assert cli(*arguments).returncode == cli(*arguments, "-t", "kvm64").returncode == 0
    done = cli("doctor", "--python", tmp_path / "bin/python")
    assert (done.returncode, done.stdout.count("\n")) == (0, 1)


def test_conda_editable_and_unlisted_files_are_judged(tmp_path):
    site = "env/lib/python3.11/site-packages"
    library(tmp_path / "env/lib/libblas.so", "x86-64-v3")
    record = {"name": "blas", "version": "3", "files": ["lib/libblas.so"]}
    origin = {"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}}
    files = {
        "env/conda-meta/blas-3-0.json": json.dumps(record),
        f"{site}/mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        f"{site}/mine-1.dist-info/direct_url.json": json.dumps(origin),
    }
    write_files(tmp_path, files)
    module(tmp_path / f"project/src/mine/_core{SUFFIX}", at_import=AVX2)
    module(tmp_path / f"{site}/copied/_core{SUFFIX}", at_import=AVX2)
    done = cli("doctor", "--python", tmp_path / "env", "-t", "nehalem")
    assert [row[0] for row in rows(done)] == ["blas", "copied", "mine"]


@pytest.mark.parametrize("name", ["thing", "other[fast]", "unrecorded", "loose"])
def test_a_name_reaches_its_code_however_it_was_installed(tmp_path, name):
    site = tmp_path / "base/lib/python3.11/site-packages"
    files = {
        "thing-1.dist-info/METADATA": "Name: thing\nRequires-Dist: thing-binary; extra == 'b'",
        "other-1.dist-info/METADATA": 'Name: other\nRequires-Dist: Unrecorded; extra == "fast"',
        "thing_binary-1.dist-info/METADATA": "Name: thing-binary",
        "thing_binary-1.dist-info/RECORD": "a/_core.so,,",
        "unrecorded-1.egg-info/PKG-INFO": "Name: unrecorded",
        "unrecorded-1.egg-info/top_level.txt": "b",
    }
    write_files(site, files)
    for folder in ("a", "b", "loose"):
        library(site / folder / "_core.so", "x86-64-v3")
    settings = f"home = {tmp_path}/base/bin\ninclude-system-site-packages = true"
    write_files(tmp_path, {"venv/pyvenv.cfg": settings})
    done = cli("doctor", name, "--python", tmp_path / "venv", "-t", "nehalem")
    assert (done.returncode, len(rows(done))) == (1, 1)


def test_a_package_for_the_wrong_machine_fails_and_a_prebuilt_addon_does_not(tmp_path):
    arm = library(tmp_path / "arm.so", "armv8-a", cc=tool("aarch64-linux-gnu-gcc"))
    modules = tmp_path / "app/node_modules"
    write_files(modules, {"a/package.json": '{"name": "a", "version": "1"}'})
    written(modules / "a/prebuilds/linux-arm64/a.node", arm)
    library(modules / "a/prebuilds/linux-x64/a.node")
    dll(modules / "a/prebuilds/win32-x64/a.node", stamp=False)
    assert cpugate.scan(modules).exit_code == 0
    name = "b/_core.cpython-311-aarch64-linux-gnu.so"
    files = {"b-1.dist-info/METADATA": "Name: b\nVersion: 1", "b-1.dist-info/RECORD": f"{name},,"}
    write_files(tmp_path / "app", files)
    written(tmp_path / "app" / name, arm)
    assert cpugate.scan(tmp_path / "app").exit_code == 1


@pytest.mark.parametrize("count", [MOST_FILES, MOST_FILES + 1])
def test_a_large_report_is_by_package_with_failures_last(tmp_path, count):
    missing = library(tmp_path / "libgone.so", "x86-64", "-Wl,-soname,libgone.so")
    plain = library(tmp_path / "plain.so", "x86-64", missing, code=USER)
    (out := tmp_path / "out").mkdir()
    package(out, "bad", {"a.so": library(tmp_path / "fast.so", "x86-64-v3")})
    package(out, "good", {f"part{number}.so": plain for number in range(count - 1)})
    lines = cli("check", out, "-t", "nehalem").stdout.splitlines()
    (warning,) = [line for line in lines if "libgone.so" in line]
    assert f"and so for {count - 2} more" in warning
    assert (len(lines) < 15) == (count > MOST_FILES)
    if count > MOST_FILES:
        assert lines[-4] == "bad 1.0 on nehalem:" and "avx2" in lines[-3]
        assert cli("check", out, "-t", "nehalem", "--verbose").stdout.count("good") >= count


@pytest.mark.parametrize(
    ("installer", "command"),
    [
        ("pip", "pip install --force-reinstall --no-deps --no-binary 'a; b' 'a; b==1'"),
        ("uv", "uv pip install --force-reinstall --no-deps --no-binary 'a; b' 'a; b==1'"),
        ("conda", "conda search 'a; b'"),
    ],
)
def test_the_way_out_is_for_the_packages_installer_and_stays_text(tmp_path, installer, command):
    site = tmp_path / "lib/python3.11/site-packages"
    files = {"METADATA": "Name: a; b\nVersion: 1", "RECORD": "a.so,,", "INSTALLER": installer}
    write_files(site / "a-1.dist-info", files)
    library(site / "a.so", "x86-64-v3")
    assert f"\n  {command}\n" in cli("doctor", "--python", tmp_path, "-t", "nehalem").stdout


@pytest.mark.parametrize(
    ("code", "moment"),
    [
        ({"at_import": AVX2}, "at import"),
        ({"at_import": f"if (time(0) == 5) {AVX2}"}, "perhaps at import"),
        ({"in_call": AVX2}, "in a call"),
    ],
)
def test_at_import_means_that_protect_refuses_it(tmp_path, code, moment):
    site = tmp_path / "lib/python3.11/site-packages"
    module(site / f"_core{SUFFIX}", **code)
    (row,) = rows(cli("doctor", "--python", tmp_path, "-t", "nehalem"))
    assert row[-1] == moment
    program = "import cpugate; cpugate.protect(); import _core"
    done = run(sys.executable, "-c", program, cwd=site, env={"CPUGATE_MAX": "nehalem"}, check=False)
    assert ("IncompatibleError" in done.stderr) == (moment == "at import")
