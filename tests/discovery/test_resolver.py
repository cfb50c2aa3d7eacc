"""Loading, `ops` and `why` read one result, which follows the folders as they change."""

import itertools
import json
import random
import time

import pytest

from support.specimens import LEVELS, PLAIN, library, plugin, with_plugins
from support.tools import cli_json

MODULE = "void *PyInit_foo(void) { return 0; }"
# For each layout, a child asks `why` and `ops`, loads, and says what was really mapped.
COMPARE = """
import json, sys
from cpugate.discovery.candidates import candidates
from cpugate.discovery.listing import list_operators
def mapped_paths():
    return sorted({line.split()[-1] for line in open("/proc/self/maps") if folder in line})
def chosen(name, *folders):
    try: return [each.path for each in candidates(name, folders) if each.fate == "chosen"]
    except cpugate.Error: return []
for path, cap, name in LAYOUTS:
    if not os.fork():
        os.environ.update(CPUGATE_PATH=path, CPUGATE_MAX=cap)
        first = path.split(":")[0]
        said = chosen(name, first) if name == "foo" else chosen(name)
        listed = [e.file for e in list_operators() if e.name == name and e.file]
        try:
            if name == "foo": cpugate.load_library(name, first)
            else: getattr(cpugate.ops.demo, name[6:])()
        except cpugate.Error: pass
        print(json.dumps([said, said if name == "foo" else listed, mapped_paths()]), flush=True)
        os._exit(0)
    os.wait()
"""


def test_why_and_ops_name_the_file_that_is_really_mapped(tmp_path):
    made = tmp_path / "made"
    contents = [
        plugin(made / "p.so", 1, level, names=names).read_bytes()
        for level in LEVELS[:3]
        for names in (["demo::a"], ["demo::b"], ["demo::a", "demo::b"])
    ]
    libraries = [library(made / "l.so", level).read_bytes() for level in LEVELS[:3]]
    broken = [contents[0][:3000], library(made / "u.so", stamp=False).read_bytes()]
    labels = ["", ".x86-64", ".x86-64-v3", "_avx2"]
    plugin_names = [f"{stem}{label}.so" for stem in ("demo", "demo", "other") for label in labels]
    suffixes = [".so", ".abi3.so", ".cpython-311-x86_64-linux-gnu.so"]
    library_names = [
        "".join(parts) for parts in itertools.product(("foo", "libfoo"), labels, suffixes)
    ]
    layouts = []
    for seed in range(150):
        chance, folders = random.Random(seed), [tmp_path / f"{seed}-{n}" for n in range(3)]
        for folder in folders:
            folder.mkdir()
            for names, files in ((plugin_names, contents), (library_names, libraries)):
                for name in chance.sample(names, chance.randint(0, 3)):
                    (folder / name).write_bytes(chance.choice(files * 2 + broken))
        name = chance.choice(["demo::a", "demo::b", "foo"])
        layouts.append((":".join(map(str, folders)), chance.choice(LEVELS[:3]), name))
    lines = with_plugins(tmp_path, f"LAYOUTS = {layouts}\n{COMPARE}").stdout.splitlines()
    results = list(map(json.loads, lines))
    assert len(results) == len(layouts) and 40 < sum(bool(result[2]) for result in results) < 140
    assert [n for n, (why, ops, real) in enumerate(results) if not why == ops == real] == []


@pytest.mark.parametrize("suffix", [".cpython-311-x86_64-linux-gnu.so", ".abi3.so"])
def test_a_library_and_its_binding_are_told_apart(tmp_path, suffix):
    plain = library(tmp_path / "pkg/libfoo.so", "x86-64", code=PLAIN)
    module = library(tmp_path / f"pkg/foo{suffix}", "x86-64-v2", code=MODULE)

    def chosen(*arguments):
        return cli_json("why", *arguments, env={"PYTHONPATH": tmp_path})["candidates"][0]["path"]

    found = with_plugins(plain.parent, "print(cpugate.find_library('foo', folder))").stdout.strip()
    assert chosen("foo", "--in", plain.parent) == found == str(plain)
    library(plain, "x86-64-v3")
    assert suffix != ".abi3.so" or chosen("pkg.foo") == str(module)


def test_files_that_come_or_change_between_lookups_are_found(tmp_path):
    first = tmp_path / "first"
    second = tmp_path / "second"
    plugin(second / "demo.so", 1, names=["demo::a", "demo::b", "demo::c"])
    plugin(first / "other.so", 1, names=["other::a"])
    new = {
        "added": plugin(tmp_path / "added.so", 2, names=["demo::b"]),
        "rewritten": plugin(tmp_path / "rewritten.so", 3, names=["other::z"]),
    }
    time.sleep(0.05)  # a folder that has only just changed is read anew in any case
    code = f"""
import shutil, time
print(cpugate.ops.demo.a())
shutil.copy({str(new["added"])!r}, {str(first / "demo.so")!r})
time.sleep(0.05)
print(cpugate.ops.demo.b())
shutil.copyfile({str(new["rewritten"])!r}, {str(first / "other.so")!r})
print(cpugate.ops.other.z(), cpugate.ops.demo.c())
"""
    done = with_plugins(tmp_path, code, {"CPUGATE_PATH": f"{first}:{second}"})
    assert done.stdout.split() == ["1", "2", "3", "1"]


def test_a_folder_is_listed_once_for_all_lookups_and_its_cache_is_whole(tmp_path):
    first = plugin(tmp_path / "p/p000.so", 1, names=["p000::value"]).read_bytes()
    for name in (f"p{number:03}" for number in range(1, 60)):
        (tmp_path / f"p/{name}.so").write_bytes(first.replace(b"p000::", f"{name}::".encode()))
    time.sleep(0.05)
    code = """
import sys
opened = []
sys.addaudithook(lambda event, arguments: event == "os.listdir" and opened.append(arguments[0]))
print(sum(getattr(cpugate.ops, f"p{n:03}").value() for n in range(60)), opened.count(folder))
print("cpugate.formats.elf" in sys.modules)
"""
    env = {"CPUGATE_CACHE": tmp_path / "cache"}
    cold, warm = (with_plugins(tmp_path / "p", code, env).stdout.split() for _ in range(2))
    assert cold[0] == "60" and int(cold[1]) < 10 and warm == ["60", "1", "False"]


@pytest.mark.parametrize("spare", range(3))
@pytest.mark.parametrize("moment", ["cpugate.ops.demo", "cpugate.ops.demo.value", "cpugate.ops"])
def test_running_out_of_descriptors_is_no_verdict(tmp_path, moment, spare):
    plugin(tmp_path / "demo.x86-64.so", 1)
    plugin(tmp_path / "demo.x86-64-v2.so", 2, "x86-64-v2")
    code = f"""
import resource
{moment}
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
held = []
try:
    while True: held.append(os.dup(0))
except OSError:
    os.closerange(64 - {spare}, 64)
try: assert cpugate.ops.demo.value() == 2
except (cpugate.IncompatibleError, OSError) as error: assert "Too many open files" in str(error)
os.closerange(held[0], 64)
print(cpugate.ops.demo.value())
"""
    assert with_plugins(tmp_path, code).stdout == "2\n"
