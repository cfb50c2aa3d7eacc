"""The forms of plugin ABI 2, from C: overloads, shapes, text, several results, handles, state."""

import gc
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cpugate
from cpugate import ArgumentError, KernelError
from support.specimens import library, plugin_source
from support.tools import lacking

BUILDS = {"x86-64": 1, "x86-64-v2": 2}
PRELUDE = """
#include <cpugate/plugin.h>
#include <pthread.h>
#include <stdlib.h>
static struct { int64_t scale, living; } *state;
static int start(cpugate_registry *registry, void *new) { *(int64_t *)new = 1; return CPUGATE_OK; }
static void release(void *object) { state->living--; free(object); }
static cpugate_handle new_box(void) {
    int *build = malloc(sizeof *build);
    *build = BUILD;
    state->living++;
    return (cpugate_handle){build, release};
}
static void *allocate_one(void *call) {
    cpugate_allocate(call, 0, 1, (int64_t[]){1});
    return NULL;
}
"""
ELEMENTS = ["f32", "f64", "i8", "i64", "u1", "c64", "c128", "f16", "bf16"]
DESCRIBED = "-> (u64, i64[*])"  # an array's address, and its extents and strides
DESCRIBE = """
    int64_t count = 2 * a[0].array.rank;
    if (cpugate_allocate(call, 1, 1, &count)) return CPUGATE_FAILED;
    call->results[0].u64 = (uintptr_t)a[0].array.data;
    if (count) memcpy(call->results[1].array.data, a[0].array.shape, 8 * count)"""
KERNELS = {
    **{f"form::element({t}[...] x) -> i32": f"r->i32 = {n}" for n, t in enumerate(ELEMENTS)},
    **{
        f"form::scalar({t} x) -> i32": f"r->i32 = {n}"
        for n, t in enumerate(["i32", "f32", "c128", "str", "f64", "u1", "i64", "f32[n]"])
    },
    "form::layout(strided f32[n] x) -> i32": "r->i32 = 0",
    "form::layout(f32[...] x) -> i32": "r->i32 = 1",
    "form::layout(f32[n] x) -> i32": "r->i32 = 2",
    "form::layout(f32[3] x) -> i32": "r->i32 = 3",
    "form::conjugate(c64 z = 1-2j) -> c128": "r->c128[0] = a[0].c64[0]; r->c128[1] = -a[0].c64[1]",
    "form::turn(c128[n] z) -> c128[n]": """
        double *in = a[0].array.data, *out = r->array.data;
        for (int i = 0; i < 2 * r->array.length; i += 2) out[i] = -in[i + 1], out[i + 1] = in[i]""",
    "form::member(struct{u8 a, c64 z} s) -> f32": "r->f32 = ((float *)a[0].pointer)[2]",
    "form::address(struct{*u8 p} s)": "",
    "form::peek(*f32 p)": "",
    "form::half(bf16 x) -> bf16": "r->bf16 = a[0].bf16",
    "form::given(f32[n] x, mut f32[n]? y = None, i32? k = None, str? s = None) -> i32": """
        for (int i = 1; i < 4; i++) r->i32 = 10 * r->i32 + cpugate_is_given(call, i)""",
    "form::echo(str s = 'a@(b)') -> str": """
        if (cpugate_allocate(call, 0, 1, &a[0].str.length)) return CPUGATE_FAILED;
        memcpy(r->str.data, a[0].str.data, a[0].str.length)""",
    f"form::describe(strided f32[...] x) {DESCRIBED}": DESCRIBE,
    "form::clear(mut strided f32[n] x)": """
        for (int i = 0; i < a[0].array.length; i++)
            ((float *)a[0].array.data)[i * cpugate_strides(a[0].array)[0]] = 0""",
    "form::batch(f32[..., m] x, f32[..., n] y) -> i8[..., m*n]": "",
    "form::window(f32[n] x, i64 k, i64 step) -> i8[(n - k) / step + 1]": "",
    "form::cube(i64 n) -> i8[n*n*n - n*n*n]": "",
    "form::rows(i32[n + 1] offsets, f32[n] x)": "",
    "form::choose(i64 n, i64 count, i32 times = 1) -> i8[n, *]": """
        for (int i = 0; i < a[2].i32; i++)
            if (cpugate_allocate(call, 0, 1, &a[1].i64)) return CPUGATE_FAILED""",
    "form::elsewhere() -> i8[*]": """
        pthread_t thread;
        pthread_create(&thread, NULL, allocate_one, call);
        pthread_join(thread, NULL)""",
    "form::set_scale(i64 scale)": "state->scale = a[0].i64",
    "form::apply(i64 x) -> i64": """
        if (BUILD == 2 && a[0].i64 < 8) return CPUGATE_DECLINED;
        r->i64 = a[0].i64 * state->scale""",
    "form::living() -> i64": "r->i64 = state->living",
    "form::box(u1 fail = false) -> (handle<Box>, i8[2])": """
        call->results[0].handle = new_box();
        if (a[0].u1) return CPUGATE_FAILED""",
    "form::bag() -> handle<Bag>": "r->handle = new_box()",
    "form::same(handle<Box> box, handle<Box>? other = None) -> handle<Box>": """
        r->handle = a[0].handle""",
    "form::no_box() -> handle<Box>": "",
    "form::open(handle<Box> box, handle<Box>? other = None) -> (i32, i32)": """
        call->results[0].i32 = *(int *)a[0].handle.object;
        call->results[1].i32 = BUILD""",
}
SHARE = (
    "if (!(state = cpugate_shared_state(registry, sizeof *state, start))) return CPUGATE_FAILED;"
)
DOC = r'CPUGATE_DOC(registry, "form::echo", "Says it again.\nTo a@b.");'
F32 = np.arange(24, dtype="f4")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def zeros(*shape):
    return np.zeros(shape, "f4")


@pytest.fixture(scope="module")
def bfloat16():
    try:
        import ml_dtypes
    except ImportError:
        lacking("ml_dtypes: pip install ml_dtypes")
    return ml_dtypes.bfloat16


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    source = PRELUDE + plugin_source(KERNELS, first=SHARE + DOC)
    for level, number in BUILDS.items():
        library(folder / f"form.{level}.so", level, f"-DBUILD={number}", "-O0", code=source)
    other = {"stranger::open(handle<Box> box)": ""}
    library(folder / "stranger.so", code=plugin_source(other))
    cpugate.add_plugin_folder(folder)
    return cpugate.ops.form


def test_an_arrays_elements_pick_the_overload(ops, bfloat16):
    for number, dtype in enumerate(["f4", "f8", "i1", "i8", "?", "c8", "c16", "f2", bfloat16]):
        array = np.zeros((2, 3), dtype)
        assert ops.element(array) == ops.element(x=array) == number
        assert ops.element(array.view(np.recarray)) == number
        if dtype is not bfloat16:
            assert ops.element(memoryview(array)) == ops.element(OnlyDLPack(array)) == number


def test_a_python_number_goes_to_the_widest_type_of_its_kind(ops):
    arguments = [True, 1, 1 << 70, 0.1, 1j, "1", F32[:1], np.int8(1), np.float32(1)]
    types = {str(schema.parameters[0].type) for schema in ops.scalar.schemas}
    assert types == {"i32", "f32", "c128", "str", "f64", "u1", "i64", "f32[n]"}
    assert list(map(ops.scalar, arguments)) == [5, 6, 4, 4, 2, 3, 7, 6, 4]


def test_of_overloads_that_fit_the_narrowest_is_called(ops):
    assert list(map(ops.layout, [F32[::2], zeros(2, 2), F32, F32[:3]])) == [0, 1, 2, 3]


def test_each_overload_says_why_it_refuses(ops):
    with pytest.raises(ArgumentError, match="no overload of form::layout") as caught:
        ops.layout(F32.astype("u2"))
    assert str(caught.value).count("its elements are u16") == 4


def test_an_observer_sees_the_overload_that_is_called(ops):
    class Last(cpugate.Observer):
        def before(self, call):
            self.schema = call.schema

    with Last() as last:
        ops.element(np.zeros(1, "i1"))
    assert str(last.schema) == "form::element(i8[...] x) -> i32"


def test_complex_numbers(ops):
    assert (ops.conjugate(), ops.conjugate(2)) == (1 + 2j, 2)
    assert ops.conjugate(0.1 + 0.3j) == complex(np.complex64(0.1 - 0.3j))
    z = F32 + 2j
    np.testing.assert_array_equal(ops.turn(z.astype("c16")), z * 1j)
    assert ops.member((1, 2 + 3j)) == 3
    for wrong in (1e300j, "1j", None):
        with pytest.raises(ArgumentError, match="argument 'z'"):
            ops.conjugate(wrong)


def test_a_bf16_rounds_as_ml_dtypes_does(ops, bfloat16):
    numbers = np.random.default_rng(0).normal(size=500).astype("f4").tolist()
    numbers += [1 + 2**-8, 1 + 3 * 2**-8, np.inf, 3.38e38]
    assert list(map(ops.half, numbers)) == [float(bfloat16(number)) for number in numbers]
    with pytest.raises(ArgumentError, match="too large for a bf16"):
        ops.half(3.4e38)


def test_a_bool_is_no_address(ops):
    for call in (lambda: ops.peek(True), lambda: ops.address((True,))):
        with pytest.raises(ArgumentError, match="True is no address"):
            call()


def test_an_optional_argument_is_none_or_checked(ops):
    given = ops.given
    assert [given(F32), given(F32, F32), given(F32, k=0), given(F32, None, s="")] == [0, 100, 10, 1]
    with pytest.raises(ArgumentError, match="n is 2 here, but 24 in 'x'"):
        given(F32, F32[:2])
    with pytest.raises(ArgumentError, match="argument 'x'"):
        given(None)
    assert str(inspect.signature(given)) == "(x, y=None, k=None, s=None)"


def test_text_goes_both_ways_as_utf8(ops):
    assert [ops.echo(), ops.echo(""), ops.echo("é\0😀")] == ["a@(b)", "", "é\0😀"]
    for wrong in (b"bytes", "\ud800", None):
        with pytest.raises(ArgumentError, match="argument 's'"):
            ops.echo(wrong)


def test_a_docstring_follows_the_schema(ops):
    assert ops.echo.__doc__.startswith(f"{ops.echo.schema}\n\nSays it again.\nTo a@b.\n\nKernels")


@pytest.mark.parametrize("lend", [np.asarray, memoryview, OnlyDLPack])
def test_a_strided_array_arrives_without_a_copy(ops, lend):
    cube = F32.reshape(2, 3, 4)
    for view in (cube, cube.T, cube[::-1, 1:, ::2], F32[5::-3], F32[3, ...]):
        address, numbers = ops.describe(lend(view))
        assert address == view.ctypes.data
        assert numbers.tolist() == [*view.shape, *(stride // 4 for stride in view.strides)]


def test_a_strided_array_is_written_in_place_unless_its_elements_coincide(ops):
    ones = np.ones(5, "f4")
    ops.clear(ones[::-2])
    assert ones.tolist() == [0, 1, 0, 1, 0]
    with pytest.raises(ArgumentError, match="share memory"):
        ops.clear(np.lib.stride_tricks.as_strided(ones, (3,), (0,)))
    with pytest.raises(ArgumentError, match="stride of 5 bytes"):
        ops.clear(np.zeros(3, "f4, u1")["f0"])


def test_leading_dimensions_agree_and_pass_to_the_result(ops):
    assert ops.batch(zeros(2), zeros(3)).shape == (6,)
    assert ops.batch(zeros(4, 0, 2), zeros(4, 0, 3)).shape == (4, 0, 6)
    with pytest.raises(ArgumentError, match=r"\.\.\. is \(5,\) here, but \(4,\) in 'x'"):
        ops.batch(zeros(4, 2), zeros(5, 2))
    with pytest.raises(ArgumentError, match="0 dimensions, not 1 or more"):
        ops.batch(zeros(), zeros())


def test_an_array_has_up_to_16_dimensions(ops):
    assert ops.batch(zeros(*[1] * 16), zeros(*[1] * 16)).ndim == 16
    with pytest.raises(ArgumentError, match="17 dimensions, and the limit is 16"):
        ops.batch(zeros(*[1] * 17), zeros(1))


def test_a_computed_extent_rounds_down_as_python_does(ops):
    for k in range(26):
        for step in (1, 2, 7):
            assert len(ops.window(F32, k, step)) == (24 - k) // step + 1
    for k, step, why in [(26, 1, "would be -1"), (1, 0, "divides by zero"), (-1, 1, "range")]:
        with pytest.raises(ArgumentError, match=why):
            ops.window(F32, k, step)
    assert len(ops.cube(1 << 20)) == 0
    with pytest.raises(ArgumentError, match="overflows"):
        ops.cube(1 << 21)


def test_an_argument_is_held_to_its_computed_extent(ops):
    assert ops.rows(np.zeros(25, "i4"), F32) is None
    with pytest.raises(ArgumentError, match=r"'offsets'.*dimension 0 is 24, not 25"):
        ops.rows(np.zeros(24, "i4"), F32)


def test_a_kernel_chooses_an_extent_once(ops):
    assert (ops.choose(2, 5).shape, ops.choose(2, 5, times=0).shape) == ((2, 5), (2, 0))
    with pytest.raises(KernelError, match="has done so before"):
        ops.choose(2, 5, times=2)
    with pytest.raises(KernelError, match="negative"):
        ops.choose(2, -1)
    with pytest.raises(MemoryError):
        ops.choose(1, 1 << 60)
    with pytest.raises(KernelError, match="on another thread"):
        ops.elsewhere()


def test_a_kernel_without_the_gil_allocates_too(ops):
    large = zeros(100, 100)
    with ThreadPoolExecutor(3) as pool:
        described = pool.map(ops.describe, [large] * 60)
        assert {tuple(numbers) for _, numbers in described} == {(100, 100, 100, 1)}


def test_all_builds_share_one_state(ops):
    assert ops.apply(9) == 9
    ops.set_scale(10)
    assert (ops.apply(9), ops.apply(7)) == (90, 70)  # the plainer build answers the second


def test_a_call_with_a_handle_goes_to_the_build_that_made_it(ops):
    best, _ = ops.box()
    with cpugate.limit("x86-64"):
        plain, _ = ops.box()
        assert (ops.open(best), ops.open(box=plain)) == ((2, 2), (1, 1))
    assert (ops.open(best), ops.open(plain), plain.key) == ((2, 2), (1, 1), "x86-64")
    assert ops.open.kernels["x86-64"](best) is NotImplemented
    with ops.open.override(lambda box, other: (0, ops.open.call_next(box)[1])):
        assert ops.open(plain) == (0, 1)
    with pytest.raises(ArgumentError, match=r"made by \S+x86-64\.so, and an earlier handle by"):
        ops.open(best, plain)


def test_a_handle_is_of_one_type_and_one_plugin(ops):
    box, _ = ops.box()
    for wrong, why in [(ops.bag(), "it is a handle<Bag>"), (1, "expected a handle")]:
        with pytest.raises(ArgumentError, match=why):
            ops.open(wrong)
    with pytest.raises(ArgumentError, match=r"of \S+form\.x86-64-v2\.so, which lacks this"):
        cpugate.ops.stranger.open(box)
    with pytest.raises(TypeError, match="can't be pickled"):
        pickle.dumps(box)
    with pytest.raises(KernelError, match="gave no object"):
        ops.no_box()


def test_python_frees_a_handle_once_and_so_does_a_failed_call(ops):
    gc.collect()
    before = ops.living()
    box, _ = ops.box()
    with pytest.raises(KernelError):
        ops.box(fail=True)
    assert ops.living() == before + 1
    del box
    assert ops.living() == before


def test_a_handle_that_owns_nothing_keeps_the_calls_handles_alive(ops):
    gc.collect()
    before = ops.living()
    alias = ops.same(ops.box()[0], ops.box()[0])
    for _ in range(100_000):  # a chain of these would overflow the stack when it is freed
        alias = ops.same(alias)
    assert (ops.living(), ops.open(alias)) == (before + 2, (2, 2))
    del alias
    assert ops.living() == before


def test_no_call_leaks_a_reference(ops):
    box, _ = ops.box()
    view, text = F32[::2], "".join(["no", "constant"])
    before = list(map(sys.getrefcount, (box, view, text)))
    for _ in range(50):
        ops.open(box), ops.describe(view), ops.layout(view), ops.echo(text), ops.scalar(text)
        with pytest.raises(ArgumentError):
            ops.element(view)
    assert list(map(sys.getrefcount, (box, view, text))) == before


def declared(name, schemas, function):
    members = {"schema": schemas, "reference": staticmethod(function), "__doc__": "In Python."}
    cpugate.declare(name)(type(name, (cpugate.Op,), members))
    namespace, _, short_name = name.partition("::")
    return getattr(getattr(cpugate.ops, namespace), short_name)


def test_a_reference_may_name_and_order_its_overloads_as_it_likes(ops):
    shapes = ["f32[3]", "f32[m]", "strided f32[length]", "f32[...]"]
    layout = declared("form::layout", [f"({shape} x) -> i32" for shape in shapes], len)
    assert layout.kernels["reference"](F32[::2]) == 12
    with pytest.raises(cpugate.SchemaError, match="two different signatures"):
        declared("form::element", "(f32[...] x) -> i32", len)
    with pytest.raises(cpugate.SchemaError, match="must differ in their parameters' types"):
        declared("pure::twice", ["(f32[n] x)", "(mut f32[m] y) -> i32"], len)


def test_a_reference_has_every_form():
    def reference(x, mode, bias):
        chosen = np.flatnonzero(x)
        return {
            "good": (x.sum(-1), x[..., 1:], chosen, mode + str(bias)),
            "wide": (x.sum(-1), x, chosen, mode),
            "short": (x.sum(-1),),
        }[mode]

    parameters = "strided f32[..., n] x, str mode = 'good', f32? bias = None"
    schema = f"({parameters}) -> (f32[...], f32[..., n - 1], i64[*], str)"
    forms = declared("pure::forms", schema, reference)
    total, rest, chosen, text = forms(F32[4::-2])
    assert (total.shape, total, rest.tolist(), chosen.tolist()) == ((), 6, [2, 0], [0, 1])
    assert (text, forms(F32, bias=1)[3]) == ("goodNone", "good1.0")
    assert "In Python." in forms.__doc__
    with pytest.raises(KernelError, match=r"wrong result 1 \(.*\): dimension 0 is 24, not 23"):
        forms(F32, "wide")
    with pytest.raises(KernelError, match="a tuple of 4"):
        forms(F32, "short")


def test_a_references_handle_holds_a_python_object():
    make = declared("pure::make", "(i64 n) -> handle<Numbers>", range)
    length = declared("pure::length", "(handle<Numbers> numbers) -> i64", len)
    assert (length(make(5)), make(5).key) == (5, "reference")


def test_an_override_can_call_the_next_kernel(ops):
    with ops.conjugate.override(lambda z: 10 * ops.conjugate.call_next(z)):
        assert ops.conjugate(1j) == -10j
