"""Each kind of fault, and each harmless look-alike. An emulated CPU is the judge."""

import sys
import sysconfig

import pytest

from cpugate.formats.read import read_file
from cpugate.gate.family import family_name
from support.audits import ARM, WIDE, build, evidence, inference, needs, oldest_cpu, survives
from support.tools import cli, cli_json, compile_to, run, tool

LOOP = "for (int i = 0; i < n; i++) a[i] = a[i] * a[i + 512] + 1;"
LONG = "n *= 99;" + LOOP
KERNEL = f"int run(int *a, int n) {{ {LOOP} return 0; }}"
FAST = f'__attribute__((target("avx2"), noinline)) static void fast(int *a, int n) {{ {LOOP} }}\n'
SLOW = "__attribute__((noinline)) void slow(int *a, int n) { a[0] = n; }\n"
HAS_AVX2 = '__builtin_cpu_supports("avx2")'
DISPATCH = (
    FAST + SLOW + f"void run(int *a, int n) {{ if ({HAS_AVX2}) fast(a, n); else slow(a, n); }}"
)
# It makes a file one that has checks, where a mere use proves nothing.
ASKS = 'int asks(void) { return __builtin_cpu_supports("avx512f"); }\n'
SQUARE = """
typedef int ints __attribute__((vector_size(32)));
ints state;
__attribute__((target("avx2"), noinline)) static void square(void) { state *= state; }
"""
NO_UNWIND = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def ordinary(body, count=300):
    """Many small functions, and a `run` that reaches them only through a table."""
    functions = [
        f"static void f{n}(long *a, long n) {{ {body} a[{n + 9}]++; }}" for n in range(count)
    ]
    table = ", ".join(f"f{n}" for n in range(count))
    return "\n".join(functions) + (
        f"void (*table[])(long *, long) = {{{table}}};"
        "void run(long *a, int n) { table[n % 7](a, n); }"
    )


@pytest.mark.parametrize("flags", [[], ["-s", *NO_UNWIND]], ids=str)
@pytest.mark.parametrize(
    ("flag", "oldest"),
    [
        ("-march=x86-64", "qemu64"),
        ("-march=x86-64-v2", "Nehalem"),
        ("-mavx", "SandyBridge"),
        ("-mavx2", "Haswell"),
        ("-march=x86-64-v3", "Haswell"),
        ("-march=x86-64-v4", None),
    ],
)
def test_a_tiny_library_needs_what_it_was_built_for(tmp_path, flag, oldest, flags):
    assert oldest_cpu(build(tmp_path, KERNEL, "-O3", flag, *flags)) == oldest


def test_code_without_vectors_needs_nothing(tmp_path):
    path = build(tmp_path, "int run(int *a) { return *a + 1; }", "-mavx2")
    assert oldest_cpu(path) == "qemu64"
    assert not inference(path).plainest.behind_checks


DISPATCHERS = {
    "builtin": DISPATCH,
    "clones": '__attribute__((target_clones("avx512f", "avx2", "avx", "default"))) ' + KERNEL,
    "ifunc": f"""{FAST}{SLOW}
        static void *pick(void) {{ __builtin_cpu_init(); return {HAS_AVX2} ? fast : slow; }}
        void run(int *, int) __attribute__((ifunc("pick")));""",
    "pointer": f"""{FAST}{SLOW}
        static void (*chosen)(int *, int) = fast;
        __attribute__((constructor)) static void pick(void) {{ if (!{HAS_AVX2}) chosen = slow; }}
        void run(int *a, int n) {{ chosen(a, n); }}""",
    "context": f"""{FAST}{SLOW}
        void prepare(int *context) {{ *context = {HAS_AVX2}; }}
        void run(int *a, int n) {{ if (*a) fast(a, n); else slow(a, n); }}""",
    "assembly": f'void run(void) {{ if ({HAS_AVX2}) __asm__("vpaddd %ymm0, %ymm0, %ymm0"); }}',
    "constructor": f"""{SQUARE}
        __attribute__((constructor)) static void start(void) {{ if ({HAS_AVX2}) square(); }}""",
    "vector variants": "__attribute__((simd)) int square(int n) { return n * n; }",
    "caller": FAST.replace("static void fast", "void scale_avx2")
    + SLOW.replace("slow", "scale_generic"),
}
DISPATCHERS["exported kernel"] = DISPATCH.replace("static", "")
LEFT_TO_CALLERS = ("context", "vector variants", "caller", "exported kernel")


@pytest.mark.parametrize("flags", [[], ["-s", *NO_UNWIND]], ids=str)
@pytest.mark.parametrize("kind", DISPATCHERS)
def test_a_feature_behind_a_check_is_listed_apart(tmp_path, kind, flags):
    path = build(tmp_path, DISPATCHERS[kind], "-O3", *flags)
    assert oldest_cpu(path) == "qemu64"
    plainest = inference(path).reaches[0]
    assert "avx2" in (plainest.presumed if kind in LEFT_TO_CALLERS else plainest.behind_checks)


def test_the_check_may_be_in_another_library(tmp_path):
    other = build(tmp_path, f"int cpu_level(void) {{ return {HAS_AVX2}; }}", name="libother.so")
    code = "int cpu_level(void);" + DISPATCH.replace(HAS_AVX2, "cpu_level()")
    assert oldest_cpu(build(tmp_path, code, "-O3", other)) == "qemu64"


def test_a_check_does_not_excuse_an_export_that_skips_it(tmp_path):
    path = build(tmp_path, ASKS + KERNEL, "-O3", "-mavx2")
    assert oldest_cpu(path) == "Haswell"
    assert evidence(path, "avx2").callers == ("run",)


@pytest.mark.parametrize("flags", [[], ["-fuse-ld=gold"], ["-Wl,-z,pack-relative-relocs"]], ids=str)
def test_a_constructor_is_named_with_its_calls(tmp_path, flags):
    start = "__attribute__((constructor)) static void start(void) { square(); state[0]++; }"
    path = build(tmp_path, DISPATCH + SQUARE + start, *flags)
    assert oldest_cpu(path) == "Haswell"
    found = evidence(path, "avx2")
    assert (found.chain, found.symbol) == (("start", "square"), "square")
    listing = run(tool("objdump"), "-d", f"--start-address={found.address}", path).stdout
    line = next(line for line in listing.splitlines() if f" {found.address:x}:" in line)
    assert found.instruction.split()[0] in line


PYTHON = """
#include <Python.h>
static int execute(PyObject *module) {
    if (PyModule_AddIntConstant(module, "one", 1) < 0) return -1;
    square();
    return 0;
}
static PyModuleDef_Slot slots[] = {{Py_mod_exec, execute}, {0}};
static PyModuleDef two_phases = {PyModuleDef_HEAD_INIT, "fast", .m_slots = slots};
static PyModuleDef one_phase = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    if (PHASES == 2) return PyModuleDef_Init(&two_phases);
    PyObject *module = PyModule_Create(&one_phase);
    if (!module) return NULL;
    square();
    return module;
}
"""


@pytest.mark.parametrize(("phases", "entry"), [(1, "PyInit_fast"), (2, "execute")])
def test_importing_a_module_runs_its_initialisation(tmp_path, phases, entry):
    flags = [f"-DPHASES={phases}", f"-I{sysconfig.get_path('include')}"]
    path = build(tmp_path, DISPATCH + SQUARE + PYTHON, *flags, name="fast.so")
    code = f"import sys; sys.path.append({str(tmp_path)!r}); import fast"
    assert not survives("SandyBridge", sys.executable, "-S", "-c", code)
    assert evidence(path, "avx2").chain == (entry, "square")


@pytest.mark.parametrize(
    ("body", "flag", "feature", "oldest"),
    [
        ("((double *)a)[0] += n;", "-mavx", "avx", "SandyBridge"),
        ("a[0] = a[1] << n;", "-mbmi2", "bmi2", "Haswell"),
        ("a[0] = __builtin_popcountl(n);", "-mpopcnt", "popcnt", "Nehalem"),
    ],
)
def test_a_baseline_shows_through_ordinary_code(tmp_path, body, flag, feature, oldest):
    path = build(tmp_path, ASKS + ordinary(body), "-O1", flag)
    assert oldest_cpu(path) == oldest
    found = evidence(path, feature)
    assert (found.share[0], found.unchecked) == (300, False)


def test_the_last_instruction_of_a_large_library_is_read(tmp_path):
    function = ".cfi_startproc; .skip 1500, 0x90; {} ret; .cfi_endproc"
    others, last = function.format(""), function.format("vaddsd %xmm0, %xmm0, %xmm0;")
    code = f'{ASKS} __asm__(".text; .rept 4000; {others}; .endr; .globl run; run: {last}");'
    assert oldest_cpu(build(tmp_path, code)) == "SandyBridge"


def test_a_switch_hides_nothing(tmp_path):
    cases = "".join(f"case {n}: a[{n}] = {n * n}; break;" for n in range(250, 256))
    last = "case 256: a[0] = __builtin_popcount(a[1]);"
    code = f"void run(int *a, int n) {{ switch (n) {{ {cases} {last} }} }}"
    assert oldest_cpu(build(tmp_path, code, "-mpopcnt")) == "Nehalem"


@pytest.mark.parametrize("flags", [[], NO_UNWIND], ids=str)
@pytest.mark.parametrize(
    ("cc", "load", "data"),
    [
        ("gcc", "mov 1f(%rip), %eax", "vpaddd %zmm0, %zmm0, %zmm0"),
        ("gcc", "lea 1f(%rip), %rax; mov (%rax), %eax", "vpaddd %zmm0, %zmm0, %zmm0"),
        (ARM, "ldr w0, 1f", ".inst 0xb8e00020"),
        (ARM, "adr x0, 1f; ldr w0, [x0]", ".inst 0xb8e00020"),
    ],
)
def test_data_in_code_is_no_instruction(tmp_path, cc, load, data, flags):
    code = f'void run(void) {{ __asm__("{load}; ret; .balign 16; 1: {data}; ret"); }}'
    path = build(tmp_path, code, *flags, cc=cc)
    assert oldest_cpu(path, cc) in ("qemu64", "cortex-a72")
    assert not inference(path).plainest.behind_checks


@pytest.mark.parametrize(
    ("cc", "flag", "shown"),
    [
        ("gcc", "-fcf-protection", ["tzcnt", "endbr64"]),
        (ARM, "-mbranch-protection=standard", ["paciasp", "bti"]),
    ],
)
def test_what_old_cpus_bear_is_no_need(tmp_path, cc, flag, shown):
    code = """__attribute__((noinline)) int zeros(int n) { return __builtin_ctz(n); }
              int run(int *a, int n) { return zeros(n) + 1; }"""
    path = build(tmp_path, code, flag, cc=cc)
    listing = run(tool(cc.replace("gcc", "objdump")), "-d", path).stdout
    assert all(word in listing for word in shown)
    assert oldest_cpu(path, cc) in ("qemu64", "cortex-a72")


COUNT = "int count(int *a) { return __atomic_fetch_add(a, 1, __ATOMIC_SEQ_CST); }\n"
NEON = "#include <arm_neon.h>\n#include <sys/auxv.h>\n"
DOT = """__attribute__((target("arch=armv8.2-a+dotprod"), noinline))
         void dot(int32x4_t *a) { a[0] = vdotq_s32(a[0], (int8x16_t)a[1], (int8x16_t)a[2]); }"""
LSE = '__attribute__((target("+lse"), noinline)) ' + COUNT
HALF = "void run(__fp16 *a) { *a *= *a; }"
ARM_ASKS = NEON + "int asks(void) { return getauxval(AT_HWCAP) & HWCAP_SVE; }\n"
ARM_CASES = {
    "outline atomics": (COUNT.replace("count", "run"), "-moutline-atomics", "cortex-a72"),
    "inline atomics": (COUNT.replace("count", "run"), "-march=armv8.1-a", "neoverse-n1"),
    "half precision": (HALF, "-march=armv8.2-a+fp16", "neoverse-n1"),
    "half storage": (HALF, "-march=armv8-a", "cortex-a72"),
    "sve": (KERNEL, "-march=armv8.2-a+sve", None),
    "dot product beside outline atomics": (
        NEON + COUNT + DOT + "void run(void *a, int n) { if (n) dot(a); }",
        "-moutline-atomics",
        "neoverse-n1",
    ),
    "checked dot product": (
        NEON + DOT + "void run(void *a) { if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) dot(a); }",
        "-march=armv8-a",
        "cortex-a72",
    ),
    "checked atomics": (
        NEON + LSE + "void run(int *a) { if (getauxval(AT_HWCAP) & HWCAP_ATOMICS) count(a); }",
        "-march=armv8-a",
        "cortex-a72",
    ),
    "ifunc": (
        NEON + DOT + """static void none(int32x4_t *a) {}
        static void *pick(unsigned long has) { return has & HWCAP_ASIMDDP ? dot : none; }
        void run(void *) __attribute__((ifunc("pick")));""",
        "-march=armv8-a",
        "cortex-a72",
    ),
    "constructor": (
        ARM_ASKS + LSE + "int n; __attribute__((constructor)) void start(void) { count(&n); }",
        "-march=armv8-a",
        "neoverse-n1",
    ),
    "atomics throughout": (
        ARM_ASKS + ordinary("__atomic_fetch_add(a, n, __ATOMIC_SEQ_CST);", 40),
        "-march=armv8.1-a",
        "neoverse-n1",
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", ARM_CASES)
def test_arm_code_is_judged_as_the_cpu_would(tmp_path, case):
    code, flag, oldest = ARM_CASES[case]
    assert oldest_cpu(build(tmp_path, code, "-O3", flag, cc=ARM), ARM) == oldest


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize(
    ("code", "oldest"),
    [
        (DISPATCH + "int a[1024]; int main(void) { run(a, 256); }", "qemu64"),
        (ASKS + SQUARE + "int main(void) { square(); }", "Haswell"),
        (SQUARE + f"int main(void) {{ if (!{HAS_AVX2}) __builtin_exit(0); square(); }}", "qemu64"),
        (f'{ASKS} int a[999]; [[gnu::target("avx2")]] int main(int n) {{ {LONG} }}', "Haswell"),
    ],
    ids=["dispatches", "does not", "leaves early", "is built for it"],
)  # fmt: skip
def test_an_executable_needs_what_main_does(tmp_path, kind, code, oldest):
    path = build(tmp_path, code, "-O3", kind, name="program", shared=False)
    assert oldest_cpu(path, program=True) == oldest


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static"])
@pytest.mark.parametrize(
    ("code", "oldest"), [(COUNT, "cortex-a72"), (LSE, "neoverse-n1")], ids=["outline", "inline"]
)
def test_an_arm_executable_needs_what_main_does(tmp_path, kind, code, oldest):
    code = ARM_ASKS + code + "int n; int main(void) { return count(&n); }"
    path = build(tmp_path, code, kind, name="program", cc=ARM, shared=False)
    assert oldest_cpu(path, ARM, program=True) == oldest


def test_a_stamp_that_misses_a_static_library_fails(tmp_path):
    part = build(tmp_path, KERNEL.replace("run", "part"), "-O3", "-mavx2", "-c", name="part.o")
    run(tool("ar"), "rc", tmp_path / "libpart.a", part)
    code = "int part(int *, int); int run(int *a, int n) { return n > 0 ? part(a, n) : -1; }"
    path = compile_to(tmp_path / "out/libplugin.so", code, tmp_path / "libpart.a")
    assert oldest_cpu(path) == "Haswell"
    done = cli("check", path, "--target", "haswell")
    assert done.returncode == 1
    assert "in part" in done.stdout


def test_honest_stamps_pass(tmp_path):
    code = (
        KERNEL
        + """
    double mix(double *a, unsigned long n) { return a[0] * a[1] + __builtin_floor(a[2]); }
    long bits(unsigned long a, int n) {
        return __builtin_popcountl(a) + __builtin_clzl(a) + __builtin_ctzl(a) + (a << n & ~a);
    }
    void swap(long *a, long n) { *a = __builtin_bswap64(n); __atomic_fetch_add(a, n, 5); }
    void release(long *a) { __atomic_store_n(a + 2, 1, __ATOMIC_RELEASE); }
    void copy(void *a, void *b, long n) { __builtin_memcpy(a, b, n); }
    int same(double a, double b) { return (long)(long double)a == __builtin_fmod(a, b); }"""
    )
    levels = {
        "gcc": "x86-64 x86-64-v2 x86-64-v3 x86-64-v4 sandybridge znver3 bdver4 sapphirerapids",
        ARM: "armv8-a armv8.1-a armv8.4-a armv8.8-a armv8.2-a+sve armv9-a",
    }
    for cc, names in levels.items():
        for name in names.split():
            flags = [f"-march={name}"]
            if name == "armv8.8-a":  # no macro shows mops, so an honest build names it
                flags.append("-DCPUGATE_NEEDS=mops")
            path = compile_to(tmp_path / f"{name}.so", code, "-O3", *flags, cc=cc)
            assert needs(path) <= read_file(str(path))[0].stamp.features, name


@pytest.mark.parametrize(
    ("others", "code"),
    [
        (["align-plain"], 0),
        (["align-nosimd"], 0),
        (["align-tools"], 1),
        (["align-plain", "align"], 1),
    ],
)
def test_an_everyday_word_names_the_fallback_only_of_labelled_builds(tmp_path, others, code):
    for name in ("align-avx2", *others):
        body = "wide();" if name in ("align-avx2", "align") else ""
        build(tmp_path, WIDE + f"int main(void) {{ {body} }}", "-w", name=name, shared=False)
    assert cli("check", tmp_path, "--target", "nehalem").returncode == code


def test_an_everyday_word_names_no_librarys_fallback(tmp_path):
    build(tmp_path, KERNEL, "-O3", name="_core_plain.so")
    build(tmp_path, KERNEL, "-O3", "-mavx2", name="_core_avx2.so")
    assert cli("check", tmp_path, "--target", "nehalem").returncode == 1


def test_an_unstamped_family_passes_through_its_baseline(tmp_path):
    build(tmp_path, KERNEL, "-O3", name="_core.so")
    fast = build(tmp_path, KERNEL, "-O3", "-mavx2", name="_core_avx2.so")
    assert cli("check", tmp_path, "--target", "nehalem").returncode == 0
    done = cli("check", fast, "--target", "nehalem")
    assert done.returncode == 1
    assert "inferred" in done.stdout


@pytest.mark.parametrize(
    ("plain", "fast"), [("raw_aes.so", "raw_aesni.so"), ("hash_portable.so", "hash_clmul.so")]
)
def test_builds_for_cipher_instructions_join_their_family(plain, fast):
    assert family_name(plain) == family_name(fast)


def test_the_report_does_not_depend_on_hashing(tmp_path):
    path = build(tmp_path, DISPATCH + KERNEL.replace("run", "more"), "-O3", "-march=x86-64-v4")
    first, second = (cli_json("scan", path, env={"PYTHONHASHSEED": seed}) for seed in (1, 2))
    assert first == second


@pytest.mark.parametrize("stamp", [False, True])
def test_dead_code_is_no_need(tmp_path, stamp):
    code = ordinary("", 20) + FAST.replace("static", "__attribute__((used)) static")
    path = build(tmp_path, code, "-O3", stamp=stamp)
    assert oldest_cpu(path) == "qemu64"
    assert "avx2" in inference(path).reaches[0].dead
