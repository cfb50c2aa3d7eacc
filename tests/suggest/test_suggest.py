"""`--suggest` on a local index. What it prints is followed, and QEMU judges the result."""

import json
import re
import subprocess
import sys
import zipfile

import jsonschema
import pytest

from support.deployed import AVX2, SUFFIX, install, module, package
from support.indexes import LocalIndex, only_index
from support.tools import ROOT, cli, run, tool, write_files

SCHEMA = json.loads((ROOT / "loader/cpugate/report/report.schema.json").read_text())


@pytest.fixture(scope="module")
def cores(tmp_path_factory):
    work = tmp_path_factory.mktemp("cores")
    return {"good": module(work / "good.so"), "bad": module(work / "bad.so", at_import=AVX2)}


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CPUGATE_CACHE", str(tmp_path / "cache"))
    yield from only_index(tmp_path / "index", monkeypatch)


@pytest.fixture
def release(index, cores):
    def publish(name, version, kind, *requires, top=None, **options):
        top = top or name
        members = {
            f"{top}/__init__.py": b"from . import _core",
            f"{top}/_core{SUFFIX}": cores[kind],
        }
        tag = "linux_x86_64"
        return index.wheel(name, version, *requires, tag=tag, members=members, **options)

    return publish


def environment(*wheels, installer="pip"):
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    if installer == "uv":
        run(sys.executable, "-m", "uv", "pip", "install", "-p", "env", "--no-deps", *wheels)
    else:
        install("env/bin/python", "--no-deps", *wheels)


def described(wheel, text):
    """A copy of the wheel, with a description."""
    copy = wheel.parent.parent / wheel.name
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            tail = f"\n\n{text}".encode() if name.endswith("METADATA") else b""
            target.writestr(name, source.read(name) + tail)
    return copy


def doctor(*options):
    return cli("doctor", "--python", "env", "--target", "kvm64", *options)


def suggestions(done):
    report = json.loads(done.stdout)
    jsonschema.validate(report, SCHEMA)
    return {found["package"]: found for found in report["suggestions"]}


def pins(done):
    found = {name: suggestion["pin"] for name, suggestion in suggestions(done).items()}
    return {name: pin and f"{pin['name']}=={pin['version']}" for name, pin in found.items()}


def follow(done):
    subprocess.run(done.stdout.splitlines()[-1], shell=True, check=True, capture_output=True)


def imports(name, prefix="env"):
    qemu = [tool("qemu-x86_64"), "-cpu", "kvm64"]
    return run(*qemu, f"{prefix}/bin/python", "-c", f"import {name}", check=False).returncode == 0


def downloads(index):
    return [path.split("/")[-1] for path in index.server.requested if path.startswith("/files/")]


def test_following_the_last_line_mends_all_that_can_be_mended(index, release, cores, monkeypatch):
    for number in range(1, 31):
        grid = release("grid", f"1.{number}", "good" if number <= 21 else "bad")
    stuck = [release("stuck", version, "bad") for version in ("1.0", "2.0")][-1]
    index.sdist("stuck", "2.0")
    chooser = b"try: import frame_old\nexcept ImportError: import frame_fast"
    needs = ["frame-runtime==3", "frame-runtime-compat==3; extra == 'rt'", "grid; extra == 'all'"]
    frame = index.wheel("frame", "3", *needs, members={"frame.py": chooser})
    runtime = release("frame_runtime", "3", "bad", top="frame_fast")
    release("frame_runtime_compat", "3", "good", top="frame_old")
    store = described(release("store", "5", "bad"), "On old CPUs:\n\n    pip install store-lite\n")
    release("store_lite", "5", "good", top="store")
    release("stuck_compat", "2.0", "good", top="stuck")  # a stranger's, which nothing names
    environment(grid, stuck, frame, runtime, store)
    # A folder of wheels serves as well as an index.
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index.folder / "files"))
    names = ["grid", "frame", "store", "stuck"]
    assert not any(map(imports, names))

    first = doctor()
    assert first.stdout.endswith("  cpugate doctor --python env --target kvm64 --suggest\n")
    done = doctor("--suggest", "--constraints", "pins.txt")
    assert done.returncode == 1 and not imports("grid")
    text = " ".join(done.stdout.split())
    assert "grid 1.30: 1.21 passes." in text and "stuck-compat" not in text + done.stderr
    assert "stuck 2.0: no release passes" in text and "Tried 1.0: needs x86-64-v3" in text
    assert 'guest\'s CPU type to "host"' in text and "cpugate run --target x86-64-v3 --" in text
    assert '--no-binary stuck "stuck==2.0"' in text
    assert "trying grid-1.21" in done.stderr and not (index.folder / "ran").exists()
    with open("pins.txt") as file:
        assert file.read().split() == ["frame-runtime-compat==3", "grid==1.21", "store-lite==5"]

    follow(done)
    assert list(filter(imports, names)) == ["grid", "frame", "store"]
    again = doctor("--suggest")
    assert "`--ignore frame_runtime`" in again.stdout and "To mend" not in again.stdout


def test_few_releases_are_fetched_and_only_once_and_the_rest_is_said(index, release):
    wheels = [release("grid", f"{number}.0", "bad") for number in range(1, 41)]
    environment(wheels[-1], index.wheel("other", "1"))
    found = suggestions(doctor("--suggest", "--json"))["grid"]
    assert found["pin"] is None and not found["has_source"]
    assert len(found["tried"]) == len(downloads(index)) == 11 and len(found["untried"]) == 28
    assert all(name.startswith("grid-") for name in downloads(index))
    again = " ".join(doctor("--suggest").stdout.split())
    assert len(downloads(index)) == 11 and "--no-binary" not in again
    assert "no release that was tried passes" in again and "Not tried: 28 releases" in again


def test_a_release_must_fit_the_others_and_bring_in_no_unjudged_code(index, release):
    helper = index.wheel("helper", "2")
    index.wheel("pure", "1")
    release("engine", "1", "bad")
    release("grid", "1", "good")  # below what `app` needs
    release("grid", "2", "good", "pure", "engine; sys_platform == 'win32'")
    release("grid", "3", "good", "engine")
    release("grid", "4", "good", "helper<2")
    release("grid", "5", "good", attributes='data-yanked=""')
    release("grid", "6", "good", attributes='data-requires-python="&gt;=4"')
    release("grid", "7rc1", "good")
    release("grid", "9", "good")  # above what `app` allows
    app = index.wheel("app", "1", "grid>=2,<9", "grid>7; extra == 'unused'")
    environment(release("grid", "8", "bad"), helper, app)
    found = suggestions(doctor("--suggest", "--json"))["grid"]
    assert [(trial["version"], trial["fault"]) for trial in found["tried"]] == [
        ("4", "needs helper<2, and 2 is there"),
        ("3", "brings in engine, which was not judged"),
        ("2", None),
    ]
    assert (found["ruled_out"], found["bounds"]) == (1, ["app 1 needs grid<9,>=2"])
    assert all(name.startswith("grid-") for name in downloads(index))


def test_failing_packages_get_releases_that_fit_each_other_and_all_targets(index, release, cores):
    release("base", "1", "good")
    release("base", "2", "good")
    release("top", "1", "good", "base<2")
    environment(release("base", "3", "bad"), release("top", "2", "bad", "base>=3"))
    done = doctor("--target", "haswell", "--suggest", "--json")
    assert pins(done) == {"base": "base==1", "top": "top==1"}


def test_what_an_extra_names_is_offered_only_as_a_build_of_the_package(index, release):
    index.wheel("six", "1")
    release("grid_gpu", "1", "good")
    release("grid_compat", "1", "bad", top="grid")
    needs = ["six; extra == 'compat'", "grid-gpu; extra == 'gpu'", "grid-compat; extra == 'old'"]
    environment(release("grid", "1", "bad", *needs))
    assert pins(doctor("--suggest", "--json")) == {"grid": None}
    assert not any("gpu" in name for name in downloads(index))


def test_uv_gets_its_own_command_and_its_own_index(index, release, monkeypatch, tmp_path):
    release("grid", "1", "good")
    environment(release("grid", "2", "bad"), installer="uv")
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/empty")
    for name in ("UV_DEFAULT_INDEX", "UV_NO_CONFIG"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "none"))
    write_files(tmp_path, {"uv.toml": f'[[index]]\nurl = "{index.url}/simple"\ndefault = true'})
    done = doctor("--suggest")
    assert done.stdout.endswith('  uv pip install --python env/bin/python "grid==1"\n')
    follow(done)
    assert imports("grid") and doctor("--suggest").returncode == 0


PROJECT = """
[project]
name = "service"
version = "1"
requires-python = ">=3.11"
dependencies = ["grid>=4,!=3"]

[tool.uv]
constraint-dependencies = ["grid!=2"]

[tool.uv.sources]
grid = {{ index = "own" }}

[[tool.uv.index]]
name = "own"
url = "{url}/simple"
explicit = true
"""


@pytest.mark.parametrize(
    "subject",
    ["doctor --python app/.venv", "check -r app/uv.lock", "check -r app/pyproject.toml"],
)
def test_a_uv_project_is_mended_for_good(index, release, monkeypatch, tmp_path, subject):
    for version, kind in {"1": "good", "2": "good", "3": "good", "4": "bad"}.items():
        release("grid", version, kind)
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, f"{index.url}/empty")
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "none"))
    write_files(tmp_path, {"app/pyproject.toml": PROJECT.format(url=index.url)})
    sync = [sys.executable, "-m", "uv", "--directory", "app", "sync"]
    run(*sync)
    done = cli(*subject.split(), "--target", "kvm64", "--suggest")
    assert done.stdout.endswith('  uv --directory app add "grid==1"\n')
    follow(done)
    run(*sync)
    assert imports("grid", "app/.venv")


def test_each_command_reaches_the_environment_and_the_machine(index, release, tmp_path):
    environment(release("grid", "2", "bad"))
    compiles = "env/bin/python install --force-reinstall --no-deps --no-binary grid"
    assert f'  pip --python {compiles} "grid==2"\n' in doctor().stdout
    write_files(tmp_path, {"box.txt": "Intel(R) Core(TM) i7 CPU 920 @ 2.67GHz"})
    for target, spelling in {"kvm64": "kvm64", "box.txt": "x86-64-v2"}.items():
        done = cli("run", "--target", target, "--", "env/bin/python", "-c", "import grid")
        assert compiles in done.stderr and f"--target {spelling} --suggest\n" in done.stderr


def test_an_index_that_refuses_is_said_and_the_report_stands(index, release):
    environment(release("grid", "2", "bad"))
    index.server.refusal = lambda request: 401
    done = doctor("--suggest")
    assert done.returncode == 1 and "1 of 1 package can't run" in done.stdout
    assert re.search(r"grid 2: not searched: .*\s+HTTP\s+401", done.stdout)


def test_an_environments_own_pip_settings_count(index, release, monkeypatch, tmp_path):
    release("grid", "1", "good")
    environment(release("grid", "2", "bad"))
    for name in ("PIP_CONFIG_FILE", "PIP_INDEX_URL"):
        monkeypatch.delenv(name)
    write_files(tmp_path, {"env/pip.conf": f"[install]\nindex-url = {index.url}/simple"})
    assert pins(doctor("--suggest", "--json")) == {"grid": "grid==1"}


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        ("app", 'To mend grid:\n  pip install -r r.txt "grid==2"\n'),
        ("app\ngrid==4", "put grid==2 into r.txt. Then:\n  pip install -r r.txt\n"),
        ("grid>=3", "Ruled out: 2 releases, as r.txt needs grid>=3."),
    ],
)
def test_check_suggests_for_a_requirements_file(index, release, tmp_path, lines, ending):
    for version, kind in {"1": "good", "2": "good", "3": "good", "4": "bad"}.items():
        release("grid", version, "bad" if lines == "grid>=3" and version == "3" else kind)
    index.wheel("app", "1", "grid!=3")
    write_files(tmp_path, {"r.txt": lines})
    done = cli("check", "-r", "r.txt", "-t", "kvm64", "--suggest")
    assert done.returncode == 1 and ending in done.stdout


def test_the_pins_mend_the_check_and_the_files_other_lines_stay(index, release, tmp_path):
    release("grid", "1", "good")
    release("grid", "2", "bad")
    write_files(tmp_path, {"r.txt": "-c c.txt\ngrid", "c.txt": "\ufeff# ours\r\nGrid<3\r\nsix==1"})
    check = ["check", "-r", "r.txt", "-t", "kvm64"]
    assert "add --suggest" in cli(*check).stdout
    assert cli(*check, "--constraints", "c.txt").returncode == 1
    assert cli(*check, "--constraints", "c.txt").returncode == 0
    assert (tmp_path / "c.txt").read_text() == "# ours\n# Grid<3\nsix==1\ngrid==1\n"


def test_it_needs_a_list_of_packages(tmp_path):
    done = cli("check", package(tmp_path, "a", {}), "--suggest")
    assert done.returncode == 2 and "--suggest needs --requirements" in done.stderr


def test_machine_code_behind_a_new_pure_package_is_found_in_its_metadata(index, release):
    wrapper = index.wheel("wrapper", "1", "engine", attributes='data-core-metadata="true"')
    with zipfile.ZipFile(wrapper) as archive:
        about = archive.read("wrapper-1.dist-info/METADATA")
    wrapper.with_name(f"{wrapper.name}.metadata").write_bytes(about)
    release("engine", "1", "bad")
    release("grid", "1", "good", "wrapper")
    environment(release("grid", "2", "bad"))
    (trial,) = suggestions(doctor("--suggest", "--json"))["grid"]["tried"]
    assert trial["fault"] == "brings in engine, which was not judged"


def test_uv_looks_only_on_the_first_index_that_has_the_package(index, release, cores, monkeypatch):
    release("grid", "2", "good")
    own = LocalIndex(index.folder.parent / "own")
    members = {f"grid/_core{SUFFIX}": cores["good"]}
    own.wheel("grid", "1", tag="linux_x86_64", members=members)
    environment(release("grid", "3", "bad"), installer="uv")
    monkeypatch.setenv("UV_INDEX", f"own={own.url}/simple")
    assert pins(doctor("--suggest", "--json")) == {"grid": "grid==1"}
    own.close()
