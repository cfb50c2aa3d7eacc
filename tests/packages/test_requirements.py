"""`--requirements`, against a local folder of wheels."""

import hashlib

import pytest

from support.deployed import package, tar, written
from support.specimens import library
from support.tools import cli, cli_json, python, tool


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    work = tmp_path_factory.mktemp("index")
    folder, plain, fast = work / "wheels", library(work / "a.so"), library(work / "b.so", "haswell")
    arm = library(work / "c.so", "armv8-a", cc=tool("aarch64-linux-gnu-gcc"))
    package(folder, "core", {"core.so": plain}, "1.0", "manylinux2014_x86_64")
    package(folder, "core", {"core.so": fast}, "2.0", "manylinux_2_28_x86_64")
    package(folder, "core", {"core.so": arm}, "2.0", "manylinux_2_28_aarch64")
    requires = ["core", "absent; sys_platform == 'win32'", "source; extra == 'more'"]
    package(folder, "front", {"front.py": b""}, tag="any", requires=requires)
    package(folder, "pure", {"pure.py": b""}, tag="any")
    package(folder, "picky", {"picky.py": b""}, tag="any", requires=["core<2"])
    setup = f"open({str(work / 'ran')!r}, 'w')".encode()
    written(folder / "source-1.0.tar.gz", tar({"source-1.0/setup.py": setup}, "w:gz"))
    return folder


@pytest.fixture
def judged(index, tmp_path):
    def judge(text, *options, name="requirements.txt"):
        file = written(tmp_path / name, text if isinstance(text, bytes) else text.encode())
        settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": index}
        report = cli_json("check", "--requirements", file, *options, env=settings)
        results = [
            (found["name"], found["version"], result["target"], result["verdict"])
            for found in report["packages"]
            for result in found["results"]
        ]
        return report["verdict"], results

    return judge


def test_each_target_gets_the_wheels_of_its_architecture_and_c_library(judged):
    assert judged("front", "-t", "nehalem", "-t", "graviton2") == (
        "incompatible",
        [("core", "2.0", "nehalem", "incompatible"), ("core", "2.0", "graviton2", "compatible")],
    )
    assert judged("front", "-t", "nehalem", "--libc", "glibc-2.17") == (
        "compatible",
        [("core", "1.0", "nehalem", "compatible")],
    )


@pytest.mark.parametrize("more", ["picky", "-c bounds.txt", "core @ {old}", "{old}[x]"])
def test_every_bound_on_a_package_holds(judged, index, tmp_path, more):
    (tmp_path / "bounds.txt").write_text("core<2\ncore>=0.5\n")
    more = more.format(old=next(index.glob("core-1.0*")).as_uri())
    assert judged(f"core\n{more}", "-t", "nehalem")[1] == [("core", "1.0", "nehalem", "compatible")]


def test_a_package_without_a_wheel_is_named_and_never_built(judged, index):
    verdict, results = judged("front[more]\n", "-t", "haswell")
    assert (verdict, results[1]) == ("unknown", ("source", "1.0", "haswell", "unknown"))
    assert not (index.parent / "ran").exists()
    assert judged("source==1.0\npure", "--ignore", "Source") == ("compatible", [])
    assert judged("--no-binary core\ncore")[0] == "unknown"


PROJECT = """[project]
name = "own_app"
dependencies = ["pure"]
optional-dependencies = {all = ["own-app[fast]"], fast = ["core; os_name == 'posix'"]}
"""
OLD_RECORD = "Metadata-Version: 1.1\nName: own_app\nVersion: 1\n"
NEW_RECORD = OLD_RECORD.replace("1.1", "2.2")
REQUIRES = "pure\n\n[all:os_name == 'posix']\ncore\n"


@pytest.mark.parametrize("name", ["own-app", "folder"])
def test_what_an_ignored_project_requires_is_judged(judged, tmp_path, name):
    folder = written(tmp_path / "folder/pyproject.toml", PROJECT.encode()).parent
    options = "-t", "nehalem", "--ignore", name
    assert judged(f"-e {folder}", *options) == ("compatible", [])
    assert judged(f"-e {folder}[all]", *options)[0] == "incompatible"


@pytest.mark.parametrize(
    ("files", "status", "warns"),
    [
        ({"pyproject.toml": PROJECT}, 1, False),
        ({"PKG-INFO": NEW_RECORD + "Requires-Dist: core\n"}, 1, False),
        ({"PKG-INFO": OLD_RECORD, "src/own_app.egg-info/requires.txt": REQUIRES}, 1, False),
        ({"PKG-INFO": OLD_RECORD, "own_app.egg-info/PKG-INFO": OLD_RECORD}, 0, False),
        ({"PKG-INFO": NEW_RECORD}, 0, False),
        ({"PKG-INFO": NEW_RECORD + "Dynamic: Requires-Dist\n"}, 0, True),
        ({"PKG-INFO": OLD_RECORD}, 0, True),
    ],
)
def test_what_an_ignored_sdist_requires_is_judged_or_said_to_be_unknown(
    index, tmp_path, files, status, warns
):
    members = {f"own_app-1/{name}": text.encode() for name, text in files.items()}
    sdist = written(tmp_path / "sdists/own_app-1.tar.gz", tar(members, "w:gz"))
    file = written(tmp_path / "requirements.txt", b"own-app[all]")
    settings = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"{index} {sdist.parent}"}
    done = cli("check", "-r", file, "-t", "nehalem", "--ignore", "own-app", env=settings)
    assert (done.returncode, "not examined" in done.stdout) == (status, warns)


def test_a_free_threaded_python_gets_its_own_wheels(judged, index, tmp_path):
    for abi, version in ("cp313", "1.0"), ("cp313t", "2.0"):
        wheel = next(index.glob(f"core-{version}*x86_64.whl"))
        name = f"core-1.0-cp313-{abi}-manylinux_2_28_x86_64.whl"
        written(tmp_path / "threads" / name, wheel.read_bytes())
    text = f"-f {tmp_path / 'threads'}\ncore==1.0"
    assert judged(text, "-t", "nehalem", "--python-version", "3.13")[0] == "compatible"
    assert judged(text, "-t", "nehalem", "--python-version", "3.13t")[0] == "incompatible"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_tools_write_it(judged, index, tmp_path, encoding):
    digest = hashlib.sha256(next(index.glob("core-1.0*")).read_bytes()).hexdigest()
    (tmp_path / "more.txt").write_text('absent ; platform_machine == "s390x"\n')
    text = f"# pinned\r\n-r more.txt\r\nCore==1.0 \\\r\n  --hash=sha256:{digest}\r\n  # via x\r\n"
    assert judged(text.encode(encoding), "-t", "nehalem")[0] == "compatible"


def test_a_lock_file_gives_each_target_its_wheel(judged, index):
    wheels = ", ".join(f'{{path = "{path}"}}' for path in index.glob("core-2.0*"))
    lock = f"""lock-version = "1.0"
[[packages]]
name = "core"
version = "2.0"
wheels = [{wheels}]
[[packages]]
name = "source"
version = "1.0"
marker = "platform_machine == 'aarch64'"
sdist = {{path = "source-1.0.tar.gz"}}
"""
    assert judged(lock, "-t", "haswell", "-t", "graviton2", name="pylock.toml")[1] == [
        ("core", "2.0", "haswell", "compatible"),
        ("core", "2.0", "graviton2", "compatible"),
        ("source", "1.0", "graviton2", "unknown"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "core=1.0", "'core=1.0' is no requirement"),
        ("r.txt", "--requirment x", "no option of a requirements file"),
        ("r.txt", 'core; os_name ~= "a"', "marker of core"),
        ("r.txt", "# nothing", "names no package"),
        ("r.txt", "-r r.txt", "include each other"),
        ("uv.lock", "version = 1\n[[package]]", "uv can't read it"),
        ("poetry.lock", "[[package]]", "not a valid poetry.lock"),
        ("environment.yml", "name: app", "conda env create"),
        ("pyproject.toml", "[project]\ndynamic = ['dependencies']", "only a build would tell"),
        ("pyproject.toml", "[tool.uv.sources]", "run `uv lock` first"),
        ("pylock.toml", "lock-version = ", "not a valid pylock.toml"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, name, text, words):
    done = cli("check", "-r", written(tmp_path / name, text.encode()))
    assert done.returncode == 2 and words in done.stderr


def test_a_lock_for_one_system_leaves_only_the_other_targets_unjudged(judged, index):
    wheels = ", ".join(f'{{path = "{path}"}}' for path in index.glob("core-2.0*"))
    lock = f"""lock-version = "1.0"
environments = ["platform_machine == 'x86_64'"]
packages = [{{name = "core", version = "2.0", wheels = [{wheels}]}}]
"""
    assert judged(lock, "-t", "haswell", "-t", "graviton2", name="pylock.toml") == (
        "unknown",
        [("core", "2.0", "haswell", "compatible")],
    )


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['uv'] = None; from cpugate.cli.main import main; "
    done = python(code + "sys.argv[1:] = ['check', '-r', 'any.txt']; main()", check=False)
    assert done.returncode == 2 and "the extra `index`" in done.stderr
