"""The two questions: what is the oldest CPU that runs this, and what changed?"""

import json

import pytest

import cpugate
from support.deployed import written
from support.specimens import library, wheel
from support.tools import cli, cli_json, compile_to, tool

USER = "int answer(void); int ask(void) { return answer(); }\n"


@pytest.mark.parametrize(
    ("flags", "oldest"),
    [
        (["x86-64"], "x86-64"),
        (["x86-64", "-mpopcnt"], "x86-64 + popcnt"),
        (["x86-64-v2", "-mavx"], "x86-64-v2 + avx"),
        (["x86-64", "-mavx2"], "x86-64-v3"),
        (["x86-64-v3", "-maes"], "x86-64-v3 + aes"),
    ],
)
def test_the_oldest_cpu_is_a_level_and_further_features(tmp_path, flags, oldest):
    path = library(tmp_path / "a.so", *flags)
    for target in ("qemu64", "sapphirerapids"):
        assert f"oldest CPU: {oldest}\n" in cli("scan", path, "-t", target).stdout


def test_the_oldest_cpu_is_given_for_each_package_and_architecture(tmp_path, simd):
    out = tmp_path / "out"
    out.mkdir()
    wheel(out, "linux_x86_64", {build.name: build for build in simd.iterdir()}, "several-1")
    wheel(out, "linux_x86_64", {"a.so": library(tmp_path / "a.so", "x86-64-v2")}, "one-1")
    arm = library(tmp_path / "b.so", "armv8-a+crc", cc=tool("aarch64-linux-gnu-gcc"))
    wheel(out, "linux_aarch64", {"a.so": arm}, "one-1")
    report = cpugate.scan(out, target=["haswell", "graviton2"])
    by_package = {
        package.name: list(map(str, package.oldest_cpus)) for package in report.by_package()
    }
    assert by_package == {"one": ["armv8a + crc32", "x86-64-v2"], "several": ["x86-64"]}
    assert list(map(str, report.oldest_cpus)) == by_package["one"]


@pytest.mark.parametrize("arch", ["i686", "arm", "powerpc64le", "s390x"])
def test_every_architecture_has_an_oldest_cpu(tmp_path, arch):
    cc = tool("arm-linux-gnueabihf-gcc" if arch == "arm" else f"{arch}-linux-gnu-gcc")
    report = cpugate.scan(compile_to(tmp_path / "a.so", "int a;", cc=cc))
    (oldest,) = report.oldest_cpus
    assert cpugate.scan(tmp_path, target=str(oldest).replace(" + ", ",+")).exit_code == 0


def release(folder, version, bundled, modules):
    """A wheel whose bundled library has another hash and version in each release."""
    name = f"libdep-{str(version) * 8}.so.{version}.1"
    dependency = library(folder / name, *bundled, f"-Wl,-soname,{name}")
    members = {f"demo.libs/{name}": dependency}
    for module, flags in modules.items():
        path = library(folder / "m.so", *flags, dependency, code=USER)
        members[f"demo/{module}.cpython-31{version}-x86_64-linux-gnu.so"] = path.read_bytes()
    return wheel(folder, f"manylinux_2_2{version}_x86_64", members, f"demo-{version}.0")


def saved(path, *arguments):
    return written(path, cli("scan", *arguments, "--json").stdout.encode())


def test_only_new_needs_fail_across_versions_and_hashes(tmp_path):
    plain, v2, aes = ["x86-64"], ["x86-64-v2"], ["x86-64", "-maes"]
    old = release(tmp_path, 1, v2, {"a": aes, "sub/a": plain})
    options = ["-t", "qemu64", "--baseline", saved(tmp_path / "old.json", old, "-t", "qemu64")]
    same = release(tmp_path, 2, v2, {"a": aes, "sub/a": plain, "new": plain})
    done = cli("check", same, *options, "--junit", tmp_path / "junit.xml")
    assert done.returncode == 0 and "no need came or went" in done.stdout
    assert "3 accepted" in done.stdout and 'failures="0"' in (tmp_path / "junit.xml").read_text()
    assert "::error" not in cli("check", same, *options, "--format", "github").stdout
    worse = release(tmp_path, 3, [*v2, "-mno-popcnt"], {"a": aes, "sub/a": aes})
    report = cli_json("check", worse, *options)
    (came,), (went,) = report["baseline"]["came"], report["baseline"]["went"]
    assert (report["verdict"], came["what"], went["what"]) == ("incompatible", "aes", "popcnt")
    assert "demo/sub/a." in came["file"] and "libdep-11111111" in went["file"]


def test_a_new_need_that_the_target_has_is_listed_and_passes(tmp_path):
    earlier = saved(tmp_path / "old.json", library(tmp_path / "old/a.so"))
    new = library(tmp_path / "new/a.so", "x86-64", "-mpopcnt")
    done = cli("check", new, "-t", "haswell", "--baseline", earlier)
    assert done.returncode == 0 and f"new need: {new}: popcnt" in done.stdout


def test_a_need_is_new_to_a_file_even_if_another_had_it(tmp_path):
    folder, fast = tmp_path / "app", "x86-64-v3"
    bad = library(folder / "libbad.so", fast, "-Wl,-soname,libbad.so")
    for name, level in (("m.so", "x86-64"), ("tests/c.so", fast), ("core/c.so", "x86-64")):
        library(folder / name, level)
    check = ["check", folder, "-t", "nehalem", "--baseline"]
    check.append(saved(tmp_path / "old.json", folder, "-t", "nehalem"))
    library(folder / "m.so", "x86-64", bad, code=USER)
    done = cli(*check)
    assert done.returncode == 1 and "new need: " + str(folder / "m.so") in done.stdout
    for name, level in (("m.so", "x86-64"), ("tests/c.so", "x86-64"), ("core/c.so", fast)):
        library(folder / name, level)
    assert cli(*check).returncode == 1


def test_to_drop_the_plainest_build_is_a_new_need(tmp_path):
    folder = tmp_path / "builds"
    plain, _ = (library(folder / f"a.{level}.so", level) for level in ("x86-64", "x86-64-v3"))
    earlier = saved(tmp_path / "old.json", folder, "-t", "nehalem")
    plain.unlink()
    assert cli("check", folder, "-t", "nehalem", "--baseline", earlier).returncode == 1


def test_what_was_unknown_is_accepted_and_a_wrong_baseline_is_named(tmp_path):
    damaged = written(tmp_path / "a.so", b"\x7fELF")
    earlier = saved(tmp_path / "old.json", damaged)
    # PowerShell's `>` writes UTF-16.
    earlier.write_text(earlier.read_text(), "utf-16")
    assert cli("check", damaged, "--baseline", earlier).returncode == 0
    other = written(tmp_path / "b.so", b"\x7fELF")
    assert cli("check", damaged, other, "--baseline", earlier).returncode == 2
    done = cli("check", damaged, "--baseline", written(tmp_path / "x.json", b"[]"))
    assert done.returncode == 2 and "x.json: not a report" in done.stderr


def test_one_version_of_a_library_does_not_excuse_another(tmp_path):
    library(tmp_path / "1/libx.so.1.0", "x86-64-v3")
    library(tmp_path / "1/libx.so.2.0")
    options = ["-t", "nehalem", "--baseline"]
    options.append(saved(tmp_path / "old.json", tmp_path / "1", "-t", "nehalem"))
    for folder, names in (("1", ("1.0", "2.0")), ("2", ("1.1", "2.1"))):
        first, second = (tmp_path / f"{folder}/libx.so.{name}" for name in names)
        library(first, "x86-64-v3")
        library(second)
        assert cli("check", first.parent, *options).returncode == 0
        library(second, "x86-64-v3")
        assert cli("check", first.parent, *options).returncode == 1


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [("haswell", "nehalem", 1), ("nehalem", "nehalem", 0), ("nehalem", "kvm64", 1)],
)
def test_a_failure_is_accepted_only_on_the_target_where_it_was(tmp_path, before, now, status):
    path = library(tmp_path / "a.so", "x86-64-v3")
    earlier = saved(tmp_path / "old.json", path, "-t", before)
    assert cli("check", path, "-t", now, "--baseline", earlier).returncode == status


@pytest.mark.parametrize(
    "system", [["--libc", "glibc-2.17"], ["--libc", "musl"], ["--page-size", "65536"], ["-t", "m1"]]
)
def test_a_baseline_that_has_its_facts_only_in_messages_is_read(tmp_path, system):
    code = "#include <dlfcn.h>\nvoid *f(char *p) { return dlopen(p, 1); }"  # GLIBC_2.34
    arguments = [library(tmp_path / "a.so", code=code), "-t", "haswell", *system]
    assert cli("check", *arguments).returncode == 1

    def as_release_0_2_wrote(part):
        if "code" in part:
            del part["need"], part["target"]
        return part

    report = json.loads(cli("scan", *arguments, "--json").stdout, object_hook=as_release_0_2_wrote)
    earlier = written(tmp_path / "old.json", json.dumps(report).encode())
    done = cli("check", *arguments, "--baseline", earlier)
    assert done.returncode == 0 and "no need came or went" in done.stdout
