"""Answers that are kept in objects on the heap. QEMU is the judge."""

import pytest

import cpugate
from support.audits import ARM, WIDE, build, driver, survives

PRELUDE = """#include <stdlib.h>
#define APART __attribute__((noinline, visibility("hidden")))
struct context { long id; int ready, kind; PADDING int fast; void (*code)(void); };
static volatile int count;
APART void plain(void) { count++; }
APART struct context *make(void) {
    struct context *made = calloc(1, sizeof *made);
    made->fast = !!HAS(FEATURE);
    return made;
}
/* The object comes back through memory, so no path knows where it was allocated. */
static struct context *volatile kept;
APART struct context *get(void) { if (!kept) kept = make(); return kept; }
"""


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("CPUGATE_CACHE", "off")


def library(folder, code, *flags, feature="avx2", padding=0, cc="gcc"):
    room = f"char room[{padding}];" if padding else ""
    macros = [f'-DFEATURE="{feature}"', f"-DPADDING={room}"]
    return build(folder, WIDE + PRELUDE + code, *macros, *flags, cc=cc)


def verdict(path):
    """cpugate's, once QEMU has agreed with it."""
    (found,) = cpugate.scan(path, target="sandybridge").files[0].verdicts.values()
    assert survives("SandyBridge", driver("gcc"), path) == (found.status == "compatible")
    return found


FOLLOWED = {
    "a branch": "void run(void) { if (get()->fast) wide(); else plain(); count++; }",
    "an argument": """
        APART void install(struct context *own, int fast) { own->code = fast ? wide : plain; }
        void run(void) { struct context *context = get(); install(context, context->fast);
            context->code(); }""",
}


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
@pytest.mark.parametrize("form", FOLLOWED)
def test_a_flag_in_a_field_is_worked_out(tmp_path, form, cc):
    right = library(tmp_path, FOLLOWED[form], cc=cc)
    assert verdict(right).certainty == "unreachable"
    assert verdict(library(tmp_path, FOLLOWED[form], feature="avx", cc=cc)).certainty == "reached"


def test_a_refusal_names_what_the_flag_holds(tmp_path):
    wrong = verdict(library(tmp_path, FOLLOWED["a branch"], feature="avx"))
    assert [evidence.check for _, evidence in wrong.evidence] == ["tests avx"]


def test_a_field_is_worked_out_on_arm(tmp_path):
    code = """#include <sys/auxv.h>
        #define HAS(bit) (getauxval(AT_HWCAP) >> (bit) & 1)
        static int sum;
        __attribute__((noinline)) static void wide(void) {
            __asm__(".arch armv8.1-a; stadd wzr, [%0]" :: "r"(&sum)); }"""
    for bit, certainty in ((8, "unreachable"), (7, "reached")):  # atomics, and CRC32
        source = code + PRELUDE.replace("#include", "\n#include") + FOLLOWED["an argument"]
        path = build(tmp_path, source, f"-DFEATURE={bit}", "-DPADDING=", cc=ARM)
        assert survives("cortex-a72", driver(ARM), path, cc=ARM) == (certainty != "reached")
        (found,) = cpugate.scan(path, target="cortex-a72").files[0].verdicts.values()
        assert found.certainty == certainty


HANDED_DOWN = """
APART void third(int fast) { if (fast) wide(); else plain(); count++; }
APART void second(int fast) { third(fast); count++; }
APART void first(int fast) { second(fast); count++; }
void run(void) { first(get()->fast); count++; }"""


@pytest.mark.parametrize(
    ("padding", "certainty"), [(4080, "unreachable"), (4076, "presumed-guarded")]
)
def test_far_from_a_kernel_only_a_telling_offset_is_the_flags(tmp_path, padding, certainty):
    assert verdict(library(tmp_path, HANDED_DOWN, padding=padding)).certainty == certainty


UNGUARDED = {
    "behind another field": "void run(void) { if (get()->ready) return; wide(); }",
    "through a pointer": """
        void run(void) { struct context *context = get(); context->code = wide; get()->code(); }""",
    "as a callback": """
        static int order(const void *left, const void *right) { wide(); return 0; }
        void run(int *data) { get(); qsort(data, 2, sizeof *data, order); }""",
    "on both sides": """
        APART void other(void) { wide(); count++; }
        void run(void) { if (get()->kind > 2) other(); else wide(); }""",
}


@pytest.mark.parametrize("form", UNGUARDED)
def test_an_answer_in_one_field_excuses_nothing_else(tmp_path, form):
    assert verdict(library(tmp_path, UNGUARDED[form])).certainty == "reached"


INNER = """
struct outer { char before[100]; struct context inner; };
APART void fill(struct context *context) { context->fast = !!HAS("avx2"); }
static struct outer *(*volatile allocate)(long, long) = (void *)calloc, *volatile all;
APART struct outer *outer(void) {
    all = allocate(1, sizeof *all); fill(&all->inner); return all;
}
"""
GUARDED = {
    "by an accessor": """
        APART int is_fast(struct context *context) { return context->fast; }
        APART void deep(void) { wide(); count++; }
        APART void deeper(void) { deep(); count++; }
        APART void deepest(void) { deeper(); count++; }
        void run(void) { if (is_fast(get())) deepest(); }""",
    "by an early return": "void run(void) { if (!get()->fast) return; wide(); }",
    "where the pointer is called": """
        APART void enlist(struct context *context) { context->code = wide; }
        APART void use(struct context *context) { if (context->fast) context->code(); EXTRA }
        void run(void) { enlist(get()); use(get()); }""".replace("EXTRA", "count++;" * 50),
    "as an index": """
        static void (*const table[])(void) = {plain, wide};
        void run(void) { table[get()->fast](); }""",
    "in an array of flags": """
        static char flags[8];
        __attribute__((constructor)) static void start(void) { flags[3] = !!HAS("avx2"); }
        void run(void *data, int n) { if (!flags[n / 80]) return; wide(); }""",
    "in a copy": """
        void run(void) { struct context *copy = malloc(sizeof *copy); *copy = *get(); kept = copy;
            if (get()->fast) wide(); }""",
    "through another field": """
        void run(void) { get()->kind = get()->fast * 3; if (get()->kind != 3) return; wide(); }""",
    "in an inner object": INNER
    + "void run(void) { if (outer()->inner.fast) wide(); count += rand(); }",
    "in an inner object, by a pointer": INNER
    + """void run(void) { struct outer *own = outer(); own->inner.code = plain;
        if (own->inner.fast) all->inner.code = wide; all->inner.code(); }""",
    "in an inner object, as an index": INNER
    + """static void (*const table[])(void) = {plain, wide};
        void run(void) { table[outer()->inner.fast](); }""",
    "in an inner object, by a switch": INNER
    + """void run(void) { switch (outer()->inner.fast) {
        case 0: plain(); break; case 1: wide(); break; case 2: rand(); break;
        case 3: srand(1); break; case 4: srand(7); break; case 5: abort(); } count++; }""",
    "in an inner object, by an early return": INNER
    + "void run(void) { if (!outer()->inner.fast) return; wide(); }",
    "in an inner object that is passed on": """
        struct outer { char before[100]; struct context inner; };
        APART void use(struct context *context) { if (!context->fast) return; wide(); EXTRA }
        void run(struct outer *own) { own->inner.fast = !!HAS("avx2"); use(&own->inner); }
        """.replace("EXTRA", "count++;" * 50),
}


@pytest.mark.parametrize(("cc", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang-19", "-O2")])
@pytest.mark.parametrize("form", GUARDED)
def test_a_flag_that_is_read_in_another_way_still_guards(tmp_path, form, cc, level):
    assert verdict(library(tmp_path, GUARDED[form], level, cc=cc)).status == "compatible"


def test_a_constant_that_follows_a_check_is_no_flag(tmp_path):
    code = """
    APART void reset(struct context *context) { if (HAS("sse3")) count++; context->kind = 0; }
    void run(void) { reset(get()); get()->kind = rand() | 1; if (get()->kind) wide(); }"""
    assert verdict(library(tmp_path, code)).certainty == "reached"
