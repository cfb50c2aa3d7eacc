"""`cpugate merge`: what goes behind a chooser, what stays, and what is refused."""

import base64
import csv
import hashlib
import re
import sys
import zipfile

import pytest

from support.specimens import VECTORS, library, plugin, wheel
from support.tools import cli, run
from support.wheels import MODULE, SHOW, SUFFIX, merged, names_in, one_build, unpacked

BASE, FAST = "x86-64", "x86-64-v3"


def pair(folder, base=None, fast=None, **options):
    return [
        one_build(folder, level, f"-march={level}", more=more, **options)
        for level, more in ((BASE, base), (FAST, fast))
    ]


def refusal(folder, *wheels):
    done = cli("merge", *wheels, "--out", folder / "dist")
    assert done.returncode and not list(folder.glob("dist/*"))
    return done.stderr


def test_the_wheel_is_valid_and_the_same_for_the_same_input(tmp_path):
    wheels = pair(tmp_path, *[{"pkg/a, b.txt": b"data"}] * 2)
    path = merged(tmp_path, wheels)
    assert path.name == wheels[0].name
    assert path.read_bytes() == merged(tmp_path / "again", wheels[::-1]).read_bytes()
    with zipfile.ZipFile(path) as archive:
        rows = list(csv.reader(archive.read("demo-1.0.dist-info/RECORD").decode().splitlines()))
        assert [row[0] for row in rows] == archive.namelist()
        for name, digest, size in rows[:-1]:
            real = base64.urlsafe_b64encode(hashlib.sha256(archive.read(name)).digest())
            assert (digest + "=", int(size)) == (f"sha256={real.decode()}", len(archive.read(name)))
    assert names_in(path, "pkg/_c") == [
        f"pkg/_core{e}{SUFFIX}" for e in ("", f".{FAST}", f".{BASE}")
    ]


def test_wheels_that_have_choosers_already_can_be_merged(tmp_path):
    points = {"demo-1.0.dist-info/entry_points.txt": b"[pyinstaller40]\nhook-dirs=pkg:Own\n"}
    for folder, more in ((tmp_path / "a", None), (tmp_path / "b", points)):
        base, fast = pair(folder, more, more)
        whole = merged(folder, [base, fast])
        parts = [merged(folder / str(n), [part]) for n, part in enumerate((base, fast))]
        for index, wheels in enumerate((parts, [whole])):
            assert merged(folder / f"again{index}", wheels).read_bytes() == whole.read_bytes()


def test_files_that_are_no_builds_must_be_equal(tmp_path):
    wheels = pair(tmp_path, {"pkg/a.py": b"1", "pkg/b.py": b""}, {"pkg/a.py": b"2"})
    said = refusal(tmp_path, *wheels)
    assert "pkg/a.py differs between" in said and f"pkg/b.py is only in {wheels[0]}" in said
    assert "\n    -1\n    +2\n" in said


@pytest.mark.parametrize(("extra", "is_dropped"), [("", True), (VECTORS, False)])
def test_a_build_with_a_plainer_ones_code_is_dropped(tmp_path, extra, is_dropped):
    code = MODULE.replace("(LEVEL)", '("same")') + extra
    done = cli("merge", *pair(tmp_path, code=code), "--out", tmp_path / "dist")
    said = "the build for x86-64-v3 is dropped, since its code equals that for x86-64"
    assert (said in done.stderr) == is_dropped
    assert len(names_in(*tmp_path.glob("dist/*"), "pkg/_core")) == (1 if is_dropped else 3)


def test_a_text_may_name_the_folder_and_the_flags_of_its_build(tmp_path):
    texts = [
        b"prefix=/tmp/a1/x\nCflags: -I/a/b -O2\n",
        b"prefix=/tmp/b2\nCflags: -I/c -mavx2 -O2\n",
    ]
    site = unpacked(merged(tmp_path, pair(tmp_path, *({"k.pc": text} for text in texts))), tmp_path)
    assert (site / "k.pc").read_bytes() == texts[0]


def test_no_input_is_overwritten(tmp_path):
    base, fast = pair(tmp_path)
    before = fast.read_bytes()
    done = cli("merge", base, fast, "--out", fast.parent)
    assert (done.returncode, fast.read_bytes()) == (2, before) and "would replace" in done.stderr


def test_a_bundled_library_of_one_build_comes_with_it_and_raises_its_row(tmp_path):
    wheels = []
    for level, name in ((BASE, "libk-11.so"), (FAST, "libk-22.so")):
        helper = library(tmp_path / name, level, f"-Wl,-soname,{name}")
        linking = "-Wl,--no-as-needed", helper, "-Wl,-rpath,$ORIGIN/../demo.libs"
        wheels.append(one_build(tmp_path, level, *linking, more={f"demo.libs/{name}": helper}))
    site = unpacked(merged(tmp_path, wheels), tmp_path / "site")
    for cap, expected in (("haswell", FAST), ("nehalem", BASE)):
        done = run("qemu-x86_64", "-cpu", cap.title(), sys.executable, "-c", SHOW, cwd=site)
        assert done.stdout == f"{expected}\n"


def test_a_plugin_gets_labelled_builds_and_no_chooser(tmp_path):
    more = [{"pkg/ops.so": plugin(tmp_path / f"{n}.so", n, e)} for n, e in enumerate((BASE, FAST))]
    path = merged(tmp_path, pair(tmp_path, *more))
    assert names_in(path, "pkg/ops") == [f"pkg/ops.{FAST}.so", f"pkg/ops.{BASE}.so"]


def test_a_plugins_builds_share_no_statics(tmp_path):
    code = "inline int &count() { static int n; return n; } int *place() { return &count(); }\n"
    options = {"extra": code, "cc": "g++", "suffix": ".cpp"}
    builds = [plugin(tmp_path / f"{n}.so", n, e, **options) for n, e in enumerate((BASE, FAST))]
    site = unpacked(merged(tmp_path, pair(tmp_path, *({"ops.so": b} for b in builds))), tmp_path)
    for path, binding in ((builds[1], "UNIQUE"), (site / f"ops.{FAST}.so", "WEAK")):
        assert re.search(f"{binding} .* _ZZ5count", run("readelf", "--dyn-syms", path).stdout)


def test_the_wheel_is_gated_before_it_is_written(tmp_path):
    prebuilt = {"pkg/vendor.so": library(tmp_path / "v.so", FAST, "-O3", code=VECTORS, stamp=False)}
    wheels = pair(tmp_path, prebuilt, prebuilt)
    assert "on x86-64:\n    vendor.so: needs avx" in refusal(tmp_path, *wheels)
    assert merged(tmp_path, wheels, "--ignore", "vendor.so").exists()


def test_wrong_inputs_are_named(tmp_path):
    base, fast = pair(tmp_path)
    (tmp_path / "text.whl").write_text("text")
    escaping = wheel(tmp_path, "any", {"../up.py": b""})
    twin = one_build(tmp_path, "twin", f"-march={FAST}")
    for other, said in (
        (one_build(tmp_path, "bare", stamp=False), "has no stamped binary"),
        (one_build(tmp_path, "tag", "-mavx", tag="manylinux1_x86_64"), "one name, version and set"),
        (twin, "is a target given twice?"),
        (tmp_path / "absent.whl", "no such file"),
        (tmp_path / "text.whl", "a damaged wheel"),
        (escaping, "outside the wheel's folder"),
    ):
        assert said in refusal(tmp_path, base, fast, other)
