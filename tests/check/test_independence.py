"""What becomes of a target is the same whichever other targets are named."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import cpugate
from cpugate.cpu.target import System
from cpugate.report.findings import conclusion
from cpugate.targets.named import named_target
from support.deployed import oci_files, tar, written
from support.specimens import dll, dylib, library, wheel

LINKS_LIBC = '#include <stdio.h>\nint greet(void) { return puts("hello"); }\n'
TARGETS = {
    name: named_target(cpu).replace(name=name, system=system)
    for name, cpu, system in [
        ("nehalem", "nehalem", System()),
        ("haswell", "haswell", System()),
        ("debian", "haswell", System("linux", "glibc", (2, 36))),
        ("alpine", "haswell", System("linux", "musl")),
        ("windows", "haswell", System("windows")),
        ("graviton", "graviton2", System()),
        ("mac", "m1", System("macos")),
    ]
}
KINDS = ("glibc", "fast", "musl", "arm", "mac", "windows")
PLACES = (
    "loose/{kind}/libk.so",
    "node_modules/addon/prebuilds/{kind}/addon.node",
    "node_modules/split-linux-{kind}/split.node",
    "site-packages/{kind}/_core.abi3.so",
    "{kind}.tar",
    "{kind}.image.tar",
    "{kind}.whl",
)


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binaries")
    return {
        "glibc": library(folder / "glibc.so", code=LINKS_LIBC),
        "fast": library(folder / "fast.so", "x86-64-v3"),
        "musl": library(folder / "musl.so", code=LINKS_LIBC, cc="musl-gcc"),
        "arm": library(folder / "arm.so", "armv8-a", cc="aarch64-linux-gnu-gcc"),
        "mac": dylib(folder / "mac.dylib", "arm64"),
        "windows": dll(folder / "windows.dll"),
    }


def lay_out(top, files, binaries):
    for place, kind in files:
        name = place.format(kind=kind)
        binary = binaries[kind]
        if name.endswith(".whl"):
            tag = "manylinux2014_aarch64" if kind == "arm" else "manylinux2014_x86_64"
            wheel(top, tag, {"k.so": binary}, f"{kind}-1.0")
        elif name.endswith(".image.tar"):
            platform = "arm64" if kind == "arm" else "amd64"
            written(top / name, tar(oci_files({platform: [{"k.so": binary}]})))
        else:
            written(top / name, tar({"k.so": binary}) if name.endswith(".tar") else binary)
        folder, package, *_ = [*name.split("/"), ""]
        if folder == "node_modules":
            written(top / folder / package / "package.json", json.dumps({"name": package}).encode())
        elif folder == "site-packages":
            written(top / folder / f"{kind}.dist-info/METADATA", f"Name: {kind}".encode())
            written(top / folder / f"{kind}.dist-info/RECORD", f"{kind}/_core.abi3.so,,".encode())


def fate(report, target):
    own = [family for family in report.families if not family.is_for_no_target]
    outcomes = {family.name: family.outcomes[target] for family in own if target in family.outcomes}
    return report.status_on(target), outcomes


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    files=st.lists(st.tuples(st.sampled_from(PLACES), st.sampled_from(KINDS)), max_size=5),
    names=st.lists(st.sampled_from(list(TARGETS)), min_size=2, max_size=3, unique=True),
)
@example(files=[(PLACES[1], "glibc"), (PLACES[1], "musl")], names=["debian", "haswell"])
def test_no_target_changes_anothers_fate(tmp_path_factory, binaries, files, names):
    top = tmp_path_factory.mktemp("input")
    lay_out(top, files, binaries)
    together = cpugate.scan(top, target=[TARGETS[name] for name in names])
    for name in names:
        assert fate(together, name) == fate(cpugate.scan(top, target=TARGETS[name]), name)


def test_an_addon_for_both_c_libraries_passes_on_each(tmp_path, binaries):
    lay_out(tmp_path, [(PLACES[1], kind) for kind in KINDS if kind != "fast"], binaries)
    assert cpugate.scan(tmp_path, target=TARGETS.values()).status == "compatible"


def test_an_installed_module_for_one_target_fails_on_the_other(tmp_path, binaries):
    lay_out(tmp_path, [(PLACES[3], "glibc"), (PLACES[3], "arm")], binaries)
    report = cpugate.scan(tmp_path, target=["haswell", "graviton2"])
    assert report.status_on("haswell") == report.status_on("graviton2") == "incompatible"


def test_a_breach_of_a_tag_is_not_blamed_on_the_cpu(tmp_path, binaries):
    report = cpugate.scan(wheel(tmp_path, "any", {"k.so": binaries["glibc"]}), target="haswell")
    assert (report.status, report.status_on("haswell")) == ("incompatible", "compatible")
    assert conclusion(report).startswith(
        "incompatible, as a wheel breaks the promise of its tag; otherwise compatible on haswell"
    )
