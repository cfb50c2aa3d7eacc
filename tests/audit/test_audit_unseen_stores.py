"""What a path has not followed may change what it reads next. QEMU is the judge."""

import pytest

import cpugate
from support.audits import ARM, WIDE, build, driver, oldest_cpu, survives
from support.tools import run, tool

# PAD makes a function too large to be evaluated as a part of its caller.
PRELUDE = """
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static volatile long sink;
static const char *volatile one = "1";
static int flag;
#define APART __attribute__((noipa)) static
#define THRICE(step) step step step
#define PAD THRICE(THRICE(THRICE(sink += rand();)))
"""
SETTER = "APART void set(void) { PAD flag = YES; }"
THREAD = "pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0);"
# Definitions, and code that calls `wide` if and only if YES is 1.
CARRIERS = {
    "a setter": (SETTER, "set(); if (flag) wide();"),
    "a setter after a reset": (SETTER, "flag = 0; set(); if (flag) wide();"),
    "a variable's address": (
        "APART void set(int *place) { PAD *place = YES; }",
        "flag = 0; set(&flag); if (flag) wide();",
    ),
    "a callback": (
        "static int compare(const void *left, const void *right) { flag = YES; return 0; }",
        "int pair[2] = {0}; flag = 0; qsort(pair, 2, 4, compare); if (flag) wide();",
    ),
    "a thread": (
        "static void *work(void *unused) { flag = YES; return 0; }",
        f"flag = 0; {THREAD} if (flag) wide();",
    ),
    "a local that another points to": (
        """APART void set(int **holder) { PAD **holder = YES; }
        APART void hold(int *place) { set(&place); }""",
        "int local = 0; hold(&local); if (local) wide();",
    ),
    "a ninth argument": (
        "APART void set(long a, long b, long c, long d, long e, long f, long g, long h, int *place)"
        "{ PAD *place = YES; }",
        "int local = 0; set(1, 2, 3, 4, 5, 6, 7, 8, &local); if (local) wide();",
    ),
    "a store that is taken back": (
        "APART void work(void) { PAD if (flag) wide(); }",
        "flag = YES; work(); flag = 0;",
    ),
    "a store before exit": (
        "APART void work(void) { PAD if (flag) wide(); }",
        "flag = YES; work(); exit(0);",
    ),
}
UNCHECKED = {
    **CARRIERS,
    "sscanf": ("", 'flag = 0; sscanf(one, "%d", &flag); if (flag) wide();'),
    "an element by its index": (
        "static volatile int flags[64];",
        "flags[1] = 0; flags[atoi(one)] = 1; if (flags[1]) wide();",
    ),
    "a pointer that was stored before": (
        "static int *volatile place; APART void set(void) { PAD *place = 1; }",
        "place = &flag; flag = 0; set(); if (flag) wide();",
    ),
    "half of a result": (
        """struct pair { long size; void (*step)(void); };
        APART struct pair get(void) { PAD return (struct pair){1, wide}; }""",
        "get().step();",
    ),
    "a thread-local's first value": (
        "static __thread void (*volatile step)(void) = wide;",
        "step();",
    ),
    "the function of pthread_once": (
        "static pthread_once_t once; static void set(void) { flag = 1; }",
        "pthread_once(&once, set); if (flag) wide(); else puts(one);",
    ),
    "a variable of the login": ("", 'if (!getenv("PATH")) abort(); wide();'),
}
ENTRIES = {
    "export": "void run(void) {",
    "constructor": "__attribute__((constructor)) static void start(void) {",
    "main": "int main(void) {",
}
at_every_entry = pytest.mark.parametrize("entry", ENTRIES)


def oldest(folder, way, entry, yes, *flags):
    definitions, code = way
    source = f"{WIDE}{PRELUDE}{definitions}{ENTRIES[entry]}{code}}}".replace("YES", yes)
    is_program = entry == "main"
    return oldest_cpu(build(folder, source, *flags, shared=not is_program), program=is_program)


@at_every_entry
@pytest.mark.parametrize("way", UNCHECKED)
def test_a_use_that_nothing_checks_is_reached_past(tmp_path, way, entry):
    assert oldest(tmp_path, UNCHECKED[way], entry, "1") == "Haswell"


@at_every_entry
@pytest.mark.parametrize("way", CARRIERS)
def test_a_right_check_still_holds_through(tmp_path, way, entry):
    yes = '(__builtin_cpu_init(), !!HAS("avx2"))'
    assert oldest(tmp_path, CARRIERS[way], entry, yes) == "qemu64"


@at_every_entry
def test_a_variable_that_nothing_else_stores_to_outlasts_a_call(tmp_path, entry):
    definitions = "static volatile int mode = 1; APART void other(void) { PAD }"
    code = "mode = 0; other(); if (mode) wide();"
    assert oldest(tmp_path, (definitions, code), entry, "1") == "qemu64"


def test_a_local_array_lies_below_the_frame_pointer(tmp_path):
    code = "int flags[64]; flags[1] = 0; flags[atoi(one)] = 1; if (flags[1]) wide();"
    assert oldest(tmp_path, ("", code), "export", "1", "-O0") == "Haswell"


def test_a_check_may_skip_the_store_to_its_callers_local(tmp_path):
    setter = 'static int *volatile place; APART void set(void) { PAD if (HAS("avx2")) *place = 1; }'
    code = "int local; place = &local; local = 0; set(); if (local) wide();"
    assert oldest(tmp_path, (setter, code), "export", "") == "qemu64"


def test_a_computed_goto_leads_to_every_label(tmp_path):
    code = """static void *const labels[] = {&&plain, &&fast};
        goto *labels[atoi(one)]; plain: puts(one); return; fast: wide();"""
    assert oldest(tmp_path, ("", code), "export", "") == "Haswell"


@pytest.mark.parametrize("entry", ["export", "main"])
def test_a_setter_counts_on_aarch64(tmp_path, entry):
    wide = (
        'APART void wide(void) { __asm__(".arch armv8.2-a+dotprod; udot v0.4s, v0.16b, v0.16b"); }'
    )
    code = f"{PRELUDE}{wide}{SETTER}{ENTRIES[entry]} flag = 0; set(); if (flag) wide(); }}"
    is_program = entry == "main"
    path = build(tmp_path, code, "-DYES=1", cc=ARM, shared=not is_program)
    assert oldest_cpu(path, ARM, program=is_program) == "neoverse-n1"


@pytest.mark.parametrize(("condition", "runs"), [("sink == 0", False), ('HAS("avx2")', True)])
def test_what_follows_a_catch_is_guarded_only_where_something_checks(tmp_path, condition, runs):
    code = f"""{WIDE}{PRELUDE} APART void work() {{ PAD sink = 0; if ({condition}) throw 1; }}
        int main() {{ try {{ work(); }} catch (int) {{ wide(); }} }}"""
    path = build(tmp_path, code, cc="g++", suffix=".cpp", shared=False)
    assert survives("Nehalem", path) == runs
    assert cpugate.scan(path, target="nehalem").exit_code == (0 if runs else 1)


VENDOR = """#include <cpuid.h>
void run(void) {
    unsigned highest, name[3];
    __cpuid(0, highest, name[0], name[2], name[1]);
    const void *left = name, *right = "NAME";
    unsigned long count = 12;
    char differs;
    __asm__("repe cmpsb; setne %0"
            : "=r"(differs), "+S"(left), "+D"(right), "+c"(count) :: "memory");
    if (!differs) wide();
}"""


@pytest.mark.parametrize(("name", "runs"), [("GenuineIntel", False), ("AuthenticAMD", True)])
def test_a_vendors_name_is_compared_by_a_string_instruction(tmp_path, name, runs):
    path = build(tmp_path, WIDE + VENDOR.replace("NAME", name))
    assert survives("Nehalem", driver("gcc"), path) == runs
    assert cpugate.scan(path, target="nehalem", strict=True).exit_code == (0 if runs else 1)


RUST = """use std::{arch::asm, sync::{LazyLock, Once}};
static LANES: LazyLock<usize> = LazyLock::new(|| 4 << is_x86_feature_detected!("avx2") as u8);
static IS_FAST: LazyLock<bool> = LazyLock::new(|| is_x86_feature_detected!("avx2"));
static ONCE: Once = Once::new();
#[inline(never)] fn wide() { unsafe { asm!("vpmulld ymm0, ymm0, ymm0", out("xmm0") _) } }
fn main() { CODE }"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if *IS_FAST { wide() }", "qemu64"),
        ("if *LANES >= 8 { wide() }", "qemu64"),
        ("let mut go = false; ONCE.call_once(|| go = true); if go { wide() }", "Haswell"),
    ],
)
def test_rust_fills_a_value_through_a_closure(tmp_path, code, expected):
    (tmp_path / "main.rs").write_text(RUST.replace("CODE", code))
    run(tool("rustc"), "-O", "-Awarnings", "main.rs", cwd=tmp_path)
    assert oldest_cpu(tmp_path / "main", program=True) == expected


@pytest.mark.parametrize(
    "code", ["if (flag) puts(one); else wide();", "for (int i = 0; i < rounds; i++) wide();"]
)
def test_an_option_is_no_check_though_the_file_asks(tmp_path, code):
    definitions = """static int rounds = 2;
        APART void parse(void) { PAD if (!*one) { flag = 1; rounds = atoi(one); } }"""
    way = (definitions, f'parse(); sink = HAS("sse3"); {code}')
    assert oldest(tmp_path, way, "main", "") == "Haswell"


def test_the_cleanup_of_a_presumed_branch_is_no_surer(tmp_path):
    code = f"""{WIDE}{PRELUDE}
        struct Fast {{ ~Fast() {{ wide(); }} }};
        APART void work() {{ PAD if (!*one) throw 1; }}
        int main() {{ if (getenv("USE_AVX2")) {{ Fast fast; work(); }} work(); }}"""
    path = build(tmp_path, code, cc="g++", suffix=".cpp", shared=False)
    assert survives("Nehalem", path)
    assert cpugate.scan(path, target="nehalem").exit_code == 0
