"""plugin.h and plugin.hpp, compiled into plugins and called."""

import json

import pytest

from cpugate.formats.read import read_file
from support.tools import INCLUDE, cli, compile_to, python, run, tool

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
CXX = {"suffix": ".cpp", "stamp": False}
FLAGS = ["-std=c++17", f"-I{INCLUDE}"]

KERNELS = """
#include <cpugate/plugin.hpp>
#include <complex>
#include <stdexcept>
using cpugate::array;
using cpugate::context;

struct Point { int8_t tag; double x; float pair[2]; };
CPUGATE_STRUCT(Point, tag, x, pair);

struct Tally { int64_t count = 40; };
CPUGATE_HANDLE(Tally);

static int calls;
static int32_t add(int32_t a, int32_t b) noexcept { return a + b; }
static int32_t add_in_context(context &, int32_t a, int32_t b) { return a + b; }
static void touch() { calls++; }
struct Counter { int64_t total; int64_t operator()(const int64_t &step) { return total += step; } };

CPUGATE_PLUGIN(r) {
    auto *pointer = &add;
    double factor = 1.5;
    CPUGATE_OP(r, "t::function(i32 a, i32 b) -> i32", add);
    CPUGATE_OP(r, "t::pointer(i32 a, i32 b) -> i32", pointer);
    CPUGATE_OP(r, "t::context(i32 a, i32 b) -> i32", add_in_context);
    CPUGATE_OP(r, "t::closure(f64 x) -> f64", [factor](double x) { return factor * x; });
    CPUGATE_OP(r, "t::functor(i64 step) -> i64", Counter{100});
    CPUGATE_OP(r, "t::touch()", touch);
    CPUGATE_LONG_OP(r, "t::calls() -> i32", [](context &) { return calls; });
    CPUGATE_OP(r, "t::mixed(u1 negate, u8 a, i16 b, f32 c, u64 d) -> f64",
               [](bool negate, uint8_t a, int16_t b, float c, uint64_t d) {
                   return (negate ? -1 : 1) * (a + b + double(c) + double(d));
               });
    CPUGATE_OP(r, "t::row_sums(f32[rows, columns] m) -> f32[rows]",
               [](array<const float, 2> m, cpugate::result<float> sums) {
                   for (float &sum : sums) sum = 0;
                   for (int64_t i = 0; i < m.size(); i++) sums[i / m.shape(1)] += m[i];
               });
    CPUGATE_OP(r, "t::fill(mut i32[n] a, i32 value = 9)", [](array<int32_t> a, int32_t value) {
        for (int32_t &each : a) each = value;
    });
#define POINT "struct{i8 tag, f64 x, f32[2] pair}"
    CPUGATE_OP(r, "t::move(" POINT " p) -> " POINT, [](const Point &p) {
        return Point{p.tag, p.x + 1, {p.pair[1], p.pair[0]}};
    });
    CPUGATE_OP(r, "t::trouble(i32 kind) -> i32", [](context &call, int32_t kind) {
        if (kind == 0) throw std::runtime_error("out of cheese");
        if (kind == 1) throw 1;
        if (kind == 2) call.fail(std::string(5000, 'x'));
        if (kind == 3) call.decline();
        return kind;
    });
    CPUGATE_OP(r, "t::several(c64 z, str s, i32? k = None) -> (i32[2], f64, c64, str)",
               [](std::complex<float> z, const std::string &s, std::optional<int32_t> k,
                  cpugate::result<int32_t> pair, cpugate::result<double, 0> real) {
                   pair[1] = k.value_or(-1);
                   real.set(z.real());
                   return std::make_tuple(std::conj(z), s + s);
               });
    auto *state = cpugate::shared_state<Tally>(r);
    CPUGATE_OP(r, "t::tally() -> handle<Tally>",
               [state] { return std::make_unique<Tally>(*state); });
    CPUGATE_OP(r, "t::step(handle<Tally>? tally) -> i64", [](Tally *tally) {
        return tally ? ++tally->count : 0;
    });
    return CPUGATE_OK;
}
"""
CALLS = """
import json, numpy as np, cpugate
t = cpugate.ops.t
def error(kind):
    try:
        t.trouble(kind)
    except cpugate.KernelError as error:
        return str(error)
filled = np.zeros(2, np.int32)
t.fill(filled)
moved = t.move((-3, 0.5, (1, 2)))
tally = t.tally()
print(json.dumps({
    "several": [str(t.several(1 + 2j, "ab")), int(t.several(0, "", 7)[0][1])],
    "handles": [t.step(tally), t.step(tally), t.step(None)],
    "callables": [t.function(2, 3), t.pointer(2, 3), t.context(2, 3), t.closure(4)],
    "state": [t.functor(1), t.functor(2)],
    "nothing": [t.touch(), t.touch(), t.calls()],
    "mixed": t.mixed(True, 200, -7, 0.5, 2**40),
    "arrays": [t.row_sums(np.arange(6, dtype="f4").reshape(2, 3)).tolist(), filled.tolist()],
    "struct": [int(moved["tag"]), float(moved["x"]), moved["pair"].tolist()],
    "errors": [error(kind) for kind in range(5)],
}))
"""


def plugin(path, body, *flags, cc="g++", before=""):
    code = f"#include <cpugate/plugin.hpp>\n{before}\nCPUGATE_PLUGIN(r) {{ {body}; return 0; }}"
    return compile_to(path, code, *FLAGS, *flags, cc=cc, **CXX)


def call(folder, code, **options):
    return python(f"import cpugate\n{code}", env={"CPUGATE_PATH": folder}, **options)


@pytest.fixture(scope="module", params=["g++", "clang++-19"])
def library(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "t.so"
    dropping = ["-flto", "-fdata-sections", "-Wl,--gc-sections", "-s"]
    linker = [] if request.param == "g++" else ["-fuse-ld=lld"]
    return compile_to(path, KERNELS, *FLAGS, *STRICT, *dropping, *linker, cc=request.param, **CXX)


@pytest.fixture(scope="module")
def results(library):
    return json.loads(call(library.parent, CALLS).stdout)


def test_functions_pointers_lambdas_and_functors_are_kernels(results):
    assert results["callables"] == [5, 5, 5, 6.0]
    assert results["state"] == [101, 103]


def test_no_arguments_and_no_result_are_ordinary(results):
    assert results["nothing"] == [None, None, 2]


def test_scalars_arrays_and_structs_arrive_unboxed(results):
    assert results["mixed"] == -(200 - 7 + 0.5 + 2**40)
    assert results["arrays"] == [[3, 12], [9, 9]]
    assert results["struct"] == [-3, 1.5, [2, 1]]


def test_text_optionals_tuples_and_handles_are_cxxs_own(results):
    assert results["several"] == ["(array([ 0, -1], dtype=int32), 1.0, (1-2j), 'abab')", 7]
    assert results["handles"] == [41, 42, 0]


def test_exceptions_and_failures_become_python_exceptions(results):
    thrown, strange, long, declined, fine = results["errors"]
    assert "t::trouble" in thrown and "out of cheese" in thrown
    assert "no std::exception" in strange
    assert "x" * 200 in long and "declined" in declined and fine is None


def test_the_entry_point_is_all_that_the_header_exports(library):
    symbols = run("nm", "-DC", "--defined-only", library).stdout.splitlines()
    assert [line.split()[-1] for line in symbols if "cpugate" in line] == ["cpugate_register"]


@pytest.mark.parametrize("cc", ["g++", "aarch64-linux-gnu-g++"])
def test_a_kernel_that_contradicts_its_schema_is_found_without_a_load(cc, tmp_path):
    body = 'CPUGATE_OP(r, "t::f(f32[n] a) -> f32", [](cpugate::array<double>) { return 1.0f; })'
    plugin(tmp_path / "t.so", body, cc=cc)
    done = cli("check", tmp_path, "--target", "x86-64" if cc == "g++" else "armv8a")
    said = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert "(f32[_]) -> f32" in said and "(mut f64[_]) -> f32" in said and "t.so.cpp:3" in said


def test_a_contradicting_plugin_is_never_opened(tmp_path):
    trap = "__attribute__((constructor)) static void trap() { __builtin_trap(); }"
    plugin(tmp_path / "t.so", 'CPUGATE_OP(r, "t::f(i64 a)", [](int32_t) {})', before=trap)
    done = call(tmp_path, "cpugate.ops.t.f(1)", check=False)
    assert done.returncode == 1 and "contradicts its schema" in done.stderr


def test_an_exception_in_the_entry_point_registers_nothing(tmp_path):
    body = 'CPUGATE_OP(r, "t::f()", [] {}); throw std::runtime_error("no licence")'
    plugin(tmp_path / "t.so", body, before="#include <stdexcept>")
    done = call(tmp_path, "cpugate.ops.t.f()", check=False)
    assert done.returncode == 1 and "no licence" in done.stderr


def test_builds_side_by_side_each_run_their_own_code(tmp_path):
    """One is gcc's and one clang's. At -O0 the header's templates are all symbols."""
    functor = "struct Which { int32_t n = WHICH; int32_t operator()() const { return n; } };"
    body = 'CPUGATE_OP(r, "t::which() -> i32", Which{WHICH})'
    builds = {"x86-64": "g++", "core2": "g++", "nehalem": "clang++-19"}
    for which, (name, cc) in enumerate(builds.items()):
        flags = ["-O0", f"-march={name}", f"-DWHICH={which}"]
        plugin(tmp_path / f"t.{name}.so", body, *flags, cc=cc, before=functor)
    code = "print({key: kernel() for key, kernel in cpugate.ops.t.which.kernels.items()})"
    assert call(tmp_path, code).stdout == "{'nehalem': 2, 'core2': 1, 'x86-64': 0}\n"


def test_cpugate_build_keeps_a_plugins_own_inline_statics_apart(tmp_path):
    (tmp_path / "t.cpp").write_text("""
#include <cpugate/plugin.hpp>
inline int32_t count() { static int32_t calls; return ++calls; }
CPUGATE_PLUGIN(r) { CPUGATE_OP(r, "t::count() -> i32", count); return CPUGATE_OK; }""")
    targets = ["--target", "x86-64", "--target", "x86-64-v2"]
    cli("build", tmp_path / "t.cpp", "--out", tmp_path, "--cc", tool("gcc"), *targets)
    code = "print([kernel() for kernel in cpugate.ops.t.count.kernels.values()])"
    assert call(tmp_path, code).stdout == "[1, 1]\n"


@pytest.mark.parametrize(
    ("before", "kernel", "message"),
    [
        ("", "[](char) {}", "differ between platforms"),
        ("struct S { int a; };", "[](S) {}", "describe a struct with CPUGATE_STRUCT"),
        ("struct S { int a, b; }; CPUGATE_STRUCT(S, b, a);", "[] {}", "name every member of S"),
        ("", "[](cpugate::result<float>, int) {}", "is the last parameter"),
        ("", "[](float &) {}", "by value or by const reference"),
    ],
)
def test_what_no_schema_can_say_does_not_compile(before, kernel, message, tmp_path):
    with pytest.raises(AssertionError, match=message):
        plugin(tmp_path / "t.so", f'CPUGATE_OP(r, "t::f()", {kernel})', before=before)


@pytest.mark.parametrize(
    ("cc", "flags"),
    [
        ("gcc", ["-std=c99"]),
        ("g++", ["-std=c++11"]),
        ("i686-linux-gnu-gcc", []),
        ("arm-linux-gnueabihf-gcc", []),
        ("s390x-linux-gnu-gcc", []),
        ("x86_64-w64-mingw32-gcc", ["-Wl,--gc-sections", "-fdata-sections"]),
    ],
)
def test_the_c_interface_holds_its_layout_and_lists_its_operators(cc, flags, tmp_path):
    code = """#include <cpugate/plugin.h>
static int f(cpugate_call *call) { return cpugate_fail(call, "no"); }
CPUGATE_PLUGIN(r) { CPUGATE_OP(r, "t::f(f32[ n ] a)", f); return CPUGATE_OK; }
"""
    path = compile_to(tmp_path / "t.so", code, *flags, *STRICT, f"-I{INCLUDE}", cc=cc, stamp=False)
    [operator] = read_file(str(path))[0].stamp.operators
    assert (operator.schema, operator.location) == ("t::f(f32[n] a) -> void", f"{path}.c:3")


def test_shared_state_of_two_types_is_refused(tmp_path):
    body = """cpugate::shared_state<int>(r); cpugate::shared_state<float>(r);
        CPUGATE_OP(r, "t::one() -> i32", [] { return 1; })"""
    plugin(tmp_path / "t.so", body)
    assert "state of two types" in call(tmp_path, "cpugate.ops.t.one()", check=False).stderr
