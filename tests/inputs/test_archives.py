"""Archives are opened, named or in a folder, and nothing in them reaches the file system."""

import gzip
import json
import os
import sys
import zipfile

import pytest

import cpugate
from cpugate.inputs import limits
from cpugate.inputs.limits import MAX_NESTING
from support.deployed import tar, verdicts, written, zipped
from support.specimens import dll, dylib, library, wheel
from support.tools import cli, run, tool, write_files

USER = "int answer(void); int ask(void) { return answer(); }\n"


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    return library(tmp_path_factory.mktemp("fast") / "libfast.so", "x86-64-v3")


@pytest.mark.parametrize(
    "options", [[], ["--gzip"], ["--bzip2"], ["--xz"], ["--zstd"], ["--format=v7"]], ids=str
)
def test_what_tar_writes_is_judged_named_or_in_a_folder(tmp_path, fast, options):
    if options == ["--zstd"]:
        tool("zstd")
    run(tool("tar"), *options, "-cf", tmp_path / "any", "-C", fast.parent, ".")
    for path in (tmp_path, tmp_path / "any"):
        report = cpugate.scan(path, target="nehalem")
        assert verdicts(report, tmp_path) == {"any/libfast.so": "incompatible"}
    assert cpugate.scan(tmp_path, target="haswell").exit_code == 0


def test_debs_conda_packages_and_npm_tarballs_name_their_package(tmp_path, fast):
    control = "Package: a-deb\nVersion: 1-2\nArchitecture: amd64\nMaintainer: x\nDescription: x\n"
    write_files(tmp_path, {"deb/DEBIAN/control": control})
    written(tmp_path / "deb/usr/lib/libfast.so", fast)
    (out := tmp_path / "out").mkdir()
    run(tool("dpkg-deb"), "--build", tmp_path / "deb", out / "a.deb")
    index = json.dumps({"name": "b-conda", "version": "2"}).encode()
    parts = {"info-b.tar": {"info/index.json": index}, "pkg-b.tar": {"lib/libfast.so": fast}}
    for name, members in parts.items():
        run(tool("zstd"), "-q", written(tmp_path / name, tar(members)))
    packed = {f"{name}.zst": tmp_path / f"{name}.zst" for name in parts}
    written(out / "b.conda", zipped({"metadata.json": b"{}", **packed}))
    npm = {"package/package.json": b'{"name": "c-npm", "version": "3"}', "package/a.node": fast}
    written(out / "c.tgz", tar(npm, "w:gz"))
    packages = cpugate.scan(out, target="nehalem").to_json()["packages"]
    assert [(found["name"], found["version"], found["verdict"]) for found in packages] == [
        ("a-deb", "1-2", "incompatible"),
        ("b-conda", "2", "incompatible"),
        ("c-npm", "3", "incompatible"),
    ]


@pytest.mark.parametrize(("start", "end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_records_mean_the_same_on_disk_and_in_an_archive(tmp_path, fast, start, end):
    def text(*lines):
        return start + end.join(lines) + end

    members = {
        "a/liba.so": fast.read_bytes(),
        "a-1.dist-info/METADATA": text(b"name: a", b"version: 1", b"", b"Name: other"),
        "a-1.dist-info/RECORD": text(b'"' + b"damaged" * 30000, b"a/liba.so,,"),
        "lib/libb.so": fast.read_bytes(),
        "conda-meta/b.json": text(b'{"name": "b", "version": "2", "files": ["lib/libb.so"]}'),
    }
    for name, data in members.items():
        written(tmp_path / "folder" / name, data)
    for path in (tmp_path / "folder", written(tmp_path / "all.zip", zipped(members))):
        packages = cpugate.scan(path, target="haswell").to_json()["packages"]
        assert [(found["name"], found["version"]) for found in packages] == [("a", "1"), ("b", "2")]


def test_of_a_jar_for_many_platforms_only_the_targets_own_files_decide(tmp_path, fast):
    members = {
        "linux/x86_64/libz.so": library(tmp_path / "plain.so"),
        "mac/arm64/libz.dylib": dylib(tmp_path / "z.dylib", "arm64"),
        "win/x86_64/z.dll": dll(tmp_path / "z.dll", "-mavx2"),
    }
    jar = written(tmp_path / "a.jar", zipped(members))
    assert cli("check", jar, "-t", "nehalem", "--os", "linux").returncode == 0
    assert cli("check", jar, "-t", "nehalem", "--os", "windows").returncode == 1
    one_platform = written(tmp_path / "b.zip", zipped({"libfast.so": fast}))
    assert "matches no target" in cli("check", one_platform, "-t", "graviton2").stdout


@pytest.mark.parametrize(("depth", "status"), [(MAX_NESTING, 1), (MAX_NESTING + 1, 2)])
def test_archives_nest_to_a_limit(tmp_path, fast, depth, status):
    name, data = "libfast.so", fast.read_bytes()
    for level in range(depth):
        name, data = ("a.zip", zipped({name: data})) if level % 2 else ("a.tar", tar({name: data}))
    done = cli("check", written(tmp_path / name, data), "-t", "nehalem")
    assert (done.returncode, f"limit of {MAX_NESTING}" in done.stdout) == (status, status == 2)


def test_a_wheel_may_hold_an_archive_and_lie_in_one(tmp_path, fast):
    inner = wheel(tmp_path, "linux_x86_64", {"demo/a.jar": zipped({"libfast.so": fast})})
    outer = written(tmp_path / "all.tar", tar({inner.name: inner}))
    report = cpugate.scan(outer, target="nehalem")
    assert verdicts(report, outer) == {f"{inner.name}/demo/a.jar/libfast.so": "incompatible"}
    assert [found.name for found in report.by_package()] == ["demo"]


def test_names_and_links_stay_within_the_archive(tmp_path, fast):
    soname = "-Wl,-soname,libdep.so.1"
    dependency = library(tmp_path / "libdep.so.1.2", "x86-64-v3", soname)
    user = library(tmp_path / "user.so", "x86-64", dependency, "-Wl,-rpath,/opt", code=USER)
    members = {
        f"../../{tmp_path}/escaped.so": library(tmp_path / "plain.so"),
        "outside.so": str(fast),
        "circle.so": "circle.so",
        "user.so": user,
        "real/libdep.so.1.2": dependency,
        "opt": "../../real",
        "real/libdep.so.1": "/real/libdep.so.1.2",
        "again.so": "=user.so",
    }
    path = written(tmp_path / "a.tar", tar(members))
    report = cpugate.scan(path, target="nehalem")
    failing = [name for name, status in verdicts(report, path).items() if status != "compatible"]
    assert failing == ["again.so", "user.so"] and not (tmp_path / "escaped.so").exists()
    assert {warning.file for warning in report.warnings} == {
        f"{path}/outside.so",
        f"{path}/circle.so",
    }


def test_what_is_not_examined_is_said(tmp_path, fast):
    written(tmp_path / "libfast.so", fast)
    rpm = written(tmp_path / "a.rpm", b"\xed\xab\xee\xdb" + bytes(100))
    written(tmp_path / "log.gz", gzip.compress(b"text" * 99)[:20])
    done = cli("check", tmp_path, "-t", "haswell")
    assert done.returncode == 0 and "a.rpm: not examined: it is an RPM package" in done.stdout
    assert "log.gz: not examined: a damaged archive" in done.stdout
    assert cli("check", rpm).returncode == 2
    written(tmp_path / "cut.tar.gz", tar({"libfast.so": fast}, "w:gz")[:-200])
    assert cli("check", tmp_path, "-t", "haswell").returncode == 2


@pytest.mark.parametrize(("spare", "status"), [(0, "compatible"), (-1, "unknown")])
def test_the_limit_on_size_counts_what_is_nested(tmp_path, fast, monkeypatch, spare, status):
    inner = tar({"libfast.so": fast}, "w:gz")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", len(inner) + fast.stat().st_size + spare)
    path = written(tmp_path / "a.zip", zipped({"a.tgz": inner}))
    assert cpugate.scan(path, target="haswell").status == status


def test_a_tar_may_end_with_its_last_member_but_not_sooner(tmp_path, fast):
    whole = tar({"notes": b"text", "libfast.so": fast.read_bytes() + b"odd"})
    end = whole.rindex(b"odd") + 3
    cases = {
        whole[:end]: 1,
        whole[: end - 1]: 2,
        whole[:1100]: 2,
        whole.replace(b"libf", b"x", 1): 2,
    }
    for data, status in cases.items():
        assert cpugate.scan(written(tmp_path / "a.tar", data), target="nehalem").exit_code == status


def test_a_zipapp_is_opened_and_an_error_page_is_no_archive(tmp_path, fast):
    written(tmp_path / "app", b"#!/usr/bin/env python3\n" + zipped({"libfast.so": fast}))
    written(tmp_path / "a.deb", b"<html>502</html>")
    written(tmp_path / "b.tar.gz", b"")
    written(tmp_path / "b.tar.gz.asc", b"a signature")
    assert verdicts(cpugate.scan(tmp_path, target="nehalem"), tmp_path) == {
        "app/libfast.so": "incompatible",
        "a.deb": "unknown",
        "b.tar.gz": "unknown",
    }


def test_a_bomb_is_refused(tmp_path):
    path = written(tmp_path / "a.gz", gzip.compress(b"\x7fELF" + bytes(1 << 20)) * 300)
    assert "limit of 200 times its size" in cli("check", path).stdout


@pytest.mark.parametrize(("name", "status"), [("words.txt", 0), ("a.so", 2), ("program", 2)])
def test_a_member_that_is_packed_by_another_method_counts_if_it_may_be_code(tmp_path, name, status):
    library(tmp_path / "plain.so")
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr(name, "text")
    done = cli("check", tmp_path)
    assert done.returncode == status and "another method" in done.stdout


def test_a_pointer_of_git_lfs_is_no_damaged_archive(tmp_path):
    library(tmp_path / "plain.so")
    written(tmp_path / "model.tar.gz", b"version https://git-lfs.example/spec/v1\n")
    done = cli("check", tmp_path)
    assert done.returncode == 0 and "Git LFS" in done.stdout


@pytest.mark.parametrize("options", [[], ["--root"]])
def test_a_file_that_may_not_be_looked_at_is_unknown(tmp_path, options):
    library(tmp_path / "plain.so")
    library(tmp_path / "closed/tool")
    (tmp_path / "closed").chmod(0o444)
    rights = [tool("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
    command = [sys.executable, "-m", "cpugate", "check", *options, tmp_path]
    done = run(*(rights if os.geteuid() == 0 else []), *command, check=False)
    assert done.returncode == 2 and "Permission denied" in done.stdout
