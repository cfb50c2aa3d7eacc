"""Answers that are kept in objects on the heap. QEMU is the judge."""

import pytest

import cpugate
from support.audits import DRIVER, WIDE, build, driver, survives

# No path knows where an object was allocated, once its address has been through this.
HIDING = """static volatile long zero;
#define HIDDEN(object) (void *)((long)(object) ^ zero)
"""
PRELUDE = """#include <stdlib.h>
#define APART __attribute__((noinline, visibility("hidden")))
struct context { long id; int ready, kind; int fast; void (*code)(void); };
static volatile int count;
APART void plain(void) { count++; }
APART struct context *make(void) {
    struct context *made = calloc(1, sizeof *made);
    made->fast = !!HAS("avx2");
    return made;
}
static struct context *volatile kept;
APART struct context *get(void) { if (!kept) kept = HIDDEN(make()); return kept; }
"""


@pytest.fixture(autouse=True)
def no_cache(monkeypatch):
    monkeypatch.setenv("CPUGATE_CACHE", "off")


def library(folder, code, *flags, cc="gcc"):
    return build(folder, WIDE + HIDING + PRELUDE + code, *flags, cc=cc)


def verdict(path):
    """cpugate's, once QEMU has agreed with it."""
    (found,) = cpugate.scan(path, target="sandybridge").files[0].verdicts.values()
    assert survives("SandyBridge", driver("gcc"), path) == (found.status == "compatible")
    return found


MASKS = """#include <stdlib.h>
#define APART __attribute__((noinline, visibility("hidden")))
struct context { unsigned features; void (*code[8])(void); };
static volatile int count;
APART void plain(void) { count++; }
#define KERNEL(n) __attribute__((target("avx2"))) APART void kernel##n(void) { state *= state + n; }
KERNEL(0) KERNEL(1) KERNEL(2) KERNEL(3)
static struct context *volatile kept;
APART void make(void) {
    struct context *made = calloc(1, sizeof *made);
    made->features = !!HAS("sse3") | !!HAS("avx2") << 1 | !!HAS(THIRD) << 2;
    kept = HIDDEN(made);
}
APART struct context *get(void) { if (!kept) make(); return kept; }
"""
BY_AN_INSTALLER = """
APART void install(struct context *own, unsigned features) {
    own->code[0] = plain;
    if (features & BIT) { KERNELS }
}
void run(void) { struct context *own = get(); install(own, own->features); own->code[0](); }"""


def with_mask(folder, code, bit=2, third="avx", kernels=4, cc="gcc"):
    stores = "".join(f"own->code[{number}] = kernel{number};" for number in range(kernels))
    macros = [f"-DBIT={bit}", f'-DTHIRD="{third}"', f"-DKERNELS={stores}"]
    return build(folder, WIDE + HIDING + MASKS + code, *macros, cc=cc)


@pytest.mark.parametrize("cc", ["gcc", "clang-19"])
def test_a_mask_in_a_field_is_worked_out(tmp_path, cc):
    assert verdict(with_mask(tmp_path, BY_AN_INSTALLER, cc=cc)).certainty == "unreachable"
    wrong = with_mask(tmp_path, BY_AN_INSTALLER, bit=4, cc=cc)
    assert not survives("SandyBridge", driver("gcc"), wrong)
    assert cpugate.scan(wrong, target="sandybridge", strict=True).exit_code != 0


@pytest.mark.parametrize(
    ("third", "certainty"), [("avx", "unreachable"), ("sse2", "presumed-guarded")]
)
def test_a_mask_has_three_features_that_differ_between_cpus(tmp_path, third, certainty):
    assert verdict(with_mask(tmp_path, BY_AN_INSTALLER, third=third)).certainty == certainty


@pytest.mark.parametrize(("kernels", "certainty"), [(4, "unreachable"), (3, "presumed-guarded")])
def test_an_installer_names_four_kernels(tmp_path, kernels, certainty):
    assert verdict(with_mask(tmp_path, BY_AN_INSTALLER, kernels=kernels)).certainty == certainty


@pytest.mark.parametrize(
    ("others", "certainty"), [(16_000, "unreachable"), (16_500, "presumed-guarded")]
)
def test_an_installers_kernels_are_among_its_first_16384_edges(tmp_path, others, certainty):
    loads = f".set at, 0; .rept {others}; movb many + at(%rip), %r11b; .set at, at + 1; .endr"
    code = BY_AN_INSTALLER.replace(
        "own->code[0] = plain;", f'own->code[0] = plain; __asm__("{loads}");'
    )
    table = "__attribute__((used)) static const char many[20000] = {1};"
    assert verdict(with_mask(tmp_path, table + code)).certainty == certainty


@pytest.mark.parametrize(("ops", "certainty"), [(20, "unreachable"), (70, "presumed-guarded")])
def test_a_mask_is_passed_on_within_64_operations(tmp_path, ops, certainty):
    code = BY_AN_INSTALLER.replace(
        "install(own, own->features);",
        f"""unsigned mask = own->features;
        __asm__ volatile(".rept {ops}; xor %%r11d, %%r11d; .endr" : "+S"(mask) :: "r11");
        install(own, mask);""",
    )
    assert verdict(with_mask(tmp_path, code)).certainty == certainty


@pytest.mark.parametrize(("blocks", "certainty"), [(25, "reached"), (35, "presumed-guarded")])
def test_a_flags_kernel_is_looked_for_within_64_blocks(tmp_path, blocks, certainty):
    detour = "if (count) rand();" * blocks  # two blocks each
    code = f"""void work(struct context *context) {{ if (context->fast) {{ {detour} wide(); }} }}
    {UNGUARDED["through a pointer"]}"""
    path = library(tmp_path, code, "-O0")
    assert not survives("SandyBridge", driver("gcc"), path)
    assert (
        cpugate.scan(path, target="sandybridge").files[0].verdicts["sandybridge"].certainty
        == certainty
    )


OTHER_KINDS = {
    "a length": "void run(unsigned *size) { *size = 1; rand(); if (*size) wide(); else plain(); }",
    "options": "void run(unsigned *all) { *all = 2; rand(); if (*all & 2) wide(); else plain(); }",
    "a pointer": "void run(void **slot) { *slot = slot; rand(); if (*slot) wide(); else plain(); }",
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_another_objects_field_does_not_get_the_masks_value(tmp_path, kind):
    path = with_mask(tmp_path, "void create(void) { make(); }" + OTHER_KINDS[kind])
    assert not survives("qemu64", driver("gcc"), path)
    assert cpugate.scan(path, target="x86-64", strict=True).exit_code != 0


UNGUARDED = {
    "behind another field": "void run(void) { if (get()->ready) return; wide(); }",
    "through a pointer": """
        void run(void) { struct context *context = get(); context->code = wide; get()->code(); }""",
    "as a callback": """
        static int order(const void *left, const void *right) { wide(); return 0; }
        void run(int *data) { get(); qsort(data, 2, sizeof *data, order); }""",
    "beside a right check": """
        static int order(const void *left, const void *right) { wide(); return 0; }
        void work(struct context *context) { if (context->fast) wide(); else plain(); count++; }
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
    "by value": """
        struct pair { int fast, padding; };
        APART void use(struct pair pair) { if (!pair.fast) return; wide(); }
        void run(void) { use(*(struct pair *)&get()->fast); }""",
    "as an element": """
        void run(void *data, int n) { if (!((int *)get())[n / 64]) return; wide(); }""",
    "beside another class's": """
        APART void other(struct context *context) { context->fast = !!HAS("sse3"); }
        void run(void) { other(malloc(99)); if (get()->fast) wide(); else plain(); }""",
    "by an accessor of an array": """
        APART int has(int *flags, int which) { return flags[which]; }
        APART void deep(void) { wide(); count++; }
        APART void deeper(void) { deep(); count++; }
        APART void deepest(void) { deeper(); count++; }
        void run(void *data, int n) { if (has((int *)get(), n / 64)) deepest(); }""",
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


OBJECT = """#include <stdlib.h>
#define APART __attribute__((noinline, visibility("hidden")))
struct cpu { long id; int cores; int fast; };
static struct cpu *cpu;
static volatile int count;
APART void plain(void) { count++; }
APART void detect(void) {
    struct cpu *made = calloc(1, sizeof *made);
    __builtin_cpu_init();
    made->fast = !!HAS(TESTED);
    cpu = made;
}
"""
AT_LOAD = "__attribute__((constructor)) static void start(void) { detect(); }"
DISPATCH = "if (cpu->fast) wide(); else plain(); count++;"
KEPT = {
    "made at load": AT_LOAD + f"void run(void) {{ {DISPATCH} }}",
    "made by the first call": f"void run(void) {{ if (!cpu) detect(); {DISPATCH} }}",
    "made by another export": f"""void start(void) {{ detect(); }}
        void work(void) {{ {DISPATCH} }}
        static void (*volatile steps[])(void) = {{start, work}};
        void run(void) {{ steps[0](); steps[1](); }}""",
    "passed on": AT_LOAD
    + f"""APART void work(struct cpu *cpu) {{ {"count++;" * 50} {DISPATCH} }}
        void run(void) {{ work(cpu); }}""",
}


def with_object(folder, code, tested, *flags, cc="gcc"):
    return build(folder, WIDE + OBJECT + code, f'-DTESTED="{tested}"', *flags, cc=cc)


@pytest.mark.parametrize(("cc", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang-19", "-O2")])
@pytest.mark.parametrize("form", KEPT)
def test_a_flag_is_worked_out_in_the_object_that_a_variable_points_to(tmp_path, form, cc, level):
    right = with_object(tmp_path, KEPT[form], "avx2", level, cc=cc)
    assert verdict(right).certainty == "unreachable"
    wrong = with_object(tmp_path, KEPT[form], "avx", level, cc=cc)
    assert verdict(wrong).certainty == "reached"


@pytest.mark.parametrize(
    ("offset", "certainty"), [(4092, "unreachable"), (4096, "presumed-guarded")]
)
def test_a_call_ends_at_a_flag_in_the_first_page_past_null(tmp_path, offset, certainty):
    code = OBJECT.replace("long id; int cores;", f"char before[{offset}];")
    path = build(tmp_path, WIDE + code + KEPT["made by another export"], '-DTESTED="avx2"')
    assert verdict(path).certainty == certainty


CHANGES = {
    "is set": "cpu->fast = 1;",
    "is set by the caller": "cpu->fast = on;",
    "is filled": "memset(cpu, 1, on / 16);",
    "is parsed": 'sscanf("1", "%d", &cpu->fast);',
    "is an element": "((int *)cpu)[on / 80] = 1;",
    "is in another object": "cpu = malloc(sizeof *cpu); cpu->fast = on;",
    "has another check": 'cpu = malloc(sizeof *cpu); cpu->fast = !!HAS("avx");',
}
HEADERS = "#include <stdio.h>\n#include <string.h>\n"
# Both exports are called, but no code in the file shows that.
CALLS_BOTH = DRIVER.replace(
    "if (run)", 'void (*change)(int) = dlsym(library, "change"); change(256); if (run)'
)


@pytest.mark.parametrize("change", CHANGES)
def test_a_flag_that_another_export_changes_is_no_longer_known(tmp_path, change):
    code = f"""{HEADERS}{AT_LOAD} void change(int on) {{ {CHANGES[change]} }}
        void run(void) {{ {DISPATCH} }}"""
    path = with_object(tmp_path, code, "avx2")
    caller = build(tmp_path, CALLS_BOTH, "-ldl", name="caller", shared=False)
    assert not survives("SandyBridge", caller, path)
    assert cpugate.scan(path, target="sandybridge", strict=True).exit_code != 0


def test_a_flag_that_the_system_overwrites_is_not_kept(tmp_path):
    code = f"""{HEADERS} __attribute__((constructor)) static void start(void) {{
        detect(); sscanf("0", "%d", &cpu->fast); }} void run(void) {{ {DISPATCH} }}"""
    assert verdict(with_object(tmp_path, code, "avx")).status == "compatible"


def test_only_the_flags_of_an_object_are_kept(tmp_path):
    code = """__attribute__((constructor)) static void start(void) {
            detect(); if (HAS("sse3")) count++; cpu->cores = 0; }
        static struct cpu *volatile alias;
        void run(void) { alias = cpu; alias->cores = 2; if (cpu->cores) wide(); }"""
    path = with_object(tmp_path, code, "avx2")
    assert not survives("SandyBridge", driver("gcc"), path)
    assert cpugate.scan(path, target="sandybridge", strict=True).exit_code != 0


# An answer in an array is not followed, so any branch on the heap may be a check.
LEAK = """#include <pthread.h>
void remember(char *flags, int at) { flags[at] = !!HAS("avx2"); }
"""
THREAD = "pthread_t thread; pthread_create(&thread, 0, work, DATA); pthread_join(thread, 0);"
CALLED_BY_THE_SYSTEM = {
    "a thread": "static void *work(void *data) { wide(); return 0; }"
    + f"void run(void) {{ {THREAD.replace('DATA', '0')} }}",
    "OpenMP": 'void run(void) { _Pragma("omp parallel num_threads(2)") wide(); }',
}


@pytest.mark.parametrize("form", CALLED_BY_THE_SYSTEM)
def test_a_leak_does_not_excuse_what_the_system_calls(tmp_path, form):
    path = library(tmp_path, LEAK + CALLED_BY_THE_SYSTEM[form], "-fopenmp")
    assert verdict(path).certainty == "reached"


IF_FAST = "if (!FAST) return 0; wide(); return 0;"
TOLD_BY_THE_CALLER = {
    "a thread, by value": f"static void *work(void *data) {{ {IF_FAST.replace('FAST', 'data')} }}"
    + 'void run(void) { long fast = !!HAS("avx2");'
    + f"{THREAD.replace('DATA', '(void *)fast')} }}",
    "a thread, by a local": "static void *work(void *data) {"
    + IF_FAST.replace("FAST", "*(int *)data")
    + '} void run(void) { int fast = !!HAS("avx2");'
    + f"{THREAD.replace('DATA', '&fast')} }}",
    "a thread's result": """static void *work(void *data) { return (void *)(long)!!HAS("avx2"); }
        void run(void) { void *fast; pthread_t thread; pthread_create(&thread, 0, work, 0);
            pthread_join(thread, &fast); if (fast) wide(); }""",
    "OpenMP": """void run(void) { int fast = !!HAS("avx2");
        _Pragma("omp parallel num_threads(2)") if (fast) wide(); }""",
    "another library": f"""static int order(const void *left, const void *right, void *data) {{
            {IF_FAST.replace("FAST", "*(int *)data")} }}
        void run(int *data) {{ int fast = !!HAS("avx2"); qsort_r(data, 2, 4, order, &fast); }}""",
}


@pytest.mark.parametrize("form", TOLD_BY_THE_CALLER)
def test_an_answer_may_be_handed_to_a_callback(tmp_path, form):
    code = "#include <pthread.h>\n#include <stdlib.h>\n" + WIDE + TOLD_BY_THE_CALLER[form]
    assert verdict(build(tmp_path, code, "-fopenmp", "-D_GNU_SOURCE")).status == "compatible"


def test_what_a_thread_stores_is_not_yet_there_when_it_is_started(tmp_path):
    code = """#include <pthread.h>
    #include <unistd.h>
    static volatile int done;
    static void *work(void *data) { sleep(9); done = 1; return 0; }
    void run(void) { pthread_t thread; pthread_create(&thread, 0, work, 0);
        if (HAS("avx")) while (!done) wide(); }"""
    assert verdict(build(tmp_path, WIDE + code)).certainty == "reached"


def test_a_checked_call_of_a_pointer_excuses_nothing_if_no_kernel_is_behind_one(tmp_path):
    code = """void report(void (**log)(void)) { if (HAS("avx2")) (*log)(); }
    void run(int *counts) { if (counts[0]) return; wide(); }"""
    assert verdict(build(tmp_path, WIDE + code)).certainty == "reached"


def test_a_default_may_be_cleared_by_a_large_setter(tmp_path):
    code = f"""#include <stdlib.h>
    struct context {{ long id; int fast; }} *volatile kept; static volatile int count;
    __attribute__((noipa)) static void set(struct context *own, int on) {{
        {"count++;" * 200} own->fast = on; }}
    __attribute__((noipa)) static void make(void) {{ struct context *made = malloc(99);
        made->fast = 1; if (!HAS("avx2")) set(made, 0); kept = made; }}
    void disable(struct context *own) {{ set(own, 0); }}
    void run(void) {{ make(); if (!kept->fast) return; wide(); }}"""
    assert verdict(build(tmp_path, WIDE + code)).status == "compatible"


def test_a_level_that_an_unanswered_question_picks_may_be_kept_in_a_field(tmp_path):
    code = """#include <cpuid.h>
    #include <stdlib.h>
    struct context { long id; int level; };
    __attribute__((noipa)) static int level(void) { unsigned a, b, c, d; int found = 0;
        __cpuid_count(0x14, 0, a, b, c, d);
        if (b == 0x1234) { __asm__ volatile(""); found = 2; }
        __asm__ volatile("nop" : "+r"(found)); return found; }
    void create(struct context *own) { own->level = level(); }
    void run(struct context *own) { if (own->level != 2) return; wide(); }"""
    assert verdict(build(tmp_path, WIDE + code)).status == "compatible"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("flag", ["cpu->fast", 'HAS("avx2")'])
def test_a_check_may_guard_the_call_of_a_pointer_that_any_cpu_stores(tmp_path, flag, level):
    code = f"""{AT_LOAD} static void (**volatile slot)(void);
    void use(void) {{ if ({flag}) (*slot)(); }}
    void run(void) {{ slot = malloc(8); *slot = wide; use(); }}"""
    if "cpu" not in flag:
        code = code.replace(AT_LOAD, "")
    assert verdict(with_object(tmp_path, code, "avx2", level)).status == "compatible"
