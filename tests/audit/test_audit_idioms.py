"""Right checks, as programmers write them, are never refused. QEMU is the judge."""

import pytest

import cpugate
from support.audits import WIDE, build, driver, oldest_cpu, survives

PRELUDE = """
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa)) static
#define IS_FAST (__builtin_cpu_init(), !!HAS(TESTED))
static volatile int count;
APART void plain(void) { count++; }
"""
# Definitions, and the code of a call.
IN_C = {
    "a name in any case": (
        'APART const char *best(void) { return IS_FAST ? "AVX2" : "none"; }',
        'if (!strcasecmp(best(), "avx2")) wide();',
    ),
    "a list of names": (
        'static char names[64]; APART void list(void) { if (IS_FAST) strcat(names, " avx2"); }',
        'list(); if (strstr(names, "avx2")) wide();',
    ),
    "a thread's key": (
        "static pthread_key_t key;",
        """pthread_key_create(&key, 0); pthread_setspecific(key, (void *)(long)IS_FAST);
        if (pthread_getspecific(key)) wide();""",
    ),
    "a sorted table": (
        """struct row { int rank; void (*step)(void); };
        static int by_rank(const void *left, const void *right) {
            return ((struct row *)right)->rank - ((struct row *)left)->rank;
        }""",
        """struct row rows[] = {{1, plain}, {IS_FAST ? 5 : 0, wide}};
        qsort(rows, 2, sizeof *rows, by_rank); rows[0].step();""",
    ),
}
KERNELS = """
struct Kernel { unsigned needs = 0; virtual void go() { plain(); } };
struct Wide : Kernel { __attribute__((noipa)) Wide() { CONSTRUCT } void go() override { wide(); } };
"""
IN_CPP = {
    "a string": (
        'APART std::string best() { return IS_FAST ? "avx2" : "none"; }',
        'if (best() == "avx2") wide();',
    ),
    "a registry of predicates": (
        """struct Row { std::function<bool()> fits; std::function<void()> step; };
        static std::vector<Row> rows = {{[] { return IS_FAST; }, wide}, {[] { return 1; }, plain}};
        """,
        "for (Row &row : rows) if (row.fits()) return row.step();",
    ),
    "an object of every class": (
        KERNELS.replace("CONSTRUCT", "needs = 4;")
        + "APART std::vector<Kernel *> all() { return {new Wide, new Kernel}; }",
        """unsigned lacking = IS_FAST ? 0 : 4;
        for (Kernel *kernel : all()) if (!(kernel->needs & lacking)) return kernel->go();""",
    ),
    "a constructor that throws": (
        KERNELS.replace("CONSTRUCT", "if (!IS_FAST) throw 1;"),
        "Kernel *volatile kernel; try { kernel = new Wide; } catch (int) { return; } kernel->go();",
    ),
}
# These are worked out, so a wrong check is refused too.
ONCE = {
    "a flag that starts set": (
        "static bool is_fast = true;",
        "std::call_once(once, [] { if (!IS_FAST) is_fast = false; }); if (is_fast) wide();",
    ),
    "a flag that says no": (
        "static bool is_slow;",
        "std::call_once(once, [] { is_slow = !IS_FAST; }); if (!is_slow) wide();",
    ),
    "a pointer that starts at the kernel": (
        "static void (*step)() = wide;",
        "std::call_once(once, [] { if (!IS_FAST) step = plain; }); step();",
    ),
    "a flag that a large callee reads": (
        f"static bool is_slow; APART void work() {{ {'count++;' * 99} if (!is_slow) wide(); }}",
        "std::call_once(once, [] { is_slow = !IS_FAST; }); work();",
    ),
}


def in_cpp(folder, definitions, code, tested="avx2"):
    headers = ("functional", "mutex", "string", "vector")
    source = "".join(f"#include <{name}>\n" for name in headers) + WIDE + PRELUDE
    source += f'static std::once_flag once; {definitions} extern "C" void run() {{ {code} }}'
    return build(folder, source, f'-DTESTED="{tested}"', cc="g++", suffix=".cpp")


@pytest.mark.parametrize("idiom", IN_C)
def test_a_check_may_go_through_the_c_library(tmp_path, idiom):
    definitions, code = IN_C[idiom]
    source = f"{WIDE}{PRELUDE}{definitions} void run(void) {{ {code} }}"
    assert oldest_cpu(build(tmp_path, source, '-DTESTED="avx2"')) == "qemu64"


@pytest.mark.parametrize("idiom", IN_CPP)
def test_a_check_may_go_through_cpp_objects(tmp_path, idiom):
    assert oldest_cpu(in_cpp(tmp_path, *IN_CPP[idiom])) == "qemu64"


@pytest.mark.parametrize("tested", ["avx2", "sse4.2"])
@pytest.mark.parametrize("idiom", ONCE)
def test_what_call_once_replaces_is_not_read_as_it_was_before(tmp_path, idiom, tested):
    path = in_cpp(tmp_path, *ONCE[idiom], tested)
    runs = survives("Nehalem", driver("gcc"), path)
    assert runs == (tested == "avx2")
    assert cpugate.scan(path, target="nehalem").exit_code == (0 if runs else 1)


@pytest.mark.parametrize(
    "code",
    [
        'if (strstr(name, ".wav")) wide();',
        'if (std::string(name) == "a.wav") wide();',
        "Kernel *volatile kernel = new Wide; count = IS_FAST; kernel->go();",
    ],
)
def test_the_like_of_an_idiom_is_no_check(tmp_path, code):
    definitions = KERNELS.replace("CONSTRUCT", "").replace("__attribute__((noipa))", "")
    definitions += 'static const char *volatile name = "a.wav"; int ask() { return IS_FAST; }'
    assert oldest_cpu(in_cpp(tmp_path, definitions, code)) == "Haswell"


def test_a_programs_callee_does_not_read_a_flag_before_call_once_either(tmp_path):
    definitions, code = ONCE["a flag that a large callee reads"]
    source = f"#include <mutex>{WIDE}{PRELUDE}{definitions}"
    source += f"static std::once_flag once; int main() {{ {code} }}"
    path = build(tmp_path, source, '-DTESTED="avx2"', cc="g++", suffix=".cpp", shared=False)
    assert oldest_cpu(path, program=True) == "qemu64"


def test_a_look_up_that_is_too_costly_to_follow_again_may_still_be_a_check(tmp_path):
    """Taken for the heap, it would open a kernel that a plainer CPU has shown to be guarded."""
    code = f"""#include <cpuid.h>{WIDE}{PRELUDE}
    APART unsigned ask(int leaf) {{ unsigned a, b, c, d; __cpuid_count(leaf, 0, a, b, c, d);
        {"count++;" * 2} return leaf == 1 ? c : b; }}
    static char features[8], is_filled;
    APART void fill(void) {{
        features[1] = !!(ask(1) & bit_AVX);
        if (features[1]) for (int i = 0; i < 200; i++) features[1] = !!(ask(7) & bit_AVX2);
    }}
    APART int has(int feature) {{ if (!is_filled) fill(); is_filled = 1; {"count++;" * 9}
        return features[feature]; }}"""
    code += "".join(f"void run{n}(void) {{ if (has(1)) wide(); count = {n}; }}" for n in range(40))
    path = build(tmp_path, code + "void run(void) { run39(); }")
    assert survives("SandyBridge", driver("gcc"), path)
    assert cpugate.scan(path, target="sandybridge").exit_code == 0


def test_a_static_that_start_up_has_made_is_not_made_again(tmp_path):
    code = f"""{WIDE}{PRELUDE}
        struct Registry {{ volatile int size; Registry() {{ size = 0; }} }};
        APART Registry &registry() {{ static Registry only; return only; }}
        static int added = (registry().size = 1);
        int main() {{ if (!registry().size) wide(); }}"""
    path = build(tmp_path, code, cc="g++", suffix=".cpp", shared=False)
    assert oldest_cpu(path, program=True) == "qemu64"
