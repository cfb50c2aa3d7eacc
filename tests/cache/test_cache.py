"""The fact cache makes a start faster, and never changes a verdict."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from cpugate.cache import store
from support.specimens import library, plugin, plugin_source, with_plugins
from support.tools import ROOT, cli

# The value, and whether any header had to be parsed.
CALL = "import sys; print(cpugate.ops.demo.value(), 'elftools' in sys.modules)"


def settle():
    """A file that changed within the last tick of the clock is not cached."""
    time.sleep(0.05)


@pytest.fixture
def call(tmp_path):
    plugin(tmp_path / "plugins/demo.x86-64.so", 1)
    plugin(tmp_path / "plugins/demo.x86-64-v2.so", 2, "x86-64-v2")
    settle()

    def call(code=CALL, cpu=None, **env):
        env = {"CPUGATE_CACHE": tmp_path / "cache", **env}
        return with_plugins(tmp_path / "plugins", code, env, cpu=cpu).stdout.strip()

    return call


def cache_file(tmp_path):
    (path,) = (tmp_path / "cache").iterdir()
    return path


def test_a_warm_start_parses_nothing_and_imports_nothing_slow(call):
    assert [call(), call()] == ["2 True", "2 False"]
    slow = "{'typing', 'dataclasses', 'pathlib', 'json', 're', 'enum', 'logging', 'collections'}"
    forget = f"import sys\nfor name in {slow}: sys.modules.pop(name, None)\n"
    assert call(f"{forget}cpugate.ops.demo.value(); print({slow} & set(sys.modules))") == "set()"


def test_a_warm_call_imports_no_type_system_and_no_dependency_search(call, tmp_path):
    runtime = "-Wl,--no-as-needed", "-lm", "-lstdc++"
    plugin(tmp_path / "plugins/demo.x86-64-v2.so", 2, "x86-64-v2", *runtime)
    settle()
    unneeded = "{'cpugate.types', 'cpugate.dependencies.search'}"
    code = f"import sys; print(cpugate.ops.demo.value(), len({unneeded} & set(sys.modules)))"
    assert [call(code, LD_LIBRARY_PATH="") for _ in range(2)] == ["2 1", "2 0"]
    # Now a copy of libm could lie on the path.
    assert call(code, LD_LIBRARY_PATH=tmp_path) == "2 1"


def test_a_warm_call_checks_its_arguments_as_a_cold_one_does(call, tmp_path):
    kernels = {
        "t::mix(u8 x, f32 y = 0.5) -> f64": "r->f64 = a[0].u8 + a[1].f32",
        "t::fill(mut i32[n] out, i32[n*2] pairs) -> i64": "r->i64 = a[1].array.length",
        "t::count(i64 n) -> i32[n]": """
            for (int i = 0; i < a[0].i64; i++) ((int *)r->array.data)[i] = i""",
        "t::first(struct{i16 a, f64 b} s) -> i16": "r->i16 = *(int16_t *)a[0].pointer",
    }
    library(tmp_path / "plugins/t.so", code=plugin_source(kernels))
    settle()
    code = """
from array import array
t, one, two = cpugate.ops.t, array("i", [1]), array("i", [1, 2])
print(t.mix(255), t.mix(y=2, x=1), t.fill(one, two), t.count(3).tolist(), t.first((7, 0.5)))
print(t.mix.schema == cpugate.types.parse_schema("t::mix(u8 x, f32 y = 0.5) -> f64"))
const = memoryview(one).toreadonly()
for op, *wrong in [(t.mix, 256), (t.mix,), (t.fill, one, one), (t.fill, const, two), (t.count, -1)]:
    try: op(*wrong)
    except cpugate.ArgumentError as error: print(error)
"""
    uncached = call(code, CPUGATE_CACHE="off").splitlines()
    assert uncached[:2] == ["255.5 3.0 2 [0, 1, 2] 7", "True"] and len(uncached) == 7
    assert call(code).splitlines() == call(code).splitlines() == uncached


def test_a_changed_schema_is_seen(call, tmp_path):
    path, code = tmp_path / "plugins/t.so", "print(cpugate.ops.t.same(1.5))"
    pad(library(path, code=plugin_source({"t::same(f32 x) -> f32": "r->f32 = a[0].f32"})))
    settle()
    assert call(code) == "1.5"
    wider = plugin_source({"t::same(f64 x) -> f64": "r->f64 = 2 * a[0].f64"})
    overwrite_in_place(path, library(tmp_path / "new.so", code=wider))
    assert call(code) == "3.0"


def test_off_writes_nothing(call, tmp_path):
    home = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": ""}
    assert [call(CPUGATE_CACHE="off", **home), call(CPUGATE_CACHE="OFF", **home)] == ["2 True"] * 2
    assert os.listdir(tmp_path) == ["plugins"]
    call(CPUGATE_CACHE="", **home)
    assert os.listdir(tmp_path / "home/.cache/cpugate")


def test_one_cache_serves_several_cpus(call):
    assert [call(), call(cpu="qemu64"), call(cpu="Nehalem")] == ["2 True", "1 False", "2 False"]


def overwrite_in_place(path, source):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(source.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (before.st_size, before.st_ino)
    settle()


def pad(path):
    path.write_bytes(path.read_bytes().ljust(1 << 16, b"\0"))
    return path


def test_a_rebuild_with_the_same_size_and_mtime_is_seen(call, tmp_path):
    path = pad(tmp_path / "plugins/demo.x86-64-v2.so")
    settle()
    assert call(cpu="Nehalem") == "2 True"
    overwrite_in_place(path, plugin(tmp_path / "new.so", 3, "x86-64-v3"))
    assert call(cpu="Nehalem") == "1 True"


def test_a_rebuilt_dependency_is_seen(call, tmp_path):
    soname = "-Wl,-soname,libhelper.so"
    helper = pad(library(tmp_path / "libs/libhelper.so", "x86-64", soname))
    linking = "-Wl,--no-as-needed", helper, "-Wl,-rpath,$ORIGIN/../libs"
    plugin(tmp_path / "plugins/demo.x86-64-v2.so", 2, "x86-64-v2", *linking)
    settle()
    assert [call(CPUGATE_MAX="nehalem"), call(CPUGATE_MAX="nehalem")] == ["2 True", "2 False"]
    overwrite_in_place(helper, library(tmp_path / "new.so", "x86-64-v3", soname))
    assert call(CPUGATE_MAX="nehalem") == "1 True"


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: b"",
        lambda d: d[: len(d) // 2],
        lambda d: d.replace(b"sse4_2", b"sse4_1"),
        lambda d: os.urandom(999),
    ],
)
def test_a_damaged_cache_is_rewritten(call, tmp_path, damage):
    call()
    cache_file(tmp_path).write_bytes(damage(cache_file(tmp_path).read_bytes()))
    assert [call(), call()] == ["2 True", "2 False"]


def test_a_cache_that_cannot_be_written_is_no_error(call, tmp_path):
    (tmp_path / "file").touch()
    assert [call(CPUGATE_CACHE=where) for where in (tmp_path / "file/cache", "/proc/absent")] == [
        "2 True"
    ] * 2
    call()
    path = cache_file(tmp_path)
    path.unlink()
    os.mkfifo(path)
    assert call() == "2 True"


@pytest.mark.parametrize("expose", ["file", "folder", "owner"])
def test_a_cache_that_another_user_can_write_is_not_used(call, tmp_path, expose):
    call()
    if expose == "owner":
        if os.geteuid():
            pytest.skip("only root can give a file away")
        os.chown(cache_file(tmp_path), 12345, -1)
    else:
        (cache_file(tmp_path) if expose == "file" else tmp_path / "cache").chmod(0o777)
    assert call() == "2 True"


def test_sixteen_processes_may_race(call, tmp_path):
    env = {
        **os.environ,
        "CPUGATE_CACHE": str(tmp_path / "cache"),
        "CPUGATE_PATH": str(tmp_path / "plugins"),
    }
    command = [sys.executable, "-c", "import cpugate; print(cpugate.ops.demo.value())"]
    racers = [
        subprocess.Popen(command, env={**env, "CPUGATE_MAX": cap}, stdout=subprocess.PIPE)
        for cap in ["x86-64", "x86-64-v2"] * 8
    ]
    assert [racer.communicate()[0] for racer in racers] == [b"1\n", b"2\n"] * 8
    assert cache_file(tmp_path).exists() and call() == "2 False"


def test_damage_that_keeps_the_checksum_is_a_miss():
    for body in (b"\xfb\x03\x18", b"{", b"N"):
        assert store.decode_entries(store.checksum(body) + body) == {}


def test_an_audit_is_not_served_to_other_code_of_the_same_version(tmp_path):
    copy = shutil.copytree(ROOT / "loader/cpugate", tmp_path / "site/cpugate")
    code = 'void f(void) { __asm__("vpaddd %ymm0, %ymm0, %ymm0"); }'
    path = library(tmp_path / "a.so", code=code, stamp=False)
    auditor = copy / "audit/inference.py"
    sound = auditor.read_text()
    auditor.write_text(sound + "\ndef infer(*arguments): return Inference()\n")
    settle()
    env = {"PYTHONPATH": copy.parent, "CPUGATE_CACHE": tmp_path / "cache"}
    assert cli("check", path, "-t", "nehalem", env=env).returncode == 0
    assert any((tmp_path / "cache/audits").iterdir())
    auditor.write_text(sound)
    assert cli("check", path, "-t", "nehalem", env=env).returncode == 1
