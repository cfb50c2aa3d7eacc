"""Locks and projects, taken as they are."""

import pytest
from uv import find_uv_bin

from cpugate.errors import ConfigError
from support.deployed import package
from support.indexes import digest, installed, only_index, taken
from support.tools import run, write_files

X86, ARM = "manylinux2014_x86_64", "manylinux2014_aarch64"


@pytest.fixture
def index(tmp_path, monkeypatch):
    yield from only_index(tmp_path / "index", monkeypatch)


def pylock(folder, wheel, head=""):
    path = folder / "pylock.toml"
    package = f'{{name = "core", version = "1", wheels = [{{{wheel}}}]}}'
    path.write_text(f'lock-version = "1.0"\ncreated-by = "test"\n{head}\npackages = [{package}]')
    return path


def hashes(path, algorithm="sha256"):
    return 'hashes = {{{} = "{}"}}'.format(*digest(path, algorithm).split(":"))


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
def test_a_wheel_that_is_pinned_by_its_url_is_not_swapped(index, tmp_path, algorithm):
    index.wheel("core", "1")
    own = package(index.folder / "own", "core", {"private.py": b""}, "1", "any")
    blob = own.rename(own.with_name("blob"))
    wheel = f'name = "{own.name}", url = "{index.url}/own/blob", {hashes(blob, algorithm)}'
    (found,) = installed(pylock(tmp_path, wheel))
    assert found.wheel_path.read_bytes() == blob.read_bytes()
    blob.unlink()
    with pytest.raises(ConfigError, match="HTTP 404"):
        installed(tmp_path / "pylock.toml")


def test_the_users_index_stands_in_for_a_url_if_it_has_the_same_bytes(index, tmp_path):
    wheel = index.wheel("core", "1")
    lock = pylock(tmp_path, f'url = "{index.url}/gone/{wheel.name}", {hashes(wheel)}')
    assert taken(lock) == {wheel.name}


@pytest.mark.parametrize(
    "head", ["environments = [\"sys_platform == 'darwin'\"]", "requires-python = '>=3.99'"]
)
def test_a_lock_for_another_machine_gives_no_wheel(index, tmp_path, head):
    wheel = index.wheel("core", "1")
    (found,) = installed(pylock(tmp_path, f'path = "{wheel}", {hashes(wheel)}', head))
    assert "can't be installed there" in found.release.problem


def test_a_uv_lock_gives_what_uv_would_install(index, tmp_path):
    x86, arm = index.wheel("core", "1", tag=X86), index.wheel("core", "1", tag=ARM)
    tool, only_arm = index.wheel("tool", "1"), index.wheel("helper", "1")
    index.wheel("optional", "1")
    local = package(tmp_path / "vendor", "local", {}, "1", "any")
    project = f"""
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["core", "helper; platform_machine == 'aarch64'", "local"]
optional-dependencies.more = ["optional"]
[dependency-groups]
dev = ["tool"]
[tool.uv]
environments = ["platform_machine != 'ppc64le'"]
sources.local.path = "vendor/{local.name}"
"""
    write_files(tmp_path, {"pyproject.toml": project, "uv.toml": ""})
    run(find_uv_bin(), "lock", cwd=tmp_path)
    (tmp_path / "uv.toml").write_text("required-version = '==0.1'")
    index.wheel("core", "2")
    everywhere = {tool.name, local.name}
    assert taken(tmp_path / "uv.lock") == {x86.name, *everywhere}
    on_arm = taken(tmp_path / "pyproject.toml", target="graviton2")
    assert on_arm == {arm.name, only_arm.name, *everywhere}
    assert taken(tmp_path / "uv.lock", target="power9le") == {""}


def test_a_poetry_lock_gives_the_files_that_it_lists(index, tmp_path):
    def entry(name, *files, more=""):
        listed = ", ".join(f'{{file = "{file.name}", hash = "{digest(file)}"}}' for file in files)
        return f'[[package]]\nname = "{name}"\nversion = "1"\nfiles = [{listed}]\n{more}\n'

    x86, arm = index.wheel("core", "1", tag=X86), index.wheel("core", "1", tag=ARM)
    index.wheel("core", "1", tag="manylinux_2_28_x86_64")  # uploaded after the lock was made
    tool = index.wheel("tool", "1")
    only_main = 'groups = ["main", "dev"]\nmarkers = {main = "os_name == \'nt\'"}'
    on_request = 'groups = ["main"]\noptional = true\nmarkers = "extra == \'more\'"'
    lock = entry("core", arm, x86) + entry("tool", tool, more=only_main)
    lock += entry("optional", index.wheel("optional", "1"), more=on_request)
    lock += entry("source", index.sdist("source", "1"))
    lock += entry("cloned", more='source = {type = "git", url = "cloned.git"}')
    lock += '[metadata]\nlock-version = "2.1"'
    assert taken(tmp_path / "poetry.lock", lock) == {x86.name, tool.name, "source 1", "cloned 1"}


@pytest.mark.parametrize(
    ("pythons", "minors"),
    [
        ("*", [10, 11, 12]),
        ("^3.11", [11, 12]),
        ("~3.11", [11]),
        ("3.11.*", [11]),
        (">= 3.10, != 3.11.*, <4.0", [10, 12]),
        (">=3.9,<3.11 || ^3.12.1", [10, 12]),
    ],
)
def test_a_poetry_lock_is_only_for_its_own_pythons(index, tmp_path, pythons, minors):
    path = tmp_path / "poetry.lock"
    path.write_text(f'[metadata]\npython-versions = "{pythons}"')
    assert [minor for minor in (10, 11, 12) if not installed(path, python=(3, minor))] == minors


def test_a_project_is_resolved_for_its_own_python(index, tmp_path):
    wheels = index.wheel("app", "1", "core"), index.wheel("core", "1")
    project = '[project]\nname = "own"\nrequires-python = ">=3.12"\ndependencies = ["app"]'
    path = tmp_path / "pyproject.toml"
    assert taken(path, project, python=(3, 12)) == {wheel.name for wheel in wheels}
    assert taken(path, python=(3, 11)) == {""}
