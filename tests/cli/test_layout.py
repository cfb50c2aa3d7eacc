"""Reports stay within 100 columns, and say each thing once."""

import re
import sys
from xml.etree import ElementTree

import pytest

from cpugate.cli.rendering import table
from cpugate.cli.rendering.layout import WIDTH, wrapped
from cpugate.formats.demangle import LONGEST_NAME, short_name
from support.deployed import AVX2, SUFFIX, module, written
from support.tools import cli, compile_to, run, write_files

FLEET = ["kvm64", "qemu64", "nehalem", "sandybridge", "haswell", "skylake-avx512", "zen2", "zen4"]
LONG = "a-folder-with-a-long-name/" * 5
TEMPLATES = f"""
#include <map>
#include <string>
#include <vector>
namespace geometry::detail {{
template <class T> __attribute__((noipa)) void accumulate_rows(T &) {{ {AVX2} }}
}}
__attribute__((constructor)) static void start() {{
    std::map<std::string, std::vector<std::string>> rows;
    geometry::detail::accumulate_rows(rows);
}}"""
GUARDED = f'void f(void) {{ if (__builtin_cpu_supports("avx2")) {AVX2} }}'


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    work = tmp_path_factory.mktemp("layout")
    return {
        "bad": compile_to(work / "b.so", TEMPLATES, cc="g++", suffix=".cpp", stamp=False),
        "guarded": compile_to(work / "g.so", GUARDED, stamp=False),
        "module": module(work / "m.so", at_import=AVX2),
    }


def targets(names):
    return [word for name in names for word in ("--target", name)]


def widest(done):
    """A command stays whole, to be copied."""
    return max(len(line) for line in done.stdout.splitlines() if " --no-binary " not in line)


@pytest.mark.parametrize("options", [["-t", "kvm64"], targets(FLEET[::3]), [*targets(FLEET), "-v"]])
def test_long_paths_and_names_fit_and_no_name_is_broken(binaries, tmp_path, options):
    written(tmp_path / LONG / "libgeometry.so", binaries["bad"])
    written(tmp_path / "libsafe.so", binaries["guarded"])
    done = cli("check", tmp_path, *options)
    assert done.returncode == 1 and widest(done) <= WIDTH
    assert "geometry::detail::accumulate_rows" in done.stdout and "allocator" not in done.stdout
    assert "libgeometry.so" in done.stdout


def test_copies_and_targets_that_fail_alike_stand_once(binaries, tmp_path):
    for folder in "abcd":
        written(tmp_path / folder / "tool.so", binaries["bad"])
    written(tmp_path / "e/tool.so", binaries["guarded"])
    done = cli("check", ".", *targets(["kvm64", "nehalem", "haswell"]), cwd=tmp_path)
    rows = [re.split("  +", line) for line in done.stdout.splitlines()[1:3]]
    assert rows == [
        ["a/tool.so (and 3 copies)", "incompatible", "incompatible", "ok"],
        ["e/tool.so", "ok", "ok", "ok"],
    ]
    assert done.stdout.count("avx2: `vpaddd") == 1


@pytest.mark.parametrize("more", [0, 1])
def test_guards_are_listed_for_a_few_files_and_counted_for_more(binaries, tmp_path, more):
    count = table.MOST_GUARDED_FILES + more
    for number in range(count):
        written(tmp_path / f"lib{'abcd'[number]}.so", binaries["guarded"])
    text = cli("check", tmp_path, "-t", "nehalem").stdout
    assert text.count(".so: behind checks: ") == (0 if more else count)
    assert (f"in {count} files is behind checks" in text) == bool(more)


@pytest.mark.parametrize("more", [0, 1])
def test_a_row_stands_for_a_package_once_there_are_several(binaries, tmp_path, more):
    for number in range(table.MOST_PACKAGES + more):
        folder = tmp_path / f"node_modules/p{number}"
        write_files(folder, {"package.json": f'{{"name": "p{number}", "version": "1"}}'})
        written(folder / "addon.node", binaries["guarded"])
    assert cli("check", tmp_path, "-t", "kvm64").stdout.startswith("package ") == bool(more)


def test_only_what_is_too_long_is_wrapped_or_shortened():
    assert wrapped("x" * 50 + " " + "y" * 49) == ["x" * 50 + " " + "y" * 49]
    assert wrapped("x" * 50 + " " + "y" * 50) == ["x" * 50, "y" * 50]
    name = "f" * (LONGEST_NAME - len("(int)"))
    assert short_name(f"_Z{len(name)}{name}i") == f"{name}(int)"
    assert short_name(f"_Z{len(name) + 1}{name}fi") == f"{name}f"


@pytest.fixture
def environment(binaries, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    for name, top in (("Big_One", "big"), ("small", "small")):
        paths = [f"{top}/part{number}/_core{SUFFIX}" for number in range(20)]
        for path in paths:
            written(site / path, binaries["module"])
        written(site / top / "libgeometry.so", binaries["bad"])
        record = "".join(f"{path},,\n" for path in (*paths, f"{top}/libgeometry.so"))
        about = f"Name: {name}\nVersion: 1\n"
        write_files(site / f"{name}-1.dist-info", {"METADATA": about, "RECORD": record})
    return ["doctor", "--python", tmp_path / "env", "--target", "kvm64"]


def test_doctors_evidence_is_short(environment):
    done = cli(*environment, "--verbose")
    assert widest(done) <= WIDTH and len(done.stdout.splitlines()) < 45
    assert "geometry::detail::accumulate_rows" in done.stdout and "19 more files" in done.stdout


def test_doctor_ignores_a_package_by_any_of_its_names_and_says_so(environment):
    for name in ("big-one", "big", "B*"):
        done = cli(*environment, "--ignore", name)
        assert done.stdout.startswith("1 of 1 package can't") and "Ignored: Big_One." in done.stdout
    assert cli(*environment, "--ignore", "*", "--ignore", "absent").returncode == 0


def test_doctor_has_the_formats_of_check(environment, tmp_path):
    summary = tmp_path / "summary.md"
    options = ["--format", "github", "--junit", tmp_path / "r.xml"]
    done = cli(*environment, *options, env={"GITHUB_STEP_SUMMARY": summary})
    assert done.returncode == 1 and "2 of 2 packages can't run" in done.stdout
    assert "::error file=" in done.stdout and "incompatible on kvm64" in summary.read_text()
    printed = ElementTree.fromstring(cli(*environment, "--format", "junit").stdout)
    assert printed.get("failures") == ElementTree.parse(tmp_path / "r.xml").getroot().get(
        "failures"
    )
    assert printed.get("failures") == "42"
