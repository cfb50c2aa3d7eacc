"""The closure is what the platform's loader would open. `ldd` and QEMU are the judges."""

import os
import re
import signal

import pytest

import cpugate
from support.specimens import (
    AVX2_CONSTRUCTOR,
    PLAIN,
    dll,
    dylib,
    failure,
    library,
    plugin,
    with_plugins,
)
from support.tools import cli, python, run

USER = "int answer(void); int ask(void) { return answer(); }\n"
OLD_RPATH = "-Wl,--disable-new-dtags"


def helper(folder, level="x86-64", *flags, name="helper", **options):
    return library(folder / f"lib{name}.so", level, f"-Wl,-soname,lib{name}.so", *flags, **options)


def linking(*paths):
    return ["-Wl,--no-as-needed", *paths, "-Wl,--as-needed"]


def closure(path):
    (file,) = cpugate.scan(path).files
    return {os.path.realpath(binary.path) for binary in file.closure.dependencies}


def ldd(path):
    found = re.findall(r"=> (\S+) \(", run("ldd", path).stdout)
    return {os.path.realpath(name) for name in found if not re.search(r"/lib[cm]\.so", name)}


def test_a_baseline_plugin_that_links_an_avx2_helper_needs_avx2(tmp_path):
    fast = helper(tmp_path / "libs", "x86-64-v3", code=PLAIN + AVX2_CONSTRUCTOR)
    path = plugin(tmp_path / "demo.so", 1, "x86-64", *linking(fast), "-Wl,-rpath,$ORIGIN/libs")
    plain = python(f"import ctypes; ctypes.CDLL({str(path)!r})", cpu="Nehalem", check=False)
    assert plain.returncode == -signal.SIGILL
    named = "its dependency libhelper.so: needs abm, avx, avx2"
    assert named in failure(tmp_path, "cpugate.ops.demo.value()", cpu="Nehalem")
    assert named in cli("check", path, "--target", "nehalem").stdout
    assert with_plugins(tmp_path, "print(cpugate.ops.demo.value())", cpu="Haswell").stdout == "1\n"


@pytest.mark.parametrize("library_path", ["", "env"])
@pytest.mark.parametrize("tags", [OLD_RPATH, "-Wl,--enable-new-dtags"])
def test_the_search_order_is_that_of_the_real_loader(tmp_path, monkeypatch, tags, library_path):
    deep = helper(tmp_path / "own", name="deep")
    helper(tmp_path / "env", name="deep")
    middle = helper(tmp_path / "own", "x86-64", *linking(deep))
    helper(tmp_path / "env", "x86-64", *linking(deep))
    helper(tmp_path / "foreign", "armv8-a", cc="aarch64-linux-gnu-gcc")
    rpath = "-Wl,-rpath,${ORIGIN}/absent:$ORIGIN/foreign:$ORIGIN/own"
    path = library(tmp_path / "top.so", "x86-64", *linking(middle), rpath, tags)
    monkeypatch.setenv("LD_LIBRARY_PATH", library_path and str(tmp_path / library_path))
    assert closure(path) == ldd(path) != set()


def test_the_hosts_own_libraries_are_found_as_ldd_finds_them():
    assert closure("/usr/bin/readelf") == ldd("/usr/bin/readelf") != set()


def test_a_helper_counts_only_through_the_builds_that_link_it(tmp_path):
    fast = helper(tmp_path, "x86-64-v3")
    library(tmp_path / "calc.x86-64-v3.so", "x86-64-v3", *linking(fast), "-Wl,-rpath,$ORIGIN")
    library(tmp_path / "calc.x86-64.so")
    assert cpugate.scan(tmp_path, target="nehalem").exit_code == 0


def test_libraries_that_link_each_other_are_still_judged(tmp_path):
    first = helper(tmp_path, name="first")
    second = helper(tmp_path, "x86-64-v3", *linking(first), "-Wl,-rpath,$ORIGIN", name="second")
    helper(tmp_path, "x86-64", *linking(second), "-Wl,-rpath,$ORIGIN", name="first")
    report = cpugate.scan(tmp_path, target="nehalem")
    assert [family.status for family in report.families] == ["incompatible"] * 2


def test_an_unstamped_helper_is_trusted_with_a_warning(tmp_path):
    bare = helper(tmp_path, stamp=False)
    plugin(tmp_path / "demo.so", 1, "x86-64", *linking(bare), "-Wl,-rpath,$ORIGIN")
    done = cli("check", tmp_path, "--no-audit")
    assert done.returncode == 0
    assert "warning: " in done.stdout and "its dependency libhelper.so: no stamp" in done.stdout
    assert with_plugins(tmp_path, "print(cpugate.ops.demo.value())").stdout == "1\n"


def test_a_truncated_helper_is_not_opened(tmp_path):
    cut = helper(tmp_path)
    plugin(tmp_path / "demo.so", 1, "x86-64", *linking(cut), "-Wl,-rpath,$ORIGIN")
    cut.write_bytes(cut.read_bytes()[:4000])
    assert "its dependency libhelper.so: truncated" in failure(tmp_path, "cpugate.ops.demo.value()")
    assert cli("check", tmp_path / "demo.so").returncode == 2


def test_a_missing_helper_is_named(tmp_path):
    gone = helper(tmp_path)
    path = library(tmp_path / "top.so", "x86-64", *linking(gone))
    gone.unlink()
    assert "links libhelper.so, which was not found" in cli("check", path).stdout


def test_a_chain_past_the_limit_is_refused(tmp_path):
    last = helper(tmp_path, name="n001")
    first = helper(
        tmp_path, "x86-64", *linking(last), "-Wl,-rpath,$ORIGIN", name="n000"
    ).read_bytes()
    for number in range(70):
        renamed = re.sub(rb"libn00([01])", lambda m, n=number: b"libn%03d" % (n + int(m[1])), first)
        (tmp_path / f"libn{number:03}.so").write_bytes(renamed)
    done = cli("check", tmp_path / "libn000.so", "--no-audit")
    assert (done.returncode, "limit of 64 deep" in done.stdout) == (2, True)


@pytest.mark.parametrize("prefix", ["@loader_path/libs", "@rpath"])
def test_macos_helpers_are_found(tmp_path, prefix):
    name = f"-Wl,-install_name,{prefix}/libhelper.dylib"
    fast = dylib(tmp_path / "libs/libhelper.dylib", "x86_64", "-mavx2", name)
    flags = [fast, "-Wl,-rpath,@loader_path/libs", "-Wl,-undefined,dynamic_lookup"]
    path = dylib(tmp_path / "top.dylib", "x86_64", *flags, code=USER)
    assert "libhelper.dylib: needs avx2" in cli("check", path, "--target", "ivybridge").stdout


def test_windows_helpers_are_found_in_any_case(tmp_path):
    fast = dll(tmp_path / "Helper.dll", "-mavx2")
    path = dll(tmp_path / "top.dll", fast, code=USER)
    fast.rename(tmp_path / "HELPER.DLL")
    assert "HELPER.DLL: needs avx2" in cli("check", path, "--target", "ivybridge").stdout


@pytest.mark.parametrize("name", ["libutil.so", "libstdc++.so.6"])
def test_a_bundled_library_is_judged_though_the_system_has_its_name(tmp_path, name):
    fast = library(tmp_path / name, "x86-64-v3", f"-Wl,-soname,{name}")
    path = library(tmp_path / "top.so", "x86-64", *linking(fast), "-Wl,-rpath,$ORIGIN")
    assert closure(path) == ldd(path) == {str(fast)}


def test_a_filter_loads_its_library(tmp_path):
    fast = helper(tmp_path, "x86-64-v3")
    path = library(tmp_path / "top.so", "x86-64", "-Wl,-F,libhelper.so,-rpath,$ORIGIN")
    load = f"import ctypes; ctypes.CDLL({str(path)!r}); print(open('/proc/self/maps').read())"
    assert str(fast) in python(load).stdout
    assert closure(path) == {str(fast)}


def test_a_linked_programs_origin_is_its_real_folder(tmp_path):
    fast = helper(tmp_path / "app/lib", "x86-64-v3")
    code = "int answer(void); int main(void) { return answer(); }"
    real = library(
        tmp_path / "app/bin/tool",
        "x86-64",
        fast,
        "-Wl,-rpath,$ORIGIN/../lib",
        code=code,
        shared=False,
    )
    (tmp_path / "tool").symlink_to(real)
    assert run(tmp_path / "tool", check=False).returncode == 42
    assert closure(tmp_path / "tool") == {str(fast)}


def test_the_loader_uses_the_library_path_that_the_process_began_with(tmp_path):
    helper(tmp_path / "fast", "x86-64-v3", code=PLAIN + AVX2_CONSTRUCTOR)
    plugin(tmp_path / "demo.so", 1, "x86-64", *linking(helper(tmp_path / "slow")))
    for start, later, outcome in (("fast", "slow", "libhelper.so: needs"), ("slow", "fast", "1\n")):
        call = (
            f"os.environ['LD_LIBRARY_PATH'] = folder + '/{later}'; print(cpugate.ops.demo.value())"
        )
        env = {"LD_LIBRARY_PATH": tmp_path / start}
        assert outcome in failure(tmp_path, call, env=env, cpu="Nehalem")
