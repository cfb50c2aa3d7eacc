"""`protect()`, with an emulated CPU as the judge of what dies."""

import os
import pickle
import shutil
import signal
import sys
import time
import traceback

import cffi
import pytest

import cpugate
from cpugate.protection.library_error import IncompatibleLibraryError
from support.foreign import install, python_root
from support.tools import compile_to, headers_of, python, run, tool, write_files
from support.wheels import SHOW, site_of

OLD, NEW = "Nehalem", "Haswell"
PROTECT = "import cpugate; protection = cpugate.protect()\n"
# As if the extra `audit` were not installed.
NO_EXTRA = "import sys; sys.modules['iced_x86'] = None\n"
WIDE = """
int data[8];
__attribute__((noinline, target("avx2"))) static void wide(void) {
    __asm__ volatile("vpmulld %%ymm0, %%ymm0, %%ymm0; vmovdqu %%ymm0, %0" : "=m"(data) :: "xmm0");
}
"""
CONSTRUCTOR = "__attribute__((constructor)) static void start(void) { wide(); }\n"
ANSWER = "int answer(void) { return 42; }\n"
MODULE = """
#include <Python.h>
{before}
static PyObject *call(PyObject *module, PyObject *none) {{ {call}; Py_RETURN_NONE; }}
static int execute(PyObject *module) {{ {execute}; return 0; }}
static PyMethodDef methods[] = {{{{"call", call, METH_NOARGS}}, {{0}}}};
static PyModuleDef_Slot slots[] = {{{{Py_mod_exec, execute}}, {{0}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}", 0, 0, methods, slots}};
PyMODINIT_FUNC PyInit_{name}(void) {{ {init}; return PyModuleDef_Init(&definition); }}
"""
PLACES = {
    "constructor": {"before": WIDE + CONSTRUCTOR},
    "PyInit": {"init": "wide()"},
    "Py_mod_exec": {"execute": "wide()"},
}
TRY = """
def refuses(code):
    try:
        exec(code)
    except cpugate.IncompatibleError:
        return True
    return False
"""


def module(folder, *flags, name="fast", stamp=False, **parts):
    parts = {"before": WIDE, "call": "", "execute": "", "init": "", **parts}
    code = MODULE.format(name=name, **parts)
    flags = (*flags, headers_of(sys.executable), *["-mavx2"] * stamp)
    return compile_to(folder / f"{name}.so", code, *flags, stamp=stamp)


def library(folder, code, name="libdep.so", stamp=False):
    flags = [f"-Wl,-soname,{name}", *["-mavx2"] * stamp]
    return compile_to(folder / name, code + ANSWER, *flags, stamp=stamp)


def linking(folder):
    flags = f"-L{folder}", "-ldep", "-Wl,-rpath,$ORIGIN"
    return module(folder, *flags, before="int answer(void);", call="answer()")


def installed(folder, *names):
    files = {"METADATA": "Name: speedy\nVersion: 1.2\n", "RECORD": ",,\n".join([*names, ""])}
    write_files(folder / "speedy-1.2.dist-info", files)


def dies(code, folder, **options):
    done = python(code, cpu=OLD, cwd=folder, check=False, **options)
    return done.returncode == -signal.SIGILL


def error_of(code, folder, cpu=OLD, before="", kind="ImportError", **options):
    catching = f"try:\n    {code}\nexcept {kind} as e:\n    print(type(e).__name__, e)"
    return python(before + PROTECT + catching, cpu=cpu, cwd=folder, **options).stdout


def capped(code, folder, **options):
    """Natively, where the emulator adds nothing: this machine is taken to lack AVX2."""
    env = {"CPUGATE_DISABLE": "avx2", **options.pop("env", {})}
    return python(code, cwd=folder, env=env, **options)


def settle():
    time.sleep(0.1)  # a file that has only just changed is not cached


@pytest.mark.parametrize("stamp", [False, True], ids=["unstamped", "stamped"])
@pytest.mark.parametrize("place", PLACES)
def test_a_module_that_dies_at_import_is_refused(tmp_path, place, stamp):
    module(tmp_path, stamp=stamp, **PLACES[place])
    installed(tmp_path, "fast.so")
    assert dies("import fast", tmp_path)
    error = error_of("import fast", tmp_path)
    assert error.startswith("IncompatibleError speedy 1.2 needs avx2")
    assert "vpmulld" in error


def test_the_same_module_loads_in_silence_on_a_cpu_that_runs_it(tmp_path):
    module(tmp_path, **PLACES["constructor"])
    settle()
    code = PROTECT + "import fast; print(fast.call())"
    done = python("import warnings; warnings.simplefilter('error')\n" + code, cpu=NEW, cwd=tmp_path)
    assert done.stdout == "None\n"
    # What was cleared for one CPU is not cleared for another.
    assert "needs avx2" in error_of("import fast", tmp_path)


@pytest.mark.parametrize("stamp", [False, True], ids=["unstamped", "stamped"])
def test_a_dependency_is_judged_and_its_own_package_is_named(tmp_path, stamp):
    library(tmp_path, WIDE + CONSTRUCTOR, stamp=stamp)
    linking(tmp_path)
    installed(tmp_path, "libdep.so")
    assert dies("import fast", tmp_path)
    error = error_of("import fast", tmp_path)
    assert "speedy 1.2 needs avx2" in error
    assert "libdep.so" in error


def test_a_wrong_check_through_a_dependency_is_refused(tmp_path):
    library(tmp_path, 'int is_fast(void) { return __builtin_cpu_supports("sse3"); }')
    flags = f"-L{tmp_path}", "-ldep", "-Wl,-rpath,$ORIGIN"
    module(tmp_path, *flags, before=WIDE + "int is_fast(void);", init="if (is_fast()) wide()")
    assert dies("import fast", tmp_path)
    assert "needs avx2" in error_of("import fast", tmp_path)


@pytest.mark.parametrize(
    "name",
    ["'./libdep.so'", "b'./libdep.so'", "pathlib.Path('libdep.so').resolve()", "'libdep.so'"],
)
def test_ctypes_is_covered_however_the_library_is_named(tmp_path, name):
    library(tmp_path, WIDE + CONSTRUCTOR)
    code, env = f"import ctypes, pathlib; ctypes.CDLL({name})", {"LD_LIBRARY_PATH": tmp_path}
    assert dies(code, tmp_path, env=env)
    assert "libdep.so needs avx2" in error_of(code, tmp_path, kind="OSError", env=env)


@pytest.mark.parametrize("place", ["PyInit", "Py_mod_exec"])
def test_a_module_is_refused_only_where_its_initialisation_would_run(tmp_path, place):
    module(tmp_path, "-Wl,-soname,fast.so", **PLACES[place])
    flags = "-Wl,--no-as-needed,-rpath,$ORIGIN", tmp_path / "fast.so"
    module(tmp_path, *flags, name="user", before="")
    for load in ("import ctypes; ctypes.CDLL('./fast.so')", "import user"):
        assert error_of(f"{load}; print('open'); import fast", tmp_path).startswith("open\nIncomp")


@pytest.mark.parametrize("name", ["first", "second", "plain"])
def test_each_module_of_a_file_is_judged_by_its_own_start_up(tmp_path, name):
    others = "".join(
        f"""static PyModuleDef {other} = {{PyModuleDef_HEAD_INIT, "{other}"}};
        PyMODINIT_FUNC PyInit_{other}(void) {{ wide(); return PyModuleDef_Init(&{other}); }}"""
        for other in ("first", "second")
    )
    module(tmp_path, name="plain", before=WIDE + others).rename(tmp_path / f"{name}.so")
    is_refused = "needs avx2" in error_of(f"import {name}", tmp_path)
    assert is_refused == dies(f"import {name}", tmp_path) == (name != "plain")


def test_another_modules_check_does_not_guard_this_one(tmp_path):
    polite = """static PyModuleDef polite = {PyModuleDef_HEAD_INIT, "polite"};
    PyMODINIT_FUNC PyInit_NAME(void) {
        return __builtin_cpu_supports("avx2") ? PyModuleDef_Init(&polite) : NULL;
    }"""
    others = polite.replace("NAME", "first") + polite.replace("NAME", "z").replace("polite", "last")
    module(tmp_path, before=WIDE + others, init="wide()")
    assert dies("import fast", tmp_path)
    assert "needs avx2" in error_of("import fast", tmp_path)


def test_a_constructor_in_a_module_is_refused_to_ctypes_too(tmp_path):
    module(tmp_path, "-s", **PLACES["constructor"])
    code = "import ctypes; ctypes.CDLL('./fast.so')"
    assert "needs avx2" in error_of(code, tmp_path, kind="cpugate.IncompatibleError")
    assert "needs avx2" in error_of(code, tmp_path, kind="ImportError")


def test_the_error_for_a_library_behaves_as_each_of_its_kinds():
    error = IncompatibleLibraryError("no")
    assert (str(error), error.msg, error.name, error.path, error.errno) == ("no", "no", *[None] * 3)
    assert traceback.format_exception(error)[-1].endswith("IncompatibleLibraryError: no\n")
    assert pickle.loads(pickle.dumps(error)).args == ("no",)
    for kind in (OSError, ImportError, cpugate.IncompatibleError, cpugate.Error):
        with pytest.raises(kind):
            raise error


@pytest.mark.parametrize("before", ["", "import written\n"], ids=["after", "before"])
def test_cffi_is_covered_in_line_and_in_a_module_that_it_wrote(tmp_path, before):
    library(tmp_path, WIDE + CONSTRUCTOR)
    library(tmp_path, "", "libplain.so")
    ffi = cffi.FFI()
    ffi.cdef("int answer(void);")
    ffi.set_source("written", None)
    ffi.compile(str(tmp_path))
    code = f"""{before}{PROTECT}
import cffi, written
in_line = cffi.FFI()
in_line.cdef("int answer(void);")
for ffi in in_line, written.ffi:
    try:
        ffi.dlopen("./libdep.so")
    except OSError as error:
        print("needs avx2" in str(error), ffi.dlopen("./libplain.so").answer())
protection.undo()
print(type(written.ffi.dlopen).__name__)
"""
    lines = python(code, cpu=OLD, cwd=tmp_path).stdout.splitlines()
    assert lines == ["True 42", "True 42", "builtin_function_or_method"]


def test_a_strict_filter_refuses_a_file_every_time(tmp_path):
    module(tmp_path, call="wide()")
    code = f"""{PROTECT}
import warnings
warnings.filterwarnings("error", ".*may kill the process")
for attempt in 1, 2:
    try:
        import fast
    except RuntimeWarning:
        print("refused")
"""
    assert capped(code, tmp_path).stdout == "refused\n" * 2


def test_a_thread_with_the_least_stack_is_protected_and_survives(tmp_path):
    calls = "__attribute__((noinline)) static void f0(void) { wide(); data[0]++; }\n"
    for depth in range(1, 40):
        calls += f"__attribute__((noinline)) static void f{depth}(void) "
        calls += f"{{ f{depth - 1}(); data[0]++; }}\n"
    library(tmp_path, WIDE + calls + CONSTRUCTOR.replace("wide", "f39"))
    code = f"""{PROTECT}{TRY}
import ctypes, threading
threading.stack_size(32 << 10)
thread = threading.Thread(target=lambda: print(refuses("ctypes.CDLL('./libdep.so')")))
thread.start(), thread.join()
print(threading.stack_size())
"""
    assert capped(code, tmp_path).stdout.split() == ["True", "32768"]


def test_a_truncated_build_behind_a_chooser_is_refused(tmp_path):
    site = site_of(tmp_path, {"x86-64": "", "x86-64-v2": "-march=x86-64-v2"})
    (build,) = site.glob("pkg/*x86-64-v2*")
    settle()
    assert error_of(SHOW, site) == "x86-64-v2\n"
    build.write_bytes(build.read_bytes()[:5000])
    assert f"{build.name}: " in error_of(SHOW, site)
    assert error_of(SHOW, site, cpu="qemu64") == "x86-64\n"


@pytest.mark.parametrize("stamp", [False, True], ids=["unstamped", "stamped"])
def test_a_file_that_dies_only_in_a_call_loads_with_one_warning(tmp_path, stamp):
    module(tmp_path, call="wide()", stamp=stamp)
    installed(tmp_path, "fast.so")
    assert dies("import fast; fast.call()", tmp_path)
    again = "import fast; del sys.modules['fast']; import fast"
    code = f"import sys, warnings; warnings.simplefilter('always')\n{PROTECT}{again}"
    said = python(code, cpu=OLD, cwd=tmp_path).stderr
    assert said.count("RuntimeWarning") == 1
    assert "<string>:3: RuntimeWarning: speedy 1.2 needs avx2" in said


@pytest.mark.parametrize(
    ("condition", "warns"),
    [('__builtin_cpu_init(), __builtin_cpu_supports("avx2")', False), ("getpid() == 0", True)],
)
def test_a_constructor_that_may_avoid_the_instruction_loads(tmp_path, condition, warns):
    start = CONSTRUCTOR.replace("wide()", f"if ({condition}) wide()")
    module(tmp_path, before=WIDE + start)
    said = python(PROTECT + "import fast", cpu=OLD, cwd=tmp_path).stderr
    assert ("may kill the process" in said) == warns


def test_a_dependency_that_is_open_already_stands_for_its_namesake(tmp_path):
    library(tmp_path, WIDE + CONSTRUCTOR)
    library(tmp_path / "plain", "")
    linking(tmp_path)
    settle()
    first = "import ctypes; ctypes.CDLL('plain/libdep.so')"
    assert error_of(f"{first}; import fast; print('loaded')", tmp_path) == "loaded\n"
    assert "needs avx2" in error_of("import fast", tmp_path)


def test_a_file_that_is_cut_short_is_refused_only_if_code_or_data_is_lost(tmp_path):
    path = module(tmp_path, before="")
    whole = path.read_bytes()
    path.write_bytes(whole[:5000])
    assert python("import fast", cwd=tmp_path, check=False).returncode == -signal.SIGBUS
    assert "fast.so is cut short" in error_of("import fast", tmp_path, cpu=None)
    path.write_bytes(whole[:-100])  # only section headers
    assert error_of("import fast; print('loaded')", tmp_path, cpu=None) == "loaded\n"


def test_the_loaders_own_errors_are_left_as_they_are(tmp_path):
    (tmp_path / "fast.so").write_text("no binary" * 99)
    code = """
import ctypes
for load in (
    lambda: __import__("fast"), lambda: ctypes.CDLL("./absent.so"), lambda: ctypes.CDLL("absent"),
    lambda: ctypes.CDLL("a\\0b"), lambda: ctypes.CDLL(3), lambda: ctypes.CDLL(None).abs(-2),
):
    try:
        print(load())
    except Exception as error:
        print(repr(error))
"""
    assert python(PROTECT + code, cwd=tmp_path).stdout == python(code, cwd=tmp_path).stdout


def test_without_the_extra_a_stamp_decides_and_the_unknown_loads(tmp_path):
    module(tmp_path, stamp=True, **PLACES["constructor"])
    module(tmp_path, name="unknown", call="wide()")
    assert "needs avx2" in error_of("import fast", tmp_path, before=NO_EXTRA)
    said = python(NO_EXTRA + PROTECT + "import unknown", cpu=OLD, cwd=tmp_path).stderr
    assert said.count("RuntimeWarning") == 1
    assert "cpugate[audit]" in said


def test_what_loaded_unjudged_is_judged_once_the_extra_is_there(tmp_path):
    module(tmp_path, call="wide()")
    settle()
    assert "needs avx2" not in capped(NO_EXTRA + PROTECT + "import fast", tmp_path).stderr
    assert "needs avx2" in capped(PROTECT + "import fast", tmp_path).stderr


@pytest.mark.parametrize(
    "fault",
    [
        "import cpugate.gate.judge as j; j.judge = None",
        "import cpugate.cache.store as s; s.Page.get = None",
        "import sys; sys.modules['cpugate.protection.examination'] = None",
    ],
)
def test_a_fault_of_ours_breaks_no_import(tmp_path, fault):
    module(tmp_path, before="")
    code = f"{PROTECT}{fault}\nimport fast; print(fast.call())"
    done = python(code, cwd=tmp_path, env={"CPUGATE_DEBUG": "1"})
    assert done.stdout == "None\n"
    assert "fast.so is loaded without a verdict" in done.stderr


@pytest.mark.parametrize("start", ["load()", "threading.Thread(target=load).start()"])
def test_the_modules_that_judging_needs_can_be_imported_first(tmp_path, start):
    module(tmp_path, **PLACES["constructor"])
    code = f"""{PROTECT}{TRY}
import threading
def load():
    import csv, zlib, iced_x86, capstone
    print(refuses("import fast"))
{start}
"""
    assert capped(code, tmp_path, env={"CPUGATE_CACHE": "off"}, timeout=120).stdout == "True\n"


def test_it_is_off_until_asked_for_and_after_the_last_undo(tmp_path):
    module(tmp_path, **PLACES["constructor"])
    code = f"""
import _ctypes, _imp, ctypes, cpugate
{TRY}
openers = lambda: (_imp.create_dynamic, ctypes._dlopen, _ctypes.dlopen)
before = openers()
assert all(type(each) is type(len) for each in before)
outer = cpugate.protect()
with cpugate.protect() as inner:
    assert refuses("import fast")
inner.undo()
assert refuses("import fast")
outer.undo()
assert openers() == before
print("undone", flush=True)
import fast
"""
    done = python(code, cpu=OLD, cwd=tmp_path, check=False)
    assert (done.stdout, done.returncode) == ("undone\n", -signal.SIGILL), done.stderr


def test_undoing_keeps_a_hook_that_was_put_over_ours(tmp_path):
    module(tmp_path, **PLACES["constructor"])
    code = f"""{PROTECT}{TRY}
import _imp, ctypes
ours = _imp.create_dynamic
theirs = _imp.create_dynamic = lambda *arguments: ours(*arguments)
protection.undo()
assert _imp.create_dynamic is theirs
with cpugate.protect():
    assert refuses("import fast")
assert _imp.create_dynamic is theirs
print(refuses("import fast"))
"""
    assert capped(code, tmp_path).stdout == "False\n"


def test_a_warm_start_reads_no_binary_until_a_dependency_changes(tmp_path):
    library(tmp_path, "")
    linking(tmp_path)
    settle()
    code = PROTECT + "import fast, sys; print('cpugate.formats.read' in sys.modules)"
    assert [capped(code, tmp_path).stdout for _ in range(2)] == ["True\n", "False\n"]
    library(tmp_path, WIDE + CONSTRUCTOR)
    assert "libdep.so needs avx2" in capped(code, tmp_path, check=False).stderr


def test_a_new_file_earlier_in_the_search_is_noticed(tmp_path):
    library(tmp_path, "")
    linking(tmp_path)
    settle()
    code, env = PROTECT + "import fast", {"LD_LIBRARY_PATH": tmp_path / "first"}
    capped(code, tmp_path, env=env)
    library(tmp_path / "first", WIDE + CONSTRUCTOR)
    assert "first/libdep.so" in capped(code, tmp_path, env=env, check=False).stderr


def test_threads_load_side_by_side_from_a_cold_start(tmp_path):
    for kind, code in (("bad", WIDE + CONSTRUCTOR), ("good", "")):
        path = module(tmp_path, name=kind, before=code)
        for number in range(4):
            os.mkdir(folder := tmp_path / f"{kind}{number}")
            shutil.copy(path, folder)
    code = f"""{PROTECT}{TRY}
import threading
together, seen = threading.Barrier(8), []
def load(kind, number):
    together.wait()
    with cpugate.protect():
        seen.append((kind, refuses(f"import {{kind}}{{number}}.{{kind}}")))
threads = [threading.Thread(target=load, args=(k, n)) for k in ("bad", "good") for n in range(4)]
[each.start() for each in threads], [each.join() for each in threads]
print(sorted(seen))
"""
    done = python(code, cpu=OLD, cwd=tmp_path)
    assert done.stdout == f"{[('bad', True)] * 4 + [('good', False)] * 4}\n"


# A thread's examination stops in the middle of one of its imports, until the main thread forks.
FORKING = """
import os, sys, threading
from cpugate.protection import guard
inside, go_on = threading.Event(), threading.Event()
def pause(event, words):
    if event == "import" and words[0] == "cpugate.gate.judge":
        inside.set(), go_on.wait()
sys.addaudithook(pause)
thread = threading.Thread(target=__import__, args=["good"])
thread.start(), inside.wait()
{setting}
if os.fork() == 0:
    print(refuses("import {name}"), flush=True)
    os._exit(0)
go_on.set(), thread.join()
sys.exit(os.wait()[1])
"""


@pytest.mark.parametrize(
    ("setting", "name", "is_refused"),
    [
        ("os.register_at_fork(before=go_on.set)", "bad", True),
        ("guard.FORK_WAIT_SECONDS = 0", "other", False),
    ],
    ids=["the examination ends", "it is stuck"],
)
def test_a_child_forked_during_an_examination_does_not_hang(tmp_path, setting, name, is_refused):
    module(tmp_path, name="good", before="")
    module(tmp_path, name=name, before=WIDE + CONSTRUCTOR if is_refused else "")
    code = PROTECT + TRY + FORKING.format(setting=setting, name=name)
    assert capped(code, tmp_path, timeout=120).stdout == f"{is_refused}\n"


def test_on_windows_a_stamp_refuses_a_module_and_a_library(tmp_path):
    root, cc = python_root("windows"), "x86_64-w64-mingw32-gcc"
    flags = f"-isystem{root}/include", "-DMS_WIN64", root / "python311.dll"
    install(tmp_path, cc, "_native.pyd", *flags, samples=())
    for name, *more in (("fast.pyd", "-mavx2"), ("fast.dll", "-mavx2"), ("plain.dll",)):
        compile_to(tmp_path / "site" / name, ANSWER, *more, cc=cc)
    code = f"""{PROTECT}{TRY}
import ctypes
print(refuses("import fast"), refuses("ctypes.CDLL('./fast.dll')"))
print(ctypes.CDLL("./plain.dll").answer())
protection.undo()
print(ctypes.CDLL("./fast.dll").answer())
"""
    env = {"WINEPREFIX": tmp_path / "wine", "WINEDEBUG": "-all", "CPUGATE_DISABLE": "avx2"}
    try:
        done = run(tool("wine"), root / "python.exe", "-c", code, cwd=tmp_path / "site", env=env)
    finally:
        run("wineserver", "-k", env=env, check=False)
    assert done.stdout.split() == ["True", "True", "42", "42"]
