"""The wheels that are judged are those that pip and uv would install."""

import base64
import json
import platform
import random
import sys
import tomllib

import pytest
from packaging import tags
from packaging.markers import default_environment
from uv import find_uv_bin

import cpugate
from cpugate.errors import ConfigError
from cpugate.packages.resolving.platforms import platform_of
from support.deployed import package
from support.indexes import LocalIndex, digest, installed, only_index, taken
from support.tools import run, write_files

MACHINE = platform.machine()
NAMES = "abcde"
BOUNDS = ("", "", "", ">=2", "<3", "<2", "!=2", "==2")
MARKERS = ("", "", "", "; extra == 'more'", "; sys_platform == 'win32'", "; os_name == 'posix'")
TAGS = ("any", f"manylinux2014_{MACHINE}", f"manylinux_2_28_{MACHINE}", "win_amd64")


@pytest.fixture
def index(tmp_path, monkeypatch):
    yield from only_index(tmp_path / "index", monkeypatch)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "requirements.txt"


def by_pip(file):
    options = "--quiet", "--dry-run", "--ignore-installed", "--disable-pip-version-check"
    command = sys.executable, "-m", "pip", "install", *options, "--no-cache-dir", "--report=-"
    done = run(*command, "-r", file, check=False)
    if done.returncode:
        return None
    urls = [item["download_info"]["url"] for item in json.loads(done.stdout)["install"]]
    return {url.rpartition("/")[2] for url in urls}


def by_uv(file):
    """Each release, as "NAME VERSION"."""
    options = "--format=pylock.toml", "--python-platform=linux"
    done = run(find_uv_bin(), "pip", "compile", *options, file, check=False)
    if done.returncode:
        return None
    packages = tomllib.loads(done.stdout)["packages"]
    return {f"{package['name']} {package['version']}" for package in packages}


def releases(names):
    return {" ".join(name.split("-")[:2]) for name in names}


def random_requirement(chance, names):
    extra = chance.choice(("", "", "[more]"))
    return chance.choice(names) + extra + chance.choice(BOUNDS)


def fill_at_random(index, file, seed):
    chance = random.Random(seed)
    for position, name in enumerate(NAMES):
        later = NAMES[position + 1 :]
        for version in "123":
            lines = [random_requirement(chance, later) for _ in later[:2]]
            requires = [line + chance.choice(MARKERS) for line in lines]
            for tag in chance.sample(TAGS, chance.choice((1, 2, 3))):
                index.wheel(name, version, *requires, tag=tag)
    file.write_text(f"a\n{random_requirement(chance, NAMES[1:])}\n")


@pytest.mark.parametrize("seed", range(8))
def test_a_random_index_gives_what_pip_or_uv_takes(index, file, seed):
    fill_at_random(index, file, seed)
    ours = taken(file, target="host")
    pips = by_pip(file)
    if pips is None:
        assert not all(name.endswith(".whl") for name in ours)
    else:
        # Where bounds conflict, the two may give up different packages' newest releases.
        assert ours == pips or releases(ours) == by_uv(file) != releases(pips)


def test_bounds_that_conflict_take_an_older_release_or_are_explained(index, file):
    older = index.wheel("app", "1", "core")
    index.wheel("app", "2", "core>=2")
    core = index.wheel("core", "1")
    assert taken(file, "app\ncore<2") == by_pip(file) == {older.name, core.name}
    file.write_text("app>1\ncore<2")
    (whole_file,) = installed(file)
    assert "core>=2" in whole_file.release.problem


def test_a_release_with_only_an_sdist_is_named_and_not_passed_over(index, file):
    index.wheel("app", "1")
    index.wheel("app", "2", "core")
    older = index.wheel("core", "1")
    index.sdist("core", "2")
    assert releases(taken(file, "app")) == by_uv(file) == {"app 2", "core 2"}
    assert older.name in taken(file, "--prefer-binary\napp")
    assert not (index.folder / "ran").exists()


def test_no_folder_archive_or_repository_is_built(index, file, tmp_path):
    sdist = index.sdist("core", "1")
    wheel = index.wheel("app", "1", "core>=1")
    write_files(tmp_path, {"own/setup.py": f"open({str(index.folder / 'ran')!r}, 'w')"})
    lines = ["app", f"-e {tmp_path}/own", f"core @ {sdist.as_uri()}", "misspelt"]
    lines += [f"git+{index.url}/tool.git#egg=tool", f"{tmp_path}/windows ; os_name == 'nt'"]
    assert taken(file, "\n".join(lines)) == {wheel.name, "own", "core", "misspelt", "tool"}
    assert not (index.folder / "ran").exists()


def test_vendored_metadata_hides_no_dependency(index, file):
    vendored = {"app/_vendor/six-1.0.dist-info/METADATA": b"Name: six\nVersion: 1.0\n"}
    wheels = index.wheel("app", "1", "core", members=vendored), index.wheel("core", "1")
    assert taken(file, "app") == {wheel.name for wheel in wheels}


def test_what_the_index_says_of_a_file_counts_as_in_pip(index, file):
    for name in ("yanked", "pinned", "later", "early", "hashed"):
        index.wheel(name, "1")
    index.wheel("yanked", "2", attributes='data-yanked="broken"')
    index.wheel("pinned", "2", attributes='data-yanked="broken"')
    index.wheel("later", "2", attributes='data-requires-python="&gt;=3.99"')
    index.wheel("early", "2rc1")
    assert taken(file, "yanked\npinned==2\nlater\nearly") == by_pip(file)
    plain = index.folder / "files/hashed-1-py3-none-any.whl"
    index.wheel("hashed", "1", tag=f"manylinux2014_{MACHINE}")
    assert taken(file, f"hashed==1 --hash={digest(plain)}", target="host") == {plain.name}
    with pytest.raises(ConfigError, match="has the hash"):
        taken(file, f"hashed==1 --hash=sha256:{'0' * 64}")


def test_the_tags_and_markers_of_this_machine_are_those_of_packaging():
    own = platform_of(cpugate.host(), sys.version_info[:3])
    expected = list(tags.sys_tags())
    assert [tag for tag in own.ranks if tag in set(expected)] == expected
    assert own.markers.keys() == default_environment().keys()


@pytest.mark.parametrize(
    ("target", "tag"), [("raspberry-pi-zero", "linux_armv6l"), ("cortex-a7", "linux_armv7l")]
)
def test_each_generation_of_arm_gets_its_own_wheel(index, file, target, tag):
    wheels = {own: index.wheel("core", "1", tag=own) for own in ("linux_armv6l", "linux_armv7l")}
    assert taken(file, "core", target=target) == {wheels[tag].name}


def test_a_file_is_read_as_pip_reads_it(index, file, tmp_path, monkeypatch):
    wheels = {name: index.wheel(name, "1") for name in ("last", "nested", "bound", "path", "named")}
    index.wheel("bound", "2")
    foreign = index.wheel("foreign", "1")
    write_files(index.folder, {"bounds.txt": "bound<2\n-r nested.txt", "nested.txt": "nested"})
    monkeypatch.setenv("PACKAGE", "named")
    text = f"""
        --no-binary :all:
        --only-binary last,nested,bound --only-binary=path,named
        -c {index.url}/bounds.txt
        bound --config-settings a=b  # a comment
        {wheels["path"]} ; os_name == "posix"
        {foreign} ; os_name == "nt"
        ${{PACKAGE}}
        last \\"""
    assert taken(file, text) == by_pip(file) == {wheel.name for wheel in wheels.values()}


def test_the_newer_options_on_prereleases(index, file):
    final = [index.wheel(name, "1") for name in "ab"]
    early = [index.wheel(name, "2rc1") for name in "ab"]
    text = "--no-require-hashes\n--all-releases :all:\n--only-final b\na\nb"
    assert taken(file, text) == {early[0].name, final[1].name}


def test_pips_files_and_variables_count_in_pips_order(index, file, tmp_path, monkeypatch):
    other = LocalIndex(tmp_path / "other")
    wheels = index.wheel("app", "1", "core"), other.wheel("core", "2")
    package(index.folder / "below", "app", {}, "2", "any")
    index.wheel("core", "1")
    other.wheel("core", "3")
    other.close()
    settings = f"""
[global]
quiet = 1
index-url = {index.url}/overridden
constraint = {tmp_path}/absent.txt
extra-index-url = {other.folder.as_uri()}/simple
[install]
constraint = {tmp_path}/bounds.txt
"""
    write_files(tmp_path, {"pip.conf": settings, "bounds.txt": "core<3"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_FIND_LINKS", str(index.folder))  # pip looks in no subfolder
    assert taken(file, "app") == {wheel.name for wheel in wheels}


@pytest.mark.parametrize("status", [401, 403, 429, 503])
def test_an_index_that_refuses_is_an_error_though_another_has_the_package(index, file, status):
    index.wheel("core", "1")
    index.server.refusal = lambda request: status
    with pytest.raises(ConfigError, match=f"HTTP {status}"):
        taken(file, f"--find-links {index.folder}/files\ncore")


def test_a_bucket_may_answer_403_for_what_another_source_has(index, file):
    wheel = index.wheel("core", "1")
    index.server.refusal = lambda request: 403 if "core" in request.path else None
    assert taken(file, f"--find-links {index.folder}/files\ncore") == {wheel.name}
    with pytest.raises(ConfigError, match="HTTP 403"):
        taken(file, "core")


def test_a_password_is_sent_and_never_shown(index, file):
    wheel = index.wheel("core", "1")
    expected = "Basic " + base64.b64encode(b"user:right").decode()
    index.server.refusal = lambda request: request.headers["Authorization"] != expected and 401
    url = index.url.replace("//", "//user:right@")
    assert taken(file, f"-i {url}/simple\ncore") == {wheel.name}
    with pytest.raises(ConfigError, match="HTTP 401") as refusal:
        taken(file, f"-i {url.replace('right', 'secret')}/simple\ncore")
    assert "secret" not in str(refusal.value)
