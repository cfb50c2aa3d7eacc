"""Ways that the evaluation must not lose, and choices that it must see. QEMU is the judge."""

import resource
import struct

import pytest

import cpugate
from cpugate.audit import evaluation
from cpugate.targets.named import named_target
from support.audits import ARM, WIDE, build, driver, oldest_cpu, survives
from support.tools import cli_json, run, tool

# It keeps an answer where the audit can't follow it.
LEAK = 'void describe(int *out, long index) { out[index] = HAS("sse3"); }\n'
MODELS = {"kvm64": "kvm64", "nehalem": "Nehalem", "sandybridge": "SandyBridge"}


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("CPUGATE_CACHE", "off")


def verdict(path, target):
    (found,) = cpugate.scan(path, target=target).files[0].verdicts.values()
    return found


def certainty(path, target="nehalem"):
    """cpugate's, once QEMU has agreed with it."""
    found = verdict(path, target)
    assert survives(MODELS[target], driver("gcc"), path) == (found.status == "compatible")
    return found.certainty


RUST = """fn main() {
    let scale = if std::is_x86_feature_detected!("sha") { 2.5 } else { 1.5 };
    println!("{}", std::env::args().map(|a| a.len() as f64 * SCALE).sum::<f64>());
}"""


@pytest.mark.parametrize(
    ("scale", "level", "code"),
    [("1.5", "x86-64-v3", 1), ("scale", "x86-64-v3", 1), ("scale", "x86-64", 0)],
)
def test_a_rust_program_needs_the_level_that_it_was_built_for(tmp_path, scale, level, code):
    (tmp_path / "main.rs").write_text(RUST.replace("SCALE", scale))
    run(tool("rustc"), "-O", f"-Ctarget-cpu={level}", "main.rs", cwd=tmp_path)
    assert survives("kvm64", tmp_path / "main") == (code == 0)
    assert cpugate.scan(tmp_path / "main", target="kvm64").exit_code == code


@pytest.mark.parametrize(("scalar", "expected"), [(9, "reached"), (8, "presumed-guarded")])
def test_sse_behind_pointers_is_no_kernel_in_functions_of_under_30_percent_vector_code(
    tmp_path, scalar, expected
):
    """Of 17 or 16 bytes, 5 are an SSSE3 instruction. GCC ends each function with UD2."""
    steps = "".join(
        f'__attribute__((naked)) static void step{number}(void) {{ __asm__("pshufb %xmm0, %xmm0;'
        f'.fill {scalar}, 1, 0xf8; ret"); }} void other{number}(void) {{ rand(); }}'
        for number in range(40)
    )
    stores = "".join(f"slots[{number}] = step{number};" for number in range(40))
    code = f"""int rand(void); {WIDE}{LEAK.replace("sse3", "avx2")}{steps}
    void kernel_avx2(void) {{ wide(); }}
    void run(void (*volatile *slots)(void)) {{ {stores} slots[0](); }}"""
    path = build(tmp_path, code, "-fno-toplevel-reorder", "-fno-align-functions")
    assert not survives("kvm64", driver("gcc"), path)
    assert verdict(path, "kvm64").certainty == expected


def test_scalar_clones_for_sse_may_be_picked_by_a_flag_in_the_heap(tmp_path):
    clones = "".join(
        f"""__attribute__((target("sse4.1"))) static long fast{number}(double x) {{
            return rand() + rand() + rand() + (long)__builtin_floor(x * {number + 2}); }}
        static long plain{number}(double x) {{ return {number}; }}
        long step{number}(char *flags) {{
            static long (*const both[])(double) = {{plain{number}, fast{number}}};
            return both[(int)*flags](rand()); }}"""
        for number in range(24)
    )
    code = f"""int rand(void); {WIDE}{clones} void kernel_avx2(void) {{ wide(); }}
    void run(char *flags, int at) {{ flags[at / 999] = !!HAS("sse4.1"); step3(flags); }}"""
    path = build(tmp_path, code, "-fno-toplevel-reorder", "-ffast-math")
    assert certainty(path, "kvm64") == "presumed-guarded"


@pytest.mark.parametrize(("padding", "expected"), [(8, "reached"), (40, "presumed-guarded")])
def test_only_a_small_main_hands_its_function_to_a_runtime(tmp_path, padding, expected):
    code = f"""{WIDE}{LEAK}
    static void (*volatile kept)(void);
    __attribute__((noipa)) static void start(void (**own)(void)) {{
        {"state[0]++;" * 200} (*own)();
    }}
    int main(void) {{
        __asm__(".nops {padding}");
        void (*own)(void) = wide;
        start(&own);
    }}"""
    path = build(tmp_path, code, "-O1", "-rdynamic", "-fno-stack-protector", shared=False)
    assert not survives("Nehalem", path)
    assert verdict(path, "nehalem").certainty == expected


@pytest.mark.parametrize("code", ['if (HAS("avx2")) return work();', "return if_fast(work);"])
def test_the_kernel_that_a_small_main_names_is_not_the_program(tmp_path, code):
    source = f"""{WIDE}
    __attribute__((noipa)) static int work(void) {{ wide(); return 0; }}
    __attribute__((noipa)) static int if_fast(int (*step)(void)) {{ return HAS("avx2") && step(); }}
    int main(void) {{ {code} }}"""
    assert oldest_cpu(build(tmp_path, source, shared=False), program=True) == "qemu64"


def test_running_short_of_steps_excuses_nothing_in_a_file_that_can_not_ask(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    path = build(tmp_path, WIDE + "void run(void) { wide(); state[0]++; }")
    assert certainty(path) == "reached"
    ((_, evidence), *_) = verdict(path, "nehalem").evidence
    assert evidence.instruction.startswith("v")


def test_running_short_of_steps_does_not_open_a_kernel_whose_flag_is_never_set(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    code = """__attribute__((noinline)) static void plain(void) { state[0]++; }
    void run(int **data) { if (data[0] && *data[0]) wide(); else plain(); state[1]++; }"""
    assert certainty(build(tmp_path, WIDE + code, "-O1")) == "presumed-guarded"


def assembly(*lines):
    text = "\\n".join([".text; .globl run; .type run, @function; run: .cfi_startproc", *lines])
    return f'__asm__("{text}\\n.cfi_endproc");'


def many_branches(count):
    """Each leads far away, so that all the paths wait at once. Nothing takes one."""
    tests = [f"cmpl ${number + 1}, (%rdi); je .Lfar{number}" for number in range(count)]
    returns = [f".Lfar{number}: ret" for number in range(count)]
    return assembly(*tests, "vpaddd %ymm0, %ymm0, %ymm0; ret", *returns)


@pytest.mark.parametrize(("count", "causes"), [(4000, {"heap": 1}), (4200, {"skimmed": 1})])
def test_a_function_with_too_many_waiting_paths_is_skimmed(tmp_path, count, causes):
    path = build(tmp_path, WIDE + LEAK + many_branches(count))
    (result,) = cli_json("scan", path, "-t", "nehalem")["files"][0]["results"]
    assert result["presumed_because"] == causes


def nested_loops(count):
    loops = [f".L{number}x: cmpl $1, (%rdi); je .L{number // 2}x" for number in range(count)]
    return assembly(*loops, "vpaddd %ymm0, %ymm0, %ymm0; ret")


@pytest.mark.parametrize("shape", [many_branches, nested_loops])
def test_a_huge_function_is_no_pass(tmp_path, shape):
    path = build(tmp_path, shape(100_000))
    assert not survives("Nehalem", driver("gcc"), path)
    assert verdict(path, "nehalem").status == "incompatible"


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
@pytest.mark.parametrize(("case", "expected"), [(2, "reached"), (4, "unreachable")])
def test_a_switch_on_an_answer_takes_one_case(tmp_path, cc, case, expected):
    others = "".join(f"case {n}: state[{n}] = {n}; break;" for n in range(7) if n != case)
    code = f"""void run(void) {{
        int level = !!HAS("sse3") + !!HAS("sse4.2") + !!HAS("avx") + !!HAS("avx2");
        switch (level + 2 * !!HAS("fma")) {{
        {others} case {case}: wide(); state[7]++;
    }} }}"""
    assert certainty(build(tmp_path, WIDE + code, cc=cc)) == expected


@pytest.mark.parametrize(
    ("entries", "expected"), [(65_000, "reached"), (66_000, "presumed-guarded")]
)
def test_what_follows_a_switch_is_reached_if_its_table_was_read(tmp_path, entries, expected):
    code = assembly(
        "mov (%rdi), %eax; lea .Ltable(%rip), %rdx; movslq (%rdx, %rax, 4), %rax",
        "add %rdx, %rax; jmp *%rax",
        ".Lone: inc %eax; jmp .Lend; .Ltwo: dec %eax; .Lend: vpaddd %ymm0, %ymm0, %ymm0; ret",
        f".pushsection .rodata; .Ltable: .rept {entries // 2}",
        ".long .Lone - .Ltable, .Ltwo - .Ltable; .endr; .popsection",
    )
    path = build(tmp_path, WIDE + LEAK + code)
    assert not survives("Nehalem", driver("gcc"), path)
    assert verdict(path, "nehalem").certainty == expected


FAULTS = {
    "a length that the C library has parsed": """#include <stdio.h>
        void run(void) { int n; if (sscanf("64", "%d", &n) == 1 && n > 16) wide(); }""",
    "an assertion about the heap": """#include <assert.h>
        void run(int *data) { assert(*data == 0); wide(); }""",
    "a wrong check behind the heap": """
        void run(int *data) { if (*data == 0 && HAS("sse4.2")) wide(); }""",
    "a wrong check that fills a table": """#include <stdlib.h>
        static void plain(void) {}
        static void (*table[])(void) = {plain, plain}, (***volatile holder)(void);
        __attribute__((constructor)) static void start(void) {
            if (HAS("sse4.2")) table[1] = wide;
            holder = malloc(sizeof *holder);
            *holder = table;
        }
        void run(void *data, int n) { (*holder)[n >> 8](); }""",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_answer_that_is_kept_elsewhere_does_not_excuse(tmp_path, fault):
    assert certainty(build(tmp_path, WIDE + LEAK + FAULTS[fault])) == "reached"


CLASSES = """
struct Kernel { virtual void go() = 0; virtual bool fits() { return FITS; } };
struct Wide : Kernel { void go() override { wide(); } };
__attribute__((noinline)) static Kernel *make() { return new Wide; }
extern "C" void run() { Kernel *volatile kernel = make(); if (kernel->fits()) kernel->go(); }
"""


@pytest.mark.parametrize(
    ("fits", "expected"), [("true", "reached"), ('HAS("avx2")', "presumed-guarded")]
)
def test_an_object_that_is_made_is_used_unless_it_can_be_asked(tmp_path, fits, expected):
    code = WIDE + LEAK + CLASSES.replace("FITS", fits)
    assert certainty(build(tmp_path, code, cc="g++", suffix=".cpp")) == expected


@pytest.mark.parametrize("table", ["const int plain[4][2] = {{0, 1}}", "int plain[4][2]"])
def test_a_table_that_a_check_has_chosen_may_tell_its_result(tmp_path, table):
    code = f"""static {table}; static const int fast[4][2] = {{{{1}}, {{1}}, {{1}}, {{1}}}};
    __attribute__((noipa))
    static const int *row(int n) {{ return HAS("avx2") ? fast[n] : plain[n]; }}
    void run(void *data, int n) {{ if (row(n & 3)[0]) wide(); }}"""
    assert certainty(build(tmp_path, WIDE + code)) != "reached"


def test_a_float_may_carry_the_result_of_a_check(tmp_path):
    code = """void run(void *data, int n) {
        double gain = (n * 0.5 + 1) * !!HAS("avx2");
        if (gain > 0) wide();
    }"""
    assert certainty(build(tmp_path, WIDE + code, "-O3")) == "presumed-guarded"


# Start-up makes thousands of checks, and stores more results than a path remembers.
DISPATCHER = """
static char features[8];
static void (*volatile table[CHECKS])(void);
__attribute__((noipa)) static int has(int feature) {
    __asm__(".rept PADDING; inc %r11; .endr");
    return features[feature];
}
static void plain(void) {}
static void detect(void) { features[3] = !!HAS("avx2"); }
__attribute__((constructor(200))) static void early(void) { EARLY; }
__attribute__((constructor(300))) static void start(void) { LATE; ROWS }
void run(void *data, int n) { table[n](); }
"""


def dispatcher(folder, checks, padding, detection):
    rows = "".join(f"table[{row}] = has(3) ? wide : plain;" for row in range(checks))
    code = DISPATCHER.replace("CHECKS", str(checks)).replace("PADDING", str(padding))
    code = code.replace(detection, "detect()").replace("ROWS", rows)
    return build(folder, WIDE + code, "-O1", "-DEARLY=", "-DLATE=")


def test_a_start_up_that_fills_a_large_table_keeps_its_answers(tmp_path):
    assert certainty(dispatcher(tmp_path, 300, 0, "LATE")) == "unreachable"


@pytest.mark.parametrize(("padding", "expected"), [(15, "unreachable"), (20, "presumed-guarded")])
def test_an_accessor_is_followed_however_often(tmp_path, monkeypatch, padding, expected):
    monkeypatch.setattr(evaluation, "THOROUGH_STEPS", 0)
    assert certainty(dispatcher(tmp_path, 1000, padding, "EARLY")) == expected


CACHED = """#include <cpuid.h>
static volatile signed char cached = -1;
__attribute__((noinline)) static void detect(void) {
    unsigned a, b, c, d;
    __cpuid_count(7, 0, a, b, c, d);
    cached = b >> 5 & 1;
}
static void work(void) { if (cached == -1) detect(); if (cached == 1) wide(); }
void run(int *data) { if (data[0] == 0) work(); if (data[1] == 0) work(); }
"""


def test_a_cache_of_an_answer_may_first_be_filled_behind_the_heap(tmp_path):
    assert certainty(build(tmp_path, WIDE + CACHED)) == "unreachable"


def test_a_default_is_no_cache_if_nothing_tests_it_before_it_is_filled(tmp_path):
    code = CACHED.replace("if (cached == -1) detect(); if (cached == 1)", "if (cached)")
    code = code.replace("if (data[0] == 0) work();", "if (data[0]) detect();")
    path = build(tmp_path, WIDE + code)
    assert not survives("Nehalem", driver("gcc"), path)
    assert verdict(path, "nehalem").certainty != "unreachable"


def test_an_answer_may_be_stored_across_the_end_of_the_image(tmp_path):
    code = """extern char _end[] __attribute__((visibility("hidden")));
    void run(int *data) {
        if (data[0]) *(volatile long *)(_end - 1) = HAS("avx2");
        state[0]++;
        if (HAS("avx2")) wide();
    }"""
    assert certainty(build(tmp_path, WIDE + code)) == "unreachable"


@pytest.mark.parametrize(
    ("padding", "expected"), [(900, "unreachable"), (1100, "presumed-guarded")]
)
def test_a_check_may_clear_a_flag_through_a_shared_setter(tmp_path, padding, expected):
    code = f"""static int fast = 1;
    __attribute__((noipa)) static void set(int on) {{ __asm__(".nops {padding}"); fast = on; }}
    void turn_off(void) {{ set(0); state[0]++; }}
    __attribute__((constructor)) static void start(void) {{ if (!HAS("avx2")) set(0); state[0]++; }}
    void run(void) {{ if (fast) wide(); }}"""
    assert certainty(build(tmp_path, WIDE + code)) == expected


def test_an_answer_is_followed_as_an_argument_on_the_stack(tmp_path):
    code = """
    __attribute__((noipa)) static void work(int a, int b, int c, int d, int e, int f, int fast) {
        __asm__(".nops 2000");
        if (fast) wide();
    }
    void run(void) { work(1, 2, 3, 4, 5, 6, HAS("avx2")); state[0]++; }"""
    assert certainty(build(tmp_path, WIDE + code)) == "unreachable"


BEST_TARGET = """
static void plain(void) {}
static void (*const table[])(void) = {TABLE};
void run(void) { unsigned mask = MASK; table[INDEX](); }
"""
FROM_LOW = ("wide, plain", "2 | !!HAS(FEATURE)", "__builtin_ctz(mask)")
FROM_HIGH = ("plain, wide", "1 | !!HAS(FEATURE) << 1", "31 - __builtin_clz(mask)")


@pytest.mark.parametrize("form", [FROM_LOW, FROM_HIGH], ids=["lowest", "highest"])
@pytest.mark.parametrize(("feature", "expected"), [("avx2", "unreachable"), ("sse3", "reached")])
def test_a_table_may_be_indexed_by_the_best_bit_of_a_mask(tmp_path, form, feature, expected):
    macros = zip(("TABLE", "MASK", "INDEX", "FEATURE"), (*form, f'"{feature}"'), strict=True)
    flags = [f"-D{name}={text}" for name, text in macros]
    assert certainty(build(tmp_path, WIDE + BEST_TARGET, *flags)) == expected


@pytest.mark.parametrize("form", [FROM_LOW, FROM_HIGH], ids=["lowest", "highest"])
@pytest.mark.parametrize(("bit", "expected"), [(8, "unreachable"), (7, "reached")])  # LSE, CRC32
def test_the_best_bit_of_a_mask_is_found_on_arm(tmp_path, form, bit, expected):
    code = """#include <sys/auxv.h>
    #define HAS(bit) (getauxval(AT_HWCAP) >> (bit) & 1)
    static int sum;
    static void wide(void) { __asm__(".arch armv8.1-a; stadd wzr, [%0]" :: "r"(&sum)); }"""
    macros = zip(("TABLE", "MASK", "INDEX", "FEATURE"), (*form, bit), strict=True)
    path = build(tmp_path, code + BEST_TARGET, *(f"-D{n}={text}" for n, text in macros), cc=ARM)
    assert survives("cortex-a72", driver(ARM), path, cc=ARM) == (expected != "reached")
    assert verdict(path, "cortex-a72").certainty == expected


def test_a_flag_that_picks_one_kernel_does_not_guard_the_other(tmp_path):
    code = """__attribute__((noinline, target("avx2"))) static void other(void) { state += state; }
    void run(int *options) {
        if (options[0]) other(); else if (options[1] < options[2]) rand(); else wide();
        state[0]++;
    }"""
    assert certainty(build(tmp_path, WIDE + code, "-w", "-O1")) == "reached"


def test_a_stub_that_is_only_jumped_to_leads_to_its_own_function(tmp_path):
    """Nothing leads to `dead`, whose stub follows that of `getpid`."""
    code = """int getpid(void);
    void dead(void) { wide(); }
    __attribute__((used)) static void unused(void) { dead(); }
    static void work(void) { getpid(); state[0]++; }
    void *PyInit_fast(void) { work(); return 0; }"""
    path = build(tmp_path, WIDE + code.replace("dead", "_Z4deadv"))
    assert certainty(path) == "unreachable"


UNHIDDEN = "void *PyInit_fast(void) { return 0; } void NAME(void) { wide(); }"


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("_Z6kernelv", [], "unreachable"),
        ("_Z6kernelv", ["-Wl,-soname,libtest.so"], "presumed-guarded"),
        ("kernel", [], "presumed-guarded"),
    ],
)
def test_nobody_calls_a_mangled_export_of_a_module_unless_it_is_linked(
    tmp_path, name, flags, expected
):
    assert certainty(build(tmp_path, WIDE + UNHIDDEN.replace("NAME", name), *flags)) == expected


def test_a_thread_local_variable_does_not_open_the_global_offset_table(tmp_path):
    code = """
    __thread int count;
    void (*fast[])(void) = {wide};
    void run(void) { count++; if (HAS("avx2")) fast[0](); }"""
    linked = build(tmp_path, WIDE + code, "-Wl,-soname,libtest.so")
    assert certainty(linked) != "reached"


BY_MODEL = """#include <cpuid.h>
void run(void) {
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    if ((a >> 8 & 15) == 6 && (a >> 4 & 15 | a >> 12 & 0xF0) == 0x2A) wide();
}"""


def test_a_named_x86_cpu_tells_its_model(tmp_path):
    path = build(tmp_path, WIDE + BY_MODEL)
    assert [certainty(path, name) for name in MODELS] == ["unreachable", "unreachable", "reached"]
    assert verdict(path, "x86-64-v2").certainty == "presumed-guarded"


@pytest.mark.parametrize(
    ("target", "model", "expected"),
    [("graviton", "cortex-a72", "reached"), ("raspberry-pi-3", "cortex-a53", "unreachable")],
)
def test_a_named_arm_cpu_tells_its_model(tmp_path, target, model, expected):
    code = """void run(int *data) {
        unsigned long id;
        __asm__("mrs %0, midr_el1" : "=r"(id));
        if ((id >> 4 & 0xFFF) == 0xD08) __asm__(".arch armv8.1-a; stadd wzr, [%0]" :: "r"(data));
    }"""
    path = build(tmp_path, code, cc=ARM)
    assert survives(model, driver(ARM), path, cc=ARM) == (expected != "reached")
    assert verdict(path, target).certainty == expected


def test_code_is_what_the_segments_map_whatever_its_section_says(tmp_path):
    path = build(tmp_path, WIDE + "void run(void) { wide(); }")
    data = bytearray(path.read_bytes())
    (table,) = struct.unpack_from("<Q", data, 0x28)
    headers = range(table, len(data), 64)
    flags_and_sizes = {at: struct.unpack_from("<Q16xQ", data, at + 8) for at in headers}
    text = max((at for at in headers if flags_and_sizes[at][0] & 4), key=flags_and_sizes.get)
    data[text + 8] &= ~4  # SHF_EXECINSTR
    path.write_bytes(data)
    assert certainty(path) == "reached"


def test_packed_code_is_unknown_at_any_size(tmp_path):
    path = build(tmp_path, "void run(void) {}")
    path.write_bytes(path.read_bytes() + b"UPX!" + bytes(32))  # its trailer
    found = verdict(path, "nehalem")
    assert found.status == "unknown"
    assert "upx -d" in found.summary


START_UP = """#include <stdlib.h>\n#include <string.h>\n#include <sys/auxv.h>\n#include <unistd.h>
static volatile long kept;
__attribute__((noinline)) static void say(const char *text) { write(2, text, strlen(text)); }
__attribute__((constructor)) static void start(void) { %s }
int main(void) { return kept < 0; }
"""
COMPLAINS = 'if (sysconf(_SC_PAGESIZE) > 4096) say("Unsupported system page size"), kept = -1;'


@pytest.mark.parametrize(
    ("body", "kind", "largest"),
    [
        ("if (sysconf(_SC_PAGESIZE) > 4096) abort();", "-pie", 4096),
        ("if (getauxval(AT_PAGESZ) > 16384) abort();", "-pie", 16384),
        (COMPLAINS, "-pie", 4096),
        (COMPLAINS, "-static", 4096),
        ('kept = getpagesize(); if (kept > 4096) say("a large page size");', "-pie", 65536),
    ],
    ids=["aborts", "aborts later", "complains", "static", "copes"],
)
def test_start_up_may_refuse_large_pages(tmp_path, body, kind, largest):
    path = build(tmp_path, START_UP % body, kind, "-w", name="program", cc=ARM, shared=False)
    board = named_target("raspberry-pi-5")
    for size in (4096, 16384, 65536):
        emulator = [tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "-p", size]
        no_core = lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # noqa: E731
        has_run = run(*emulator, path, check=False, preexec_fn=no_core).returncode == 0
        target = board.replace(system=board.system.replace(page_size=size))
        assert has_run == (size <= largest) == (verdict(path, target).status == "compatible")
    warnings = [warning.code for warning in verdict(path, board).warnings]
    assert warnings == (["page-size"] if largest < 65536 else [])


def test_a_wrapper_that_jumps_to_an_import_is_no_stub_of_it(tmp_path):
    code = f"""{WIDE} void srand(unsigned);
    __attribute__((noipa)) static void seed(int first, int second) {{ srand(second); }}
    void run(void) {{ seed(1, 2); wide(); }}"""
    assert certainty(build(tmp_path, code, "-fno-plt"), "sandybridge") == "reached"
