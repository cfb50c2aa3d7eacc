"""`--requirements`, against a local folder of wheels."""

import hashlib

import pytest

from deployed import package, tar, written
from specimens import library
from support import cli, cli_json, tool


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
            (each["name"], each["version"], result["target"], result["verdict"])
            for each in report["packages"]
            for result in each["results"]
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
    assert (verdict, results[1]) == ("unknown", ("source", "", "haswell", "unknown"))
    assert not (index.parent / "ran").exists()
    assert judged("source==1.0\npure", "--ignore", "Source") == ("compatible", [])
    assert judged("--no-binary core\ncore")[0] == "unknown"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_tools_write_it(judged, index, tmp_path, encoding):
    digest = hashlib.sha256(next(index.glob("core-1.0*")).read_bytes()).hexdigest()
    (tmp_path / "more.txt").write_text('absent ; platform_machine == "s390x"\n')
    text = f"# pinned\r\n-r more.txt\r\nCore==1.0 \\\r\n  --hash=sha256:{digest}\r\n  # via x\r\n"
    assert judged(text.encode(encoding), "-t", "nehalem")[0] == "compatible"


def test_a_lock_file_gives_each_target_its_wheel(judged, index):
    wheels = ", ".join(f'{{path = "{each}"}}' for each in index.glob("core-2.0*"))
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
        ("uv.lock", "version = 1\n[[package]]", "uv export"),
        ("pylock.toml", "lock-version = ", "not a valid pylock.toml"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, name, text, words):
    done = cli("check", "-r", written(tmp_path / name, text.encode()))
    assert done.returncode == 2 and words in done.stderr
