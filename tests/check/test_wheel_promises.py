"""Variants, the rarer tags, and files that pass for another platform's."""

import json
import zipfile

import pytest

import cpugate
from support.specimens import MAC, PLAIN, codes, library, wheel
from support.tools import cli, compile_to, run, tool

LINUX = "manylinux_2_17_x86_64"


def variant(folder, label, properties, member, tag=LINUX):
    members = {"p/k.so": member}
    if properties is not None:
        document = {"variants": {label: properties}}
        members["demo-1.0.dist-info/variant.json"] = json.dumps(document).encode()
    folder.mkdir(exist_ok=True)
    path = wheel(folder, tag, members)
    return path.rename(folder / f"{path.stem}-{label}.whl")


def warnings(report):
    return " ".join(warning.message for warning in report.warnings)


@pytest.mark.parametrize("name", ["p-1-cp313-cp313-win_arm64-null", "p-1-7-py3-none-win_arm64-a.b"])
def test_a_variant_label_is_not_the_platform(tmp_path, name):
    path = wheel(tmp_path, "any", {"k.so": library(tmp_path / "k.so")})
    report = cpugate.scan(path.rename(tmp_path / f"{name}.whl"), target="haswell")
    assert "tagged win_arm64" in report.problems[0].message


@pytest.mark.parametrize(
    ("properties", "code"),
    [
        ({"x86_64": {"level": ["v3"]}}, 0),
        ({"x86_64": {"level": ["v2"]}}, 1),
        ({"x86_64": {"level": ["v3", "v2"]}}, 1),
        ({"x86_64": {"level": ["v2"], "avx2": ["on"]}}, 1),
        ({"x86_64": {"level": ["v4"]}, "nvidia": {"sm_arch": ["90_real"]}}, 0),
    ],
)
def test_a_variant_is_held_to_its_properties(tmp_path, properties, code):
    path = variant(tmp_path, "fast", properties, library(tmp_path / "k.so", "x86-64-v3"))
    assert cpugate.scan(path, target="zen4").exit_code == code


def test_each_target_is_judged_on_the_variant_that_it_would_get(tmp_path):
    dist, v3 = tmp_path / "dist", {"x86_64": {"level": ["v3"]}}
    variant(dist, "v3", v3, library(tmp_path / "k.so", "x86-64-v3"))
    assert cpugate.scan(dist, target="nehalem").exit_code == 1
    variant(dist, "null", {}, library(tmp_path / "k.so", "x86-64-v2"))
    for targets, code in (("nehalem", 0), ("nehalem haswell", 0), ("qemu64 haswell", 1)):
        done = cli("check", dist, *(f"--target={name}" for name in targets.split()))
        assert done.returncode == code, done.stdout


def test_what_cannot_be_checked_is_said(tmp_path):
    built = library(tmp_path / "k.so")
    for path, said in (
        (wheel(tmp_path, "plan9_amd64", {"k.so": built}), "its tag plan9_amd64 is unknown"),
        (variant(tmp_path, "a", None, built), "variant.json is missing"),
        (variant(tmp_path, "b", {"x86_64": {"level": ["v9"]}}, built), "x86_64::level is unknown"),
    ):
        report = cpugate.scan(path)
        assert report.exit_code == 0 and said in warnings(report)


def clang(target, *flags):
    return lambda path: compile_to(path, PLAIN, "-target", target, *MAC, *flags, cc="clang-19")


ANDROID, IOS = clang("aarch64-linux-android21"), clang("arm64-apple-ios13")
ARMV6 = clang("armv6-linux-gnueabihf")


@pytest.mark.parametrize(
    ("tag", "right", "wrong"),
    [
        ("android_21_arm64_v8a", ANDROID, clang("aarch64-linux-gnu")),
        ("android_21_x86_64", clang("x86_64-linux-android21"), ANDROID),
        ("ios_13_0_arm64_iphoneos", IOS, clang("arm64-apple-macos11")),
        ("ios_13_0_arm64_iphonesimulator", clang("arm64-apple-ios13-simulator"), IOS),
        ("macosx_11_0_arm64", clang("arm64-apple-macos11"), clang("arm64-apple-tvos14")),
        ("macosx_11_0_arm64", clang("arm64-apple-macos11"), clang("arm64-apple-xros1")),
        ("linux_armv6l", ARMV6, clang("armv7a-linux-gnueabihf")),
        ("linux_armv7l", clang("armv7a-linux-gnueabihf"), clang("armv8a-linux-gnueabihf")),
        ("musllinux_1_2_armv7l", clang("armv7a-linux-musleabihf"), clang("armv7a-linux-musleabi")),
    ],
)
def test_the_rarer_tags_are_held_to(tmp_path, tag, right, wrong):
    for make, fails in ((right, False), (wrong, True)):
        path = wheel(tmp_path, tag, {"k.so": make(tmp_path / "k.so")})
        assert ("wheel-tag" in codes(cpugate.scan(path, target="m1"))) == fails


def test_arm64ec_is_not_x86_64(tmp_path):
    # A load configuration of 208 bytes, whose last field points to the metadata of ARM64EC.
    code = "int metadata[32] = {2}; void *const _load_config_used[26] = {(void *)208, [25] = %s};"
    for machine, field, expected in (("arm64ec", "metadata", 1), ("x86_64", "0", 0)):
        target = "-target", f"{machine}-pc-windows-msvc"
        unit = compile_to(
            tmp_path / "k.obj", code % field, *target, "-c", cc="clang-19", shared=False
        )
        run(
            tool("lld-link-19"),
            "/dll",
            "/noentry",
            f"/machine:{machine.replace('x86_', 'x')}",
            unit,
            f"/out:{tmp_path}/k.dll",
        )
        for path in (unit, tmp_path / "k.dll"):
            report = cpugate.scan(path, target="haswell")
            assert (report.files[0].arch, report.exit_code) == (machine, expected)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("other", ["demo-1.0.data/platlib/p/k.so", "p/k.so", "p//k.so"])
@pytest.mark.parametrize("levels", [("x86-64-v3", "x86-64"), ("x86-64", "x86-64-v3")])
def test_two_members_for_one_path_must_both_run(tmp_path, other, levels):
    path = wheel(tmp_path, LINUX, {other: library(tmp_path / "k.so", levels[0])})
    with zipfile.ZipFile(path, "a") as archive:
        archive.write(library(tmp_path / "k.so", levels[1]), "p/k.so")
    assert cpugate.scan(path, target="nehalem").exit_code == 1
    report = cpugate.scan(path, target="haswell")
    assert report.exit_code == 0 and "several members install to p/k.so" in warnings(report)


def test_modules_named_only_by_their_labels_are_one_family(tmp_path):
    for name, flag in (("avx2", "-mavx2"), ("sse4", "-msse4.1"), ("sse2", "-msse2")):
        library(tmp_path / f"{name}.abi3.so", "x86-64", flag)
    report = cpugate.scan(tmp_path, target="ivybridge")
    assert report.families[0].outcomes["ivybridge"].chosen.endswith("sse4.abi3.so")
    assert (report.exit_code, report.warnings) == (0, ())
    assert cpugate.find_library("sse2", tmp_path).endswith("/sse2.abi3.so")
    (lone,) = cpugate.scan(tmp_path / "avx2.abi3.so", target="ivybridge").families
    assert (lone.name, lone.status) == (str(tmp_path / "avx2.abi3.so"), "incompatible")


def test_a_named_folder_or_a_platform_wheel_with_no_binary_is_pointed_out(tmp_path):
    good = library(tmp_path / "good/deep/k.so")
    (tmp_path / "empty").mkdir()
    wheels = [wheel(tmp_path, tag, {"a.py": b""}) for tag in (LINUX, "any")]
    report = cpugate.scan(tmp_path / "good", good.parent, tmp_path / "empty", *wheels)
    assert [warning.file for warning in report.warnings] == [
        str(tmp_path / "empty"),
        str(wheels[0]),
    ]
