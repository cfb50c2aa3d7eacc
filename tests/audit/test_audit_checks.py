"""Checks are worked out for each target, and the report says how sure it is. QEMU is the judge."""

import random
import sys
import sysconfig
import time
from collections import Counter

import pytest

import cpugate
from cpugate.audit import evaluation, reach
from cpugate.cache.audits import read_audited
from cpugate.targets.named import named_target
from support import corpus
from support import corpus_sources as sources
from support.audits import ARM, WIDE, build, driver, survives
from support.tools import cli, cli_json, python, run, tool

MODELS = {"nehalem": "Nehalem", "sandybridge": "SandyBridge", "haswell": "Haswell"}
MODELS["haswell,-xsave"] = "Haswell,-xsave"
CHECKED = WIDE + 'void run(void) { if (HAS("avx2")) wide(); }'
WRONG = CHECKED.replace('HAS("avx2")', 'HAS("avx")')
# The flag is in memory that the caller owns.
PRESUMED = (
    WIDE
    + """void prepare(int *context) { *context = HAS("avx2"); }
         void run(int *context) { if (*context) wide(); }"""
)


def verdict(path, target, **options):
    """cpugate's, once QEMU has agreed with it."""
    (found,) = cpugate.scan(path, target=target, **options).files[0].verdicts.values()
    assert survives(MODELS[target], driver("gcc"), path) == (found.status != "incompatible")
    return found


def corpus_result(folder, kernel, question, form, fault, approach, command):
    tool(command.split()[0])
    kernel = sources.KERNELS[kernel]
    source = sources.c_source(kernel, question, form, fault, approach, 0)
    case = corpus.Case(form, kernel, f"{command} -w -shared -fPIC -x c -", source)
    return corpus.result_of(case, folder)[0]


@pytest.mark.parametrize(
    ("form", "approach", "command"),
    [
        # The default case lies apart, and jumps back into the export.
        ("helper", "switch", "gcc -O2 -fstack-protector-all"),
        ("lazy pointer", "switch", "gcc -O2 -s -fno-asynchronous-unwind-tables"),
        # The table's address is in the index register.
        ("table", "direct", "clang-19 -O1"),
        # The loop over the table is within another.
        ("table", "loop", "clang-19 -O1"),
        ("table of masks", "loop", "clang-19 -O2"),
    ],
)
def test_checks_are_worked_out_past_switches_and_tables(tmp_path, form, approach, command):
    results = [
        corpus_result(tmp_path, "bmi2", "cpuid", form, fault, approach, command)
        for fault in ("right", "inverted")
    ]
    assert results == ["shown safe", "caught"]


@pytest.mark.parametrize(
    ("kernel", "question", "command"),
    [("bmi2", "cpuid", "clang-19 -O2"), ("lse", "getauxval", f"{ARM} -O0")],
)
def test_a_check_in_a_row_that_the_caller_picks_is_presumed(
    tmp_path, monkeypatch, kernel, question, command
):
    form = """
    typedef const struct row { int (*fits)(const struct row *), (*code)(int); } row;
    static int is_supported(row *own) { return OK; }
    static int always(row *own) { return 1; }
    static row table[] = {{always, plain}, {is_supported, wide}};
    static int dispatch(int n) {
        row *asked = &table[n & 1];
        int (*code)(int) = asked->code;
        return (asked->fits(asked) ? code : plain)(n) + 1;
    }"""
    monkeypatch.setitem(sources.FORMS, "picked row", form)
    result = corpus_result(tmp_path, kernel, question, "picked row", "right", "direct", command)
    assert result == "presumed safe"


def test_a_table_of_commands_is_no_check_though_one_asks_the_cpu(tmp_path):
    code = """
    static int plain(void) { return 1; }
    static int asks(void) { unsigned a, b, c, d; __cpuid(4, a, b, c, d); return b; }
    static int kernel(void) { wide(); return 2; }
    static int (*const commands[])(void) = {kernel, asks, plain, plain};
    int run(void *data, int n) { return commands[n & 3]() + 1; }"""
    path = build(tmp_path, "#include <cpuid.h>" + WIDE + code)
    assert verdict(path, "sandybridge").certainty == "reached"


def test_a_round_of_the_corpus(tmp_path):
    tool("clang-19"), tool(ARM), tool("qemu-aarch64")
    cases = list(corpus.c_cases(random.Random(0)))
    totals = Counter(corpus.result_of(case, tmp_path)[0] for case in cases)
    assert corpus.is_good_enough(totals), totals
    assert totals["shown safe"] >= len(cases) // 4


@pytest.mark.parametrize(
    ("code", "target", "certainty", "strict_code"),
    [
        (CHECKED, "haswell", "absent", 0),
        (CHECKED, "sandybridge", "unreachable", 0),
        (PRESUMED, "sandybridge", "presumed-guarded", 2),
        (WRONG, "sandybridge", "reached", 1),
        (WRONG, "nehalem", "unreachable", 0),
    ],
    ids=lambda value: "" if len(str(value)) > 20 else value,
)
def test_the_report_says_how_sure_it_is(tmp_path, code, target, certainty, strict_code):
    path = build(tmp_path, code)
    assert verdict(path, target).certainty == certainty
    done = cli("check", path, "--target", target, "--strict")
    assert done.returncode == strict_code
    assert ("behind checks: avx" in done.stdout) == (certainty == "unreachable")
    assert ("presumed guarded: avx2" in done.stdout) == (certainty == "presumed-guarded")


def test_each_target_of_a_fleet_gets_its_own_answer(tmp_path):
    path = build(tmp_path, WRONG)
    report = cli_json("scan", path, "-t", "nehalem", "-t", "sandybridge", "-t", "haswell")
    results = report["files"][0]["results"]
    assert [result["certainty"] for result in results] == ["unreachable", "reached", "absent"]
    assert results[1]["evidence"][0]["callers"] == ["run", "wide"]
    assert "run -> wide; the check on the way tests avx, uses avx2" in (
        cli("check", path, "-t", "nehalem", "-t", "sandybridge").stdout
    )


CPUID_ALONE = """
#include <cpuid.h>
void run(void) { unsigned a, b, c, d; __cpuid_count(7, 0, a, b, c, d); if (b & bit_AVX2) wide(); }
"""


@pytest.mark.parametrize(
    ("code", "target", "check"),
    [
        ('void run(void) { if (!HAS("avx2")) wide(); }', "sandybridge", "is inverted"),
        ('void run(void) { if (HAS("sse4.1")) wide(); }', "sandybridge", "tests sse4_1"),
        (CPUID_ALONE, "haswell,-xsave", "ignores the operating system's state"),
        ('int run(void) { int n = HAS("popcnt") ? puts("") : 0; wide(); }', "sandybridge", ""),
    ],
    ids=["inverted", "lesser", "state", "unrelated"],
)
def test_a_refusal_names_the_fault_of_the_check(tmp_path, code, target, check):
    found = verdict(build(tmp_path, WIDE + code, "-w"), target)
    assert {need.feature: need.check for _, need in found.evidence}["avx2"] == check


def test_xgetbv_needs_a_look_at_osxsave_first(tmp_path):
    path = build(tmp_path, 'void run(void) { __asm__("xgetbv" :: "c"(0) : "eax", "edx"); }')
    assert verdict(path, "nehalem").missing == ["xsave"]


PROBE = """
#include <setjmp.h>
#include <signal.h>
static sigjmp_buf back;
static int works;
static void caught(int number) { siglongjmp(back, 1); }
__attribute__((constructor)) static void probe(void) {
    struct sigaction own = {.sa_handler = caught}, old;
    sigaction(SIGILL, &own, &old);
    if (!sigsetjmp(back, 1)) wide(), works = 1;
    sigaction(SIGILL, &old, 0);
    if (AFTERWARDS) wide();
}
void run(void) { if (works) wide(); }
"""


@pytest.mark.parametrize(("afterwards", "status"), [(0, "compatible"), (1, "incompatible")])
def test_a_probe_under_a_handler_is_no_need(tmp_path, afterwards, status):
    path = build(tmp_path, WIDE + PROBE, f"-DAFTERWARDS={afterwards}")
    assert verdict(path, "sandybridge", strict=True).status == status


@pytest.mark.parametrize(
    ("condition", "is_certain"), [("1", True), ('!getenv("PLAIN")', True), ("getpid() > 0", False)]
)
def test_what_every_load_runs_is_told_apart(tmp_path, condition, is_certain):
    code = f"""#include <stdlib.h>\n#include <unistd.h>\n{WIDE}
        __attribute__((constructor)) static void start(void) {{ if ({condition}) wide(); }}"""
    ((_, found),) = verdict(build(tmp_path, code), "sandybridge").evidence
    assert (found.chain, found.is_certain) == (("start", "wide"), is_certain)


MODULE = """
#include <Python.h>
static PyObject *work(PyObject *self, PyObject *unused) { wide(); Py_RETURN_NONE; }
static PyMethodDef methods[] = {{"work", work, METH_NOARGS}, {0}};
static PyTypeObject type = {PyVarObject_HEAD_INIT(0, 0) "T", .tp_methods = methods};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", .m_methods = ON_A_TYPE ? 0 : methods};
PyMODINIT_FUNC PyInit_fast(void) {
    if (!HAS(FEATURE)) return PyErr_Format(PyExc_ImportError, "this CPU is too old"), NULL;
    PyObject *made = PyModule_Create(&module);
    type.tp_new = PyType_GenericNew;
    return ON_A_TYPE && PyModule_AddType(made, &type) < 0 ? NULL : made;
}
"""


@pytest.mark.parametrize("on_a_type", [0, 1])
@pytest.mark.parametrize("feature", ["avx", "avx2"])
def test_a_modules_methods_are_entry_points_once_it_imports(tmp_path, feature, on_a_type):
    flags = [f'-DFEATURE="{feature}"', f"-DON_A_TYPE={on_a_type}"]
    path = build(
        tmp_path, WIDE + MODULE, *flags, "-I", sysconfig.get_path("include"), name="fast.so"
    )
    code = f"""import sys; sys.path.append({str(tmp_path)!r})
try: import fast; fast{".T()" * on_a_type}.work()
except ImportError: pass"""
    runs = survives("SandyBridge", sys.executable, "-S", "-c", code)
    assert runs == (feature == "avx2")
    assert cpugate.scan(path, target="sandybridge", strict=True).exit_code == (0 if runs else 1)


NODE = """
struct property { const char *name; void *key; void (*method)(void), *rest[5]; };
int napi_define_properties(void *, void *, long, const struct property *);
static void work(void) { if (HAS(FEATURE)) wide(); }
void *napi_register_module_v1(void *env, void *exports) {
    struct property method = {"work", 0, work};
    return napi_define_properties(env, exports, 1, &method) ? 0 : exports;
}
"""
JAVA = """
struct method { const char *name, *signature; void (*code)(void); };
struct functions { void *before[215]; int (*RegisterNatives)(void *, void *, void *, int); };
struct machine { void *before[6]; int (*GetEnv)(void *, void *, int); };
static void work(void) { if (HAS(FEATURE)) wide(); }
static struct method methods[] = {{"work", "()V", work}};
int JNI_OnLoad(struct machine **vm) {
    struct functions **env;
    if ((*vm)->GetEnv(vm, &env, 0x10006)) return -1;
    return (*env)->RegisterNatives(env, 0, methods, 1) ? -1 : 0x10006;
}
"""


@pytest.mark.parametrize(("feature", "code"), [("avx", 1), ("avx2", 0)])
@pytest.mark.parametrize("source", [NODE, JAVA], ids=["node", "java"])
def test_what_other_runtimes_register_is_an_entry_point(tmp_path, source, feature, code):
    path = build(tmp_path, WIDE + source, f'-DFEATURE="{feature}"')
    assert cpugate.scan(path, target="sandybridge", strict=True).exit_code == code


@pytest.mark.parametrize(("question", "code"), [("fast_is_available", 0), ("has_avx2", 1)])
def test_a_part_of_the_interface_may_be_offered_with_a_question(tmp_path, question, code):
    source = f'int {question}(void) {{ return HAS("avx2"); }} void fast_work(void) {{ wide(); }}'
    assert cpugate.scan(build(tmp_path, WIDE + source), target="sandybridge").exit_code == code


@pytest.mark.parametrize(("kernels", "code"), [(7, 1), (8, 0)])
def test_a_spare_kernel_among_many_exported_ones_is_presumed_guarded(tmp_path, kernels, code):
    kernel = '__attribute__((target("avx2"))) void k{}(void) {{ state *= state; }}'.format
    calls = "".join(f"k{n}();" for n in range(kernels))
    source = (
        "".join(map(kernel, range(kernels + 1))) + f'void run() {{ if (HAS("avx2")) {{{calls}}} }}'
    )
    assert cpugate.scan(build(tmp_path, WIDE + source), target="sandybridge").exit_code == code


def test_a_wrong_check_in_a_stamped_build_is_not_hidden_by_a_plainer_build(tmp_path):
    build(tmp_path, "void run(void) {}", stamp=True, name="libk.x86-64.so")
    best = build(tmp_path, WRONG, "-march=x86-64-v2", stamp=True, name="libk.x86-64-v2.so")
    assert not survives("SandyBridge", driver("gcc"), best)
    assert [problem.code for problem in cpugate.scan(tmp_path, target="sandybridge").problems] == [
        "understated"
    ]
    build(tmp_path, PRESUMED, "-march=x86-64-v2", stamp=True, name="libk.x86-64-v2.so")
    assert cpugate.scan(tmp_path, target="sandybridge", strict=True).exit_code == 2


@pytest.mark.parametrize("failing", ["libtest.so", "libother.so"])
def test_an_audit_that_fails_is_unknown(tmp_path, monkeypatch, failing):
    other = build(
        tmp_path, "int one(void) { return 1; }", "-Wl,-soname,libother.so", name="libother.so"
    )
    code = "int one(void); int run(void) { return one(); }"
    path = build(tmp_path, code, other, "-Wl,-rpath,$ORIGIN", stamp=True)
    real = reach.Audit.reach

    def short_of_memory(audit, cpu):
        if audit.program.image.region.file.name.endswith(failing):
            raise MemoryError
        return real(audit, cpu)

    with monkeypatch.context() as patch:
        patch.setattr(reach.Audit, "reach", short_of_memory)
        (found,) = cpugate.scan(path, target="haswell").files[0].verdicts.values()
    assert (found.status, [reason.code for reason in found.reasons]) == (
        "unknown",
        ["audit-failed"],
    )
    assert cpugate.scan(path, target="haswell").exit_code == 0  # the failure was not cached


def test_a_missing_extra_is_a_warning_and_under_strict_unknown(tmp_path):
    path = build(tmp_path, CHECKED, stamp=True)
    code = f"""if True:
        import sys, cpugate
        sys.modules.update(iced_x86=None)
        for strict in (False, True):
            report = cpugate.scan({str(path)!r}, target="haswell", strict=strict)
            (v,) = report.files[0].verdicts.values()
            print(v.status, *(reason.code for reason in v.warnings + v.reasons))"""
    assert python(code).stdout.splitlines() == ["compatible not-audited", "unknown not-audited"]


def test_running_out_of_steps_is_said(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "STEPS", 0)
    monkeypatch.setattr(evaluation, "STEPS_FOR_EACH_BYTE", 0)
    found = verdict(build(tmp_path, CHECKED), "sandybridge")
    assert (found.certainty, found.warnings[0].code) == ("presumed-guarded", "audit-incomplete")


@pytest.mark.parametrize(
    ("code", "verdicts"), [(CHECKED, (0, 2)), (WRONG, (1, 2))], ids=["right", "wrong"]
)
def test_skimming_neither_refuses_a_right_check_nor_clears_a_wrong_one(
    tmp_path, monkeypatch, code, verdicts
):
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    calls = "".join(f"static void f{n + 1}(void) {{ f{n}(); state[0]++; }}" for n in range(9))
    code = code.replace("void run", "static void f0") + calls + "void run(void) { f9(); }"
    path = build(tmp_path, code, "-fno-inline")
    assert cpugate.scan(path, target="sandybridge", strict=True).exit_code in verdicts


def test_the_cache_holds_each_target_until_the_file_changes(tmp_path):
    path = build(tmp_path, WRONG)
    time.sleep(0.05)  # a file that has only just been written is not cached
    old, new = named_target("nehalem"), named_target("sandybridge")
    first = read_audited(str(path), [new])
    read_audited(str(path), [old])
    code = f"""if True:
        import sys
        from cpugate.cache.audits import read_audited
        from cpugate.targets.named import named_target
        (library,) = read_audited({str(path)!r}, [named_target("sandybridge")])
        print(*[need.check for need in library.inference.reach_on("sandybridge").needs])
        print("cpugate.audit" in sys.modules)"""
    assert python(code).stdout.splitlines() == ["tests avx", "False"]
    assert read_audited(str(path), [new]) == first
    renamed = old.replace(name="sandybridge")
    assert not read_audited(str(path), [renamed])[0].inference.reach_on("sandybridge").needs
    build(tmp_path, CHECKED)
    assert python(code).stdout.splitlines() == ["", "True"]


# No CPU of the last years has XOP, so Wine can run these natively.
WINDOWS = """
#include <cpuid.h>
#include <windows.h>
__attribute__((noinline)) static void rare(void) { __asm__ volatile("vprotd $1, %xmm0, %xmm0"); }
static int has(int bit) { unsigned a, b, c, d; __cpuid(0x80000001, a, b, c, d); return c & bit; }
static int is_fast;
BOOL WINAPI DllMain(HINSTANCE self, DWORD why, void *unused) { is_fast = CHECK; return TRUE; }
__declspec(dllexport) void run(void) { if (is_fast) rare(); }
"""
WINDOWS_HOST = """
#include <stdio.h>
#include <windows.h>
static LONG WINAPI caught(EXCEPTION_POINTERS *e) {
    puts(e->ExceptionRecord->ExceptionCode == EXCEPTION_ILLEGAL_INSTRUCTION ? "illegal" : "other");
    fflush(stdout), ExitThread(0);
}
static DWORD WINAPI use(void *name) {
    GetProcAddress(LoadLibraryA(name), "run")();
    return puts("runs"), fflush(stdout);
}
int main(int count, char **names) {
    SetUnhandledExceptionFilter(caught);
    for (int at = 1; at < count; at++)
        WaitForSingleObject(CreateThread(0, 0, use, names[at], 0, 0), INFINITE);
}
"""


def test_windows_libraries_are_judged_as_they_run_under_wine(tmp_path):
    mingw, here = "x86_64-w64-mingw32-gcc", cpugate.host()
    assert "xop" not in here.features
    checks = ["has(bit_XOP)", "has(bit_LAHF_LM)", "IsProcessorFeaturePresent(10)", "1"]
    paths = [
        build(tmp_path, WINDOWS, f"-DCHECK={check}", "-s", name=f"k{n}.dll", cc=mingw)
        for n, check in enumerate(checks)
    ]
    host = build(tmp_path, WINDOWS_HOST, name="host.exe", cc=mingw, shared=False)
    settings = {"WINEPREFIX": tmp_path / "wine", "WINEDEBUG": "-all"}
    outcomes = run(tool("wine"), host, *paths, env=settings).stdout.split()
    assert outcomes == ["runs", "illegal", "illegal", "illegal"]
    target = named_target("x86-64").replace(name="here", features=here.features)
    assert [cpugate.scan(path, target=target, strict=True).exit_code for path in paths] == [
        0,
        1,
        1,
        1,
    ]


SYSTEMS = {
    "arm64-apple-macos11": """int sysctlbyname(const char *, void *, unsigned long *, void *, long);
        static int has(void) {
            int value = 0; unsigned long size = sizeof value;
            return !sysctlbyname("hw.optional.arm.FEAT_" NAME, &value, &size, 0, 0) && value;
        }""",
    "aarch64-pc-windows-msvc": """__declspec(dllimport) int IsProcessorFeaturePresent(int);
        static int has(void) { return IsProcessorFeaturePresent(NUMBER); }""",
}


@pytest.mark.parametrize(("name", "number", "code"), [("LSE", 34, 0), ("CRC32", 31, 1)])
@pytest.mark.parametrize("triple", SYSTEMS)
def test_each_system_is_asked_in_its_own_way(tmp_path, triple, name, number, code):
    flags = ["-target", triple, "-fuse-ld=lld", "-nostdlib", "-w", "-fdeclspec"]
    if "windows" in triple:
        (tmp_path / "k.def").write_text(
            "LIBRARY kernel32.dll\nEXPORTS\nIsProcessorFeaturePresent\n"
        )
        run(
            tool("llvm-dlltool-19"),
            "-m",
            "arm64",
            "-d",
            tmp_path / "k.def",
            "-l",
            tmp_path / "k.lib",
        )
        flags += ["-Wl,/noentry", tmp_path / "k.lib"]
    else:
        flags += ["-fno-stack-protector", "-Wl,-undefined,dynamic_lookup"]
    source = (
        SYSTEMS[triple]
        + """
        __attribute__((target("lse"), noinline))
        static void add(int *n) { __atomic_fetch_add(n, 1, 5); }
        __declspec(dllexport) void run(int *n) { if (has()) add(n); }"""
    )
    path = build(
        tmp_path,
        source,
        *flags,
        f'-DNAME="{name}"',
        f"-DNUMBER={number}",
        name="k.bin",
        cc="clang-19",
    )
    assert cpugate.scan(path, target="cortex-a72", strict=True).exit_code == code


def test_the_answers_may_be_kept_by_the_compilers_runtime(tmp_path):
    """libgfortran reads the `__cpu_model` of libgcc_s."""
    code = """extern unsigned model[4]; __asm__(".symver model, __cpu_model@GCC_4.8.0");
        void run(void) { if (model[3] >> 10 & 1) wide(); }"""
    path = build(tmp_path, WIDE + code, "-lgcc_s")
    assert verdict(path, "sandybridge").certainty == "presumed-guarded"


@pytest.mark.parametrize(("otherwise", "code"), [("else state[0] = getpid();", 0), ("", 1)])
def test_a_flag_that_picks_a_kernel_is_a_check_even_if_nothing_asks(tmp_path, otherwise, code):
    source = f"void run(int *context) {{ if (*context) wide(); {otherwise} }}"
    assert cpugate.scan(build(tmp_path, WIDE + source, "-w"), target="nehalem").exit_code == code


def test_a_constant_among_the_code_is_no_function(tmp_path):
    """Old gfortran passes the address of one, as an argument."""
    code = """int puts(const char *);
        __asm__(".text; .balign 16; constant: .inst 0x44a20020, 0x44a20020");
        void run(void) { const char *p; __asm__("adr %0, constant" : "=r"(p)); puts(p); }"""
    path = build(tmp_path, code, cc=ARM)
    assert survives("cortex-a72", driver(ARM), path, cc=ARM)
    assert cpugate.scan(path, target="cortex-a72").exit_code == 0
