"""The sources of the corpus's libraries: a kernel, a way to ask the CPU, a form of check.

Each library exports `int run(int)`, which calls `wide` if OK holds and `plain` otherwise.
"""

from typing import NamedTuple


class Kernel(NamedTuple):
    """Code that needs a feature, and a CPU that lacks it but has the lesser one."""

    arch: str
    feature: str
    lesser: str
    target: str  # cpugate's name for the CPU
    emulated: str  # QEMU's
    attribute: str
    body: str


_MULTIPLY = """typedef int ints __attribute__((vector_size(32), aligned(4)));
    *(ints *)data *= *(ints *)(data + 8) + n;"""
_DOT = """register int sum __asm__("s0") = n;
    __asm__ volatile(".arch armv8.2-a+dotprod\\nsdot v0.4s, v0.16b, v0.16b" : "+w"(sum));"""
# fmt: off
KERNELS = {
    "avx2": Kernel("x86_64", "avx2", "avx", "sandybridge", "SandyBridge", "avx2", _MULTIPLY),
    "bmi2": Kernel("x86_64", "bmi2", "popcnt", "ivybridge", "IvyBridge", "bmi2",
                   "data[0] = __builtin_ia32_pext_si(data[1], n);"),
    "sse4.2": Kernel("x86_64", "sse4.2", "sse3", "qemu64", "qemu64", "sse4.2",
                     "data[0] = __builtin_ia32_crc32si(data[1], n);"),
    "lse": Kernel("aarch64", "ATOMICS", "CRC32", "cortex-a72", "cortex-a72", "+lse",
                  "data[1] = __atomic_fetch_add(data, n, __ATOMIC_SEQ_CST);"),
    "dotprod": Kernel("aarch64", "ASIMDDP", "ASIMD", "cortex-a72", "cortex-a72", "+simd", _DOT),
}
# Where CPUID has each feature: the leaf, the register, the bit, and whether it needs YMM state.
_CPUID = {"sse3": "1, 2, 0, 0", "sse4.2": "1, 2, 20, 0", "popcnt": "1, 2, 23, 0",
          "avx": "1, 2, 28, 1", "avx2": "7, 1, 5, 1", "bmi2": "7, 1, 8, 0"}
# fmt: on

_ASK_CPUID = """
#include <cpuid.h>
static int ask(unsigned leaf, int word, int bit, int needs_ymm) {
    unsigned r[4], low, high;
    if (__get_cpuid_max(0, 0) < leaf) return 0;
    if (needs_ymm) {
        __cpuid(1, r[0], r[1], r[2], r[3]);
        if (!(r[2] & bit_OSXSAVE)) return 0;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        if ((low & 6) != 6) return 0;
    }
    __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]);
    return r[word] >> bit & 1;
}
"""
# By architecture and name: what to declare, and the expression that asks for a feature.
QUESTIONS = {
    "x86_64": {
        "builtin": ("", lambda name: f'(__builtin_cpu_init(), __builtin_cpu_supports("{name}"))'),
        "cpuid": (_ASK_CPUID, lambda name: f"ask({_CPUID[name]})"),
    },
    "aarch64": {
        "getauxval": (
            "#include <sys/auxv.h>",
            lambda name: f"(getauxval(AT_HWCAP) & HWCAP_{name})",
        ),
    },
}

# Each defines `dispatch`.
FORMS = {
    "inline": "static int dispatch(int n) { return OK ? wide(n) : plain(n); }",
    "helper": """
        NOINLINE static int is_supported(void) { return OK; }
        static int dispatch(int n) { if (!is_supported()) return plain(n); return wide(n); }""",
    "constructor flag": """
        static int is_fast;
        CONSTRUCTOR static void start(void) { if (OK) is_fast = 1; }
        static int dispatch(int n) { return is_fast ? wide(n) : plain(n); }""",
    "constructor pointer": """
        static int (*chosen)(int) = plain;
        CONSTRUCTOR static void start(void) { if (OK) chosen = wide; }
        static int dispatch(int n) { return chosen(n); }""",
    "constructor that lowers": """
        static int (*chosen)(int) = wide;
        CONSTRUCTOR static void start(void) { if (!OK) chosen = plain; }
        static int dispatch(int n) { return chosen(n); }""",
    "lazy flag": """
        static int dispatch(int n) {
            static int is_fast = -1;
            if (is_fast < 0) is_fast = OK;
            return is_fast ? wide(n) : plain(n);
        }""",
    "lazy pointer": """
        static int first_call(int);
        static int (*chosen)(int) = first_call;
        static int first_call(int n) { chosen = OK ? wide : plain; return chosen(n); }
        static int dispatch(int n) { return chosen(n); }""",
    "once": """
        #include <pthread.h>
        static struct { int calls; char is_fast; } cpu;
        static void detect(void) { cpu.is_fast = OK; }
        static int dispatch(int n) {
            static pthread_once_t once = PTHREAD_ONCE_INIT;
            pthread_once(&once, detect);
            cpu.calls++;
            return cpu.is_fast ? wide(n) : plain(n);
        }""",
    "table": """
        static int is_supported(void) { return OK; }
        static int always(void) { return 1; }
        static const struct { const char *name; int (*fits)(void), (*code)(int); } table[] = {
            {"wide", is_supported, wide}, {"plain", always, plain}};
        static int dispatch(int n) {
            for (unsigned at = 0; at < 2; at++)
                if (table[at].fits()) return table[at].code(n);
            return 0;
        }""",
    "table of masks": """
        static struct implementation { unsigned needs; int (*code)(int); } table[] = {
            {3, wide}, {1, plain}, {0, plain}};
        NOINLINE static unsigned features(void) { return 1 | OK << 1; }
        static int dispatch(int n) {
            unsigned has = features();
            struct implementation *each = table;
            while (each->needs & ~has) each++;
            return each->code(n);
        }""",
    "level": """
        #include <stdlib.h>
        static int level;
        CONSTRUCTOR static void start(void) { level = getenv("NO_SIMD") ? 1 : OK ? 3 : 2; }
        static int dispatch(int n) {
            int (*const by_level[])(int) = {plain, plain, plain, wide};
            return by_level[level](n);
        }""",
    "context": """
        #include <stdlib.h>
        struct context { int size, is_fast; };
        NOINLINE static void prepare(struct context *c, int n) { c->size = n, c->is_fast = OK; }
        NOINLINE static int work(struct context *c) {
            return c->is_fast ? wide(c->size) : plain(c->size);
        }
        static int dispatch(int n) {
            struct context *c = malloc(sizeof *c);
            if (!c) return 0;
            prepare(c, n), n = work(c), free(c);
            return n;
        }""",
    "ifunc": """
        static void *resolve(unsigned long hwcap) {
        #define getauxval(kind) hwcap
            return OK ? (void *)wide : (void *)plain;
        }
        __attribute__((visibility("hidden"), ifunc("resolve"))) int dispatch(int);""",
}
# What `run` does before it gets to `dispatch`. None of it has to do with the CPU.
APPROACHES = {
    "direct": "return dispatch(n);",
    "branch": "if (n <= 0) return -1; return dispatch(n) + 1;",
    "loop": "int sum = 0; for (int i = 0; i < 3 * n; i++) sum += dispatch(i); return sum;",
    "switch": """switch (n) {
        case 0: return data[3]; case 1: return dispatch(n) + 2; case 2: return data[5] * 3;
        case 3: return plain(7); case 4: return data[1]++; case 5: return -data[9]; }
        return 0;""",
}

_C = """
#define NOINLINE __attribute__((noinline))
#define CONSTRUCTOR __attribute__((constructor))
{declarations}
#define OK (!!({condition}))
static int data[16] = {{1, 2, 3}};
NOINLINE __attribute__((target("{attribute}"))) static int wide(int n) {{ {body} return data[2]; }}
NOINLINE static int plain(int n) {{ return data[n & 15] += n; }}
int has_something_else(void) {{ return !!{unrelated}; }}
{filler}
{form}
int run(int n) {{ {approach} }}
"""

RUST_FORMS = {
    "macro": "fn dispatch(n: i32) -> i32 { if ok() { unsafe { wide(n) } } else { plain(n) } }",
    "once lock": """
        static CHOSEN: std::sync::OnceLock<unsafe fn(i32) -> i32> = std::sync::OnceLock::new();
        fn dispatch(n: i32) -> i32 {
            unsafe { CHOSEN.get_or_init(|| if ok() { wide } else { plain })(n) }
        }""",
    "atomic pointer": """
        use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
        type Code = unsafe fn(i32) -> i32;
        static CHOSEN: AtomicPtr<()> = AtomicPtr::new(first_call as *mut ());
        unsafe fn first_call(n: i32) -> i32 {
            let code: Code = if ok() { wide } else { plain };
            CHOSEN.store(code as *mut (), Relaxed);
            code(n)
        }
        fn dispatch(n: i32) -> i32 {
            unsafe { std::mem::transmute::<*mut (), Code>(CHOSEN.load(Relaxed))(n) }
        }""",
}
_RUST_BODIES = {
    "avx2": "let v = _mm256_set1_epi32(n); black_box(_mm256_mullo_epi32(black_box(v), v)); n",
    "bmi2": "_pext_u32(black_box(77), n as u32) as i32",
    "sse4.2": "_mm_crc32_u32(black_box(77), n as u32) as i32",
}
_RUST = """
#![allow(warnings)]
use std::{{arch::x86_64::*, hint::black_box}};
#[inline(never)] #[target_feature(enable = "{feature}")] unsafe fn wide(n: i32) -> i32 {{ {body} }}
#[inline(never)] fn plain(n: i32) -> i32 {{ black_box(n) }}
fn ok() -> bool {{ {condition} }}
{form}
#[no_mangle] pub extern "C" fn run(n: i32) -> i32 {{ if n > 0 {{ dispatch(n) }} else {{ 0 }} }}
"""

FAULTS = ("right", "wrong", "inverted", "forgotten")


def _condition(fault, kernel, ask, always):
    right = ask(kernel.feature)
    return dict(zip(FAULTS, (right, ask(kernel.lesser), f"!{right}", always), strict=True))[fault]


def c_source(kernel, question, form, fault, approach, other_functions):
    declarations, ask = QUESTIONS[kernel.arch][question]
    filler = (f"int other{at}(int n) {{ return n * {at} + 7; }}" for at in range(other_functions))
    return _C.format(
        declarations=declarations,
        condition=_condition(fault, kernel, ask, "1"),
        attribute=kernel.attribute,
        body=kernel.body,
        unrelated=ask(kernel.lesser),
        filler="\n".join(filler),
        form=FORMS[form],
        approach=APPROACHES[approach],
    )


def rust_source(kernel, form, fault):
    condition = _condition(fault, kernel, 'is_x86_feature_detected!("{}")'.format, "true")
    body = _RUST_BODIES[kernel.feature]
    return _RUST.format(
        feature=kernel.feature, body=body, condition=condition, form=RUST_FORMS[form]
    )
