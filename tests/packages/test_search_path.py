"""What is judged is what Python would import. A real interpreter's `sys.path` is the judge."""

import json
import sys
from pathlib import Path

import pytest

from cpugate.packages.environment import read_environment
from cpugate.packages.interpreters import locate
from support.deployed import written
from support.specimens import library
from support.tools import cli_json, run, write_files


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    return library(tmp_path_factory.mktemp("built") / "fast.so", "x86-64-v3")


def venv(folder, *options):
    run(sys.executable, "-m", "venv", "--without-pip", *options, folder)
    return next(folder.glob("lib/*/site-packages"))


def record(site, name, version, *files):
    about = {"METADATA": f"Name: {name}\nVersion: {version}\n", "RECORD": ",,\n".join([*files, ""])}
    write_files(site / f"{name}-{version}.dist-info", about)


def failing(*arguments, **options):
    report = cli_json(*arguments, "-t", "nehalem", **options)
    assert report["verdict"] == "incompatible"
    return [package["name"] for package in report["packages"]]


def test_the_search_path_is_pythons_own(tmp_path, monkeypatch):
    site = venv(tmp_path / "env", "--system-site-packages")
    below = venv(tmp_path / "below")
    user = tmp_path / "user" / site.relative_to(tmp_path / "env")
    for folder in (user, site / "near", tmp_path / "far", tmp_path / "first", tmp_path / "deep"):
        folder.mkdir(parents=True)
    layered = f"import site; site.addsitedir({str(below)!r})"
    write_files(site, {"a.pth": f"# far\nnear\n{tmp_path}/far \nabsent\n", "b.pth": layered})
    write_files(below, {"c.pth": str(tmp_path / "deep")})
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "first"))
    python = tmp_path / "env/bin/python"
    expected = map(Path, run(python, "-c", "import sys; print(*sys.path)").stdout.split())
    found = read_environment(locate(str(python))).search_path
    assert [folder for folder in found if tmp_path in folder.parents] == [
        folder for folder in expected if tmp_path in folder.parents
    ]


@pytest.mark.parametrize("kind", ["pth", "editable"])
def test_a_package_outside_its_site_is_judged(tmp_path, fast, kind):
    site = venv(tmp_path / "env")
    written(tmp_path / "project/own/_core.so", fast)
    record(site, "own", "1", "own.pth")
    if kind == "pth":
        write_files(site, {"own.pth": str(tmp_path / "project")})
    else:
        origin = {"url": (tmp_path / "project").as_uri(), "dir_info": {"editable": True}}
        write_files(site, {"own-1.dist-info/direct_url.json": json.dumps(origin)})
    assert failing("check", tmp_path / "env") == ["own"]
    assert failing("doctor", "own", "--python", tmp_path / "env") == ["own"]


def test_a_subpackage_is_not_taken_for_a_builds_leftovers(tmp_path, fast):
    site = venv(tmp_path / "env")
    written(tmp_path / "project/target/release/old.so", fast)
    written(tmp_path / "project/own/target/_core.so", fast)
    write_files(tmp_path / "project", {"own/target/__init__.py": ""})
    write_files(site, {"own.pth": str(tmp_path / "project")})
    files = cli_json("check", tmp_path / "env", "-t", "nehalem")["files"]
    assert [Path(file["path"]).name for file in files if "project" in file["path"]] == ["_core.so"]


def test_a_copy_on_the_python_path_is_judged(tmp_path, fast):
    record(venv(tmp_path / "env"), "own", "1")
    written(tmp_path / "first/own/_core.so", fast)
    env = {"PYTHONPATH": tmp_path / "first"}
    assert failing("doctor", "own", "--python", tmp_path / "env", env=env) == ["own"]
    failing("doctor", "--python", tmp_path / "env", env=env)


@pytest.mark.parametrize(
    ("pips", "systems"),
    [
        ("local/lib/python3.11/dist-packages", "lib/python3/dist-packages"),
        ("local/lib64/python3.11/site-packages", "lib64/python3.11/site-packages"),
    ],
    ids=["Debian", "Fedora"],
)
def test_pips_copy_comes_before_the_systems(tmp_path, pips, systems):
    record(tmp_path / systems, "own", "1")
    record(tmp_path / pips, "own", "2")
    (package,) = read_environment(locate(str(tmp_path))).named("own")
    assert package.version == "2"
