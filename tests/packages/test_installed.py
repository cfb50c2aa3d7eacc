"""Which package owns a file, in environments that real installers made; and demangling."""

import os
import re
import sys
import zipfile
from pathlib import Path

import pytest

from cpugate.formats.demangle import demangle
from cpugate.packages.installed import python_packages
from cpugate.packages.interpreters import sites_of
from cpugate.packages.owners import owner_of
from support.tools import compile_to, lacking, run, tool, write_files

FILES = ("fast/__init__.py", "fast_math.libs/lib a,b.so", "fast_math-1.2.data/scripts/fast-tool")


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """With one package from a wheel, and one editable whose project holds the environment."""
    project = tmp_path_factory.mktemp("my project")
    run(sys.executable, "-m", "venv", "--without-pip", project / ".venv")
    wheel = project / "fast_math-1.2-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "fast_math-1.2.dist-info"
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: Fast-Math\nVersion: 1.2\n"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "".join(f'"{name}",,\n' for name in FILES))
        for name in FILES:
            archive.writestr(name, "")
    settings = '[project]\nname = "mine"\nversion = "0.3"\n'
    write_files(project, {"pyproject.toml": settings, "src/mine/_core.so": "", "src/mine/a.py": ""})
    install = "install", "--no-index", "--no-build-isolation", "--prefix", project / ".venv"
    run(sys.executable, "-m", "pip", *install, wheel, "--editable", project)
    return project / ".venv"


def test_a_wheel_owns_its_files_wherever_they_lie(venv, tmp_path):
    (site,) = sites_of(venv / "bin/python")
    (tmp_path / "link").symlink_to(venv)
    for path in (site / FILES[0], site / FILES[1], tmp_path / "link/bin/fast-tool"):
        owner = owner_of(path)
        assert (owner.name, owner.version, owner.installer) == ("Fast-Math", "1.2", "pip")
        assert path.resolve() in owner.files()
    assert {package.name for package in python_packages(site)} == {"Fast-Math", "mine"}


def test_an_editable_install_owns_its_project_but_not_an_environment_there(venv):
    sites = sites_of(venv / "bin/python")
    owner = owner_of(venv.parent / "src/mine/_core.so", sites)
    assert (owner.name, owner.version, owner.project) == ("mine", "0.3", venv.parent)
    assert owner_of(sites[0] / "fast/stray.so", sites) is None


def test_conda_owns_what_no_wheel_does():
    python = os.environ.get("CPUGATE_TEST_PYTHON313") or lacking("CPUGATE_TEST_PYTHON313")
    owner = owner_of(python)
    version = run(python, "-c", "import platform; print(platform.python_version())").stdout
    assert (owner.name, owner.version, owner.installer) == ("python", version.strip(), "conda")
    assert owner_of(Path(python).parent.parent / "lib/libz.so.1").name == "libzlib"


def test_damaged_records_own_nothing(tmp_path):
    names = ("a.dist-info/RECORD", "b.dist-info/direct_url.json", "conda-meta/c.json", "x.so")
    write_files(tmp_path, dict.fromkeys(names, '["\0'))
    assert owner_of(tmp_path / "x.so") is None


def test_cpp_is_demangled_as_nm_does(tmp_path):
    code = 'namespace fast { int dot(const float *, long) { return 1; } } extern "C" void f() {}'
    path = compile_to(tmp_path / "a.o", code, "-c", cc="g++", suffix=".cpp")
    raw, plain = (
        re.findall(r" T (.*)", run(tool("nm"), "-p", *flag, path).stdout) for flag in ([], ["-C"])
    )
    assert list(map(demangle, raw)) == plain == ["fast::dot(float const*, long)", "f"]


def test_rust_loses_its_escapes_and_its_hash():
    symbol = "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h1f2e3d4c5b6a7988E"
    assert demangle(symbol) == "core::ptr::drop_in_place<alloc::string::String>"
    assert demangle("_RNvCs1234_7mycrate3dot") == "mycrate::dot"
    assert demangle("_Zbroken") == "_Zbroken"
