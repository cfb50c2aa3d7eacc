"""The dependency that is judged is the one that glibc or musl really loads."""

import os
import random
import shutil
import sys

import pytest

import cpugate
from cpugate.cpu.target import System
from cpugate.dependencies import glibc
from cpugate.targets.named import named_target
from support.specimens import AVX2_CONSTRUCTOR, PLAIN, failure, library, plugin, with_plugins
from support.tools import cli, compile_to, run, tool

HOST = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    if (!dlopen(words[1], RTLD_NOW)) return 1;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""
# Only a path's text is known at link time, so each library has room for one to be written in.
ROOM = "R" * 200
FOLDERS = ["a", "b", "c", "a/lib/x86_64-linux-gnu", "a/x86_64", "a/haswell", "b/$LIBRARY"]
SUBFOLDERS = ["", "", "", "tls", "x86_64", "haswell", "tls/x86_64", "haswell/x86_64", "i686"]
SUBFOLDERS += [f"glibc-hwcaps/x86-64-v{level}" for level in (2, 3, 4)]
ENTRIES = ["{top}/a", "{top}/b", "{top}/c", "$ORIGIN", "${{ORIGIN}}/../b", "$ORIGIN/../c"]
TOKENS = ["{top}/a/$LIB", "{top}/a/${{PLATFORM}}", "{top}/b/$LIBRARY"]
TAGS = {"none": [], "rpath": ["--disable-new-dtags"], "runpath": ["--enable-new-dtags"]}


def linking(*paths):
    return ["-Wl,--no-as-needed", *paths, "-Wl,--as-needed"]


def templates(folder, cc):
    """The bytes of top, which links mid, which links leaf: each with every kind of path."""
    made, below = {}, []
    for name in ("leaf", "mid", "top"):
        path = folder / f"lib{name}.so"
        for tag, options in TAGS.items():
            flags = [f"-Wl,{option},-rpath,{ROOM}" for option in options]
            library(path, "x86-64", f"-Wl,-soname,{path.name}", *linking(*below), *flags, cc=cc)
            made[name, tag] = path.read_bytes()
        below = [path]
    return made


def lay_out(top, made, chance):
    def entries():
        chosen = chance.sample(ENTRIES * 2 + TOKENS, chance.randint(1, 3))
        return [text.format(top=top) for text in chosen]

    def put(name, folder):
        text = ":".join(entries()).encode().ljust(len(ROOM), b"\0")
        assert len(text) == len(ROOM)
        data = made[name, chance.choice(list(TAGS))].replace(ROOM.encode(), text)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"lib{name}.so").write_bytes(data)

    put("top", top / "a")
    for name in ("mid", "leaf"):
        for folder in chance.choices(FOLDERS + FOLDERS[:3] * 2, k=9):
            put(name, top / folder / chance.choice(SUBFOLDERS))
    return ":".join(str(top / name) for name in chance.sample("abc", chance.choice([0, 0, 1, 2])))


@pytest.mark.parametrize(
    ("cc", "cpu"),
    [("gcc", "host"), ("gcc", "Nehalem"), ("gcc", "Haswell"), ("musl-gcc", "host")],
)
def test_generated_layouts_resolve_as_the_real_loader_does(tmp_path_factory, monkeypatch, cc, cpu):
    folder = tmp_path_factory.mktemp("l")
    host = compile_to(folder / "host", HOST, cc=cc, shared=False, stamp=False)
    made, loaded = templates(folder / "made", cc), 0
    emulator = [] if cpu == "host" else [tool("qemu-x86_64"), "-cpu", cpu]
    target = cpugate.host() if cpu == "host" else named_target(cpu)
    target = target.replace(
        system=cpugate.host().system if cc == "gcc" else System("linux", "musl")
    )
    for seed in range(120 if cpu == "host" else 50):
        top = folder / str(seed)
        library_path = lay_out(top, made, random.Random(seed))
        monkeypatch.setenv("LD_LIBRARY_PATH", library_path if cpu == "host" else "")
        done = run(*emulator, host, top / "a/libtop.so", check=False)
        (file,) = cpugate.scan(top / "a/libtop.so", target=target).files
        assert bool(file.closure.missing) == (done.returncode == 1), seed
        if not done.returncode:
            mapped = {line.split()[-1] for line in done.stdout.splitlines() if str(top) in line}
            judged = [file.closure.root, *file.closure.dependencies]
            assert {os.path.realpath(binary.path) for binary in judged} == mapped, seed
            loaded += 1
    assert loaded > 12


def test_the_cache_is_read_in_the_order_that_ldconfig_lists(tmp_path):
    ldconfig = shutil.which("ldconfig") or tool("/sbin/ldconfig")
    for folder in ("usr/local/lib", "lib", "lib/glibc-hwcaps/x86-64-v3", "lib/haswell"):
        library(tmp_path / folder / "libdep.so.1", "x86-64", "-Wl,-soname,libdep.so.1")
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/ld.so.conf").write_text("/usr/local/lib\n/lib\n")
    run(ldconfig, "-r", tmp_path)
    cache = tmp_path / "etc/ld.so.cache"
    lines = run(ldconfig, "-p", "-C", cache).stdout.splitlines()
    listed = [line.split(" => ")[1] for line in lines if " => " in line]
    assert listed[-2:] == ["/usr/local/lib/libdep.so.1", "/lib/libdep.so.1"]
    for cpu, expected in (("haswell", listed), ("nehalem", listed[-2:])):
        assert glibc.cached_paths(cache.read_bytes(), "libdep.so.1", named_target(cpu)) == expected
    for cut in range(0, cache.stat().st_size, 7):
        found = glibc.cached_paths(cache.read_bytes()[:cut], "dep.so.1", named_target("haswell"))
        assert found == []


def test_each_target_gets_its_own_copy_of_a_dependency(tmp_path):
    soname = "-Wl,-soname,libdep.so"
    plain = library(tmp_path / "libdep.so", "x86-64", soname)
    fast = tmp_path / "glibc-hwcaps/x86-64-v3/libdep.so"
    library(fast, "x86-64-v3", soname, code=PLAIN + AVX2_CONSTRUCTOR)
    plugin(tmp_path / "demo.so", 1, "x86-64", *linking(plain), "-Wl,-rpath,$ORIGIN")
    for targets in (["nehalem"], ["nehalem", "haswell"]):
        assert cpugate.scan(tmp_path, target=targets).exit_code == 0
    call = "print(cpugate.ops.demo.value())"
    assert with_plugins(tmp_path, call, cpu="Nehalem").stdout == "1\n"
    assert with_plugins(tmp_path, call, {"CPUGATE_MAX": "x86-64"}, cpu="Haswell").stdout == "1\n"

    fast.parent.rename(fast.parent.with_name("x86-64-v2"))
    assert cpugate.scan(tmp_path, target=["qemu64", "haswell"]).exit_code == 0
    assert cpugate.scan(tmp_path, target="nehalem").exit_code == 1
    assert (
        cli("check", tmp_path / "demo.so", "-t", "nehalem", "--libc", "glibc-2.32").returncode == 0
    )
    assert (
        cli("check", tmp_path / "demo.so", "-t", "nehalem", "--libc", "glibc-2.33").returncode == 1
    )
    for cap in ("", "x86-64"):
        refused = failure(tmp_path, call, env={"CPUGATE_MAX": cap}, cpu="Nehalem")
        assert "its dependency libdep.so: needs" in refused


@pytest.mark.parametrize(("version", "code"), [("2.36", 1), ("2.37", 0)])
def test_legacy_subfolders_end_with_glibc_2_36(tmp_path, version, code):
    plain = library(tmp_path / "libdep.so", "x86-64", "-Wl,-soname,libdep.so")
    library(tmp_path / "x86_64/libdep.so", "x86-64-v3", "-Wl,-soname,libdep.so")
    top = library(tmp_path / "top.so", "x86-64", *linking(plain), "-Wl,-rpath,$ORIGIN")
    assert cli("check", top, "-t", "nehalem", "--libc", f"glibc-{version}").returncode == code


def test_this_machines_library_path_only_fills_gaps_for_another_target(tmp_path):
    own = library(tmp_path / "own/libdep.so", "x86-64-v3", "-Wl,-soname,libdep.so")
    library(tmp_path / "ci/libdep.so", "x86-64", "-Wl,-soname,libdep.so")
    top = library(tmp_path / "top.so", "x86-64", *linking(own), "-Wl,-rpath,$ORIGIN/own")
    check = ["check", top, "--target", "nehalem"]
    assert cli(*check, env={"LD_LIBRARY_PATH": tmp_path / "ci"}).returncode == 1
    own.parent.rename(tmp_path / "moved")
    assert cli(*check, env={"LD_LIBRARY_PATH": tmp_path / "moved"}).returncode == 1


def test_the_rpath_of_python_itself_comes_before_the_library_path(tmp_path):
    patchelf = os.environ.get("CPUGATE_TEST_PATCHELF") or tool("patchelf")
    python = shutil.copy(os.path.realpath(sys.executable), tmp_path / "python")
    rpath = f"{tmp_path}/fast:{sys.base_prefix}/lib"
    run(patchelf, "--force-rpath", "--set-rpath", rpath, python)
    soname = "-Wl,-soname,libdep.so"
    library(tmp_path / "fast/libdep.so", "x86-64-v3", soname, code=PLAIN + AVX2_CONSTRUCTOR)
    slow = library(tmp_path / "slow/libdep.so", "x86-64", soname)
    top = library(tmp_path / "top.so", "x86-64", *linking(slow))
    env = {"LD_LIBRARY_PATH": slow.parent, "PYTHONPATH": ":".join(sys.path)}
    env["PYTHONHOME"] = sys.base_prefix
    command = [tool("qemu-x86_64"), "-cpu", "Nehalem", python, "-c"]
    assert (
        run(*command, f"import ctypes; ctypes.CDLL('{top}')", env=env, check=False).returncode < 0
    )
    done = run(
        *command, f"import cpugate; cpugate.load_library('top', '{tmp_path}')", env=env, check=False
    )
    assert "its dependency libdep.so: needs" in done.stderr


def test_a_scanned_library_is_found_as_a_dependency(tmp_path):
    fast = library(tmp_path / "one/libdep.so", "x86-64-v3", "-Wl,-soname,libdep.so")
    library(tmp_path / "other/top.so", "x86-64", *linking(fast), "-Wl,--no-as-needed", "-lm")
    done = cli("check", tmp_path, "--target", "nehalem")
    assert "its dependency libdep.so: needs" in done.stdout and "not found" not in done.stdout


@pytest.mark.parametrize("name", ["$LIB", "a${PLATFORM}b", "$ORIGIN"])
def test_a_folder_may_be_named_like_a_token(tmp_path, name):
    folder = tmp_path / name
    helper = library(folder / "libs/libdep.so", "x86-64", "-Wl,-soname,libdep.so")
    plugin(
        folder / "demo.so", 7, "x86-64", *linking(helper), "-Wl,-rpath,$ORIGIN/libs", extra=PLAIN
    )
    code = "print(cpugate.ops.demo.value(), cpugate.load_library('demo', folder).answer())"
    assert with_plugins(folder, code).stdout == "7 42\n"
