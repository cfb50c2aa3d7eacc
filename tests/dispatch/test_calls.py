"""The C call path: what it takes, what it refuses, and what it leaves behind."""

import array
import ctypes
import decimal
import gc
import inspect
import pickle
import sys
import threading

import numpy as np
import pytest

import cpugate
from cpugate.types import parse
from support.specimens import library, plugin_source
from support.tools import lacking

PRIMITIVES = "u1 i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64".split()  # noqa: SIM905
PAIR = "struct{u8 tag, f64[2] xy, i16 z}"
C_PAIR = "struct pair { uint8_t tag; double xy[2]; int16_t z; }"
KERNELS = {
    **{f"call::{t}({t} x) -> {t}": f"r->{t} = a[0].{t}" for t in PRIMITIVES},
    **{
        f"call::first_{t}(mut {t}[r, c] m) -> u64": """
            r->u64 = (uintptr_t)a[0].array.data + a[0].array.shape[1] * 100 + a[0].array.length"""
        for t in PRIMITIVES
    },
    "call::load(*u64 p) -> u64": "r->u64 = *(uint64_t *)a[0].pointer",
    "call::point(**u8 p)": "*(void **)a[0].pointer = (void *)64",
    "call::nothing()": "",
    "call::decay(f32 x, f32 lambda, i32 steps = 1)": "",
    "call::address(f32[n] x) -> u64": "r->u64 = (uintptr_t)a[0].array.data",
    "call::mix(i32 x, i32 y = 7, f32 z = 0.5) -> f64": """
        r->f64 = a[0].i32 * 100 + a[1].i32 + a[2].f32""",
    "call::scale(mut f32[r, c] m, f32[c] by)": """
        for (int64_t i = 0; i < a[0].array.length; i++)
            ((float *)a[0].array.data)[i] *= ((float *)a[1].array.data)[i % a[0].array.shape[1]]""",
    "call::count(i64 n) -> i32[n, 2]": """
        for (int i = 0; i < r->array.length; i++) ((int *)r->array.data)[i] = i""",
    f"call::bump({PAIR} p) -> {PAIR}": f"""
        {C_PAIR} *p = r->pointer; *p = *(struct pair *)a[0].pointer; p->z++""",
    f"call::last({PAIR}[n] p) -> f64": f"""
        {C_PAIR} *p = a[0].array.data; r->f64 = p[a[0].array.length - 1].xy[1]""",
    "call::small(qi5 x) -> qi5": "r->i32 = a[0].i32",
    "call::fixed(qfx(d=qi8 c=f32 s=0.5) x) -> f32": "r->f32 = a[0].f32",
    "call::nibbles(qa(qu4x8 p=u32)[n] w) -> u32": "r->u32 = *(uint32_t *)a[0].array.data",
    "call::peek(*(i32[2]) p) -> i32": "r->i32 = a[0].pointer ? ((int *)a[0].pointer)[1] : -1",
    "call::bits(^qu4 p) -> u32": "r->u32 = *(uint32_t *)a[0].bits.address >> a[0].bits.bit & 15",
    "call::fail(f32[n] x) -> f32[n]": 'return cpugate_fail(call, "no \\xff luck")',
    "call::wait(mut i32[n] flags)": "volatile int *f = a[0].array.data; f[0] = 1; while (!f[1]) {}",
}
F32 = np.arange(8, dtype="f4")


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    library(folder / "call.so", code=plugin_source(KERNELS))
    cpugate.add_plugin_folder(folder)
    return cpugate.ops.call


@pytest.mark.parametrize("name", PRIMITIVES[1:9])
def test_an_integer_has_exactly_its_range(ops, name):
    limits, op = np.iinfo(parse(name).dtype), getattr(ops, name)
    assert (op(limits.min), op(limits.max), op(np.uint8(3))) == (limits.min, limits.max, 3)
    for wrong in (limits.min - 1, limits.max + 1, 1 << 200, -1 << 200, 1.0, "1", None):
        with pytest.raises(cpugate.ArgumentError, match=rf"call::{name}: argument 'x'"):
            op(wrong)


def test_floats_round_as_numpy_does(ops):
    assert [ops.f16(0.1), ops.f32(0.1), ops.f64(1)] == [
        float(np.float16(0.1)),
        float(np.float32(0.1)),
        1.0,
    ]
    assert (ops.u1(True), ops.u1(np.False_), ops.nothing()) == (True, False, None)
    with pytest.raises(cpugate.ArgumentError, match="too large"):
        ops.f32(1e300)


def test_keywords_and_defaults(ops):
    assert [ops.mix(1), ops.mix(1, z=0.25), ops.mix(z=0, y=2, x=3)] == [107.5, 107.25, 302]
    assert str(inspect.signature(ops.mix)) == "(x, y=7, z=0.5)"
    assert str(inspect.signature(ops.decay)) == "(x, lambda, /, steps=1)"
    assert pickle.loads(pickle.dumps(ops.mix)) is ops.mix


def test_any_buffer_is_lent_without_a_copy(ops):
    plain = array.array("f", range(8))
    assert ops.address(plain) == plain.buffer_info()[0]
    for view in (F32, memoryview(F32), OnlyDLPack(F32), (ctypes.c_float * 8).from_buffer(F32)):
        assert ops.address(view) == F32.ctypes.data


def test_torch_tensors_arrive_by_dlpack(ops):
    try:
        import torch
    except ImportError:
        lacking("PyTorch: pip install torch")
    matrix = torch.ones(2, 3)
    ops.scale(matrix, torch.arange(5.0)[2:])
    assert matrix.tolist() == [[2, 3, 4]] * 2
    assert ops.address(matrix[1]) == matrix[1].data_ptr()
    for wrong in (
        matrix.T[0],
        matrix[0].double(),
        matrix[0].bfloat16(),
        torch.ones(3, requires_grad=True),
    ):
        with pytest.raises(cpugate.ArgumentError, match="call::address: argument 'x'"):
            ops.address(wrong)


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: o.address(F32.astype("f8")), "its elements are f64"),
        (lambda o: o.address(F32.astype("i4")), "its elements are i32"),
        (lambda o: o.address(F32.astype(">f4")), "byte order"),
        (lambda o: o.address(F32.reshape(2, 4)), "2 dimensions, not 1"),
        (lambda o: o.address(F32[::2]), "strides"),
        (lambda o: o.address(OnlyDLPack(F32[::-1])), "strides"),
        (lambda o: o.address(np.frombuffer(bytes(33), "f4", offset=1)), "not aligned"),
        (lambda o: o.address([1.0]), "expected an array"),
        (lambda o: o.scale(np.ones((2, 3), "f4"), F32), "'by'.*c is 8 here, but 3 in 'm'"),
        (lambda o: o.scale(read_only(np.ones((1, 8), "f4")), F32), "read-only"),
        (lambda o: o.scale(OnlyDLPack(read_only(np.ones((1, 8), "f4"))), F32), "read-only"),
        (lambda o: o.mix(), "'x'.*missing"),
        (lambda o: o.mix(1, x=1), "given twice"),
        (lambda o: o.mix(1, w=1), "no argument 'w'"),
        (lambda o: o.nothing(1), "takes 0 arguments"),
        (lambda o: o.count(-1), "out of the range"),
        (lambda o: o.small(16), "-16 to 15"),
        (lambda o: o.bump((1, [2], 3)), "its member xy: expected 2 elements"),
        (lambda o: o.bump((256, [1, 2], 3)), "its member tag: 256 is no value of u8"),
        (lambda o: o.bump({"tag": 1}), "exactly tag, xy, z"),
        (
            lambda o: o.last(np.zeros(2, [("tag", "u1"), ("xy", "f8", 2), ("z", "i2")])),
            "its dtype is",
        ),
        (lambda o: o.peek(np.zeros(1, "i4")), "points to 2 elements"),
        (lambda o: o.bits((np.zeros(1, "u4"), 29)), "outside the words"),
    ],
)
def test_a_wrong_argument_is_named(ops, call, message):
    with pytest.raises(cpugate.ArgumentError, match=rf"call::\w+.*{message}"):
        call(ops)


def test_arrays_are_written_and_returned(ops):
    matrix = np.ones((2, 8), "f4")
    ops.scale(matrix, F32)
    assert np.array_equal(matrix, [F32, F32])
    assert np.array_equal(ops.count(3), np.arange(6).reshape(3, 2))
    assert ops.count(0).shape == (0, 2)
    with pytest.raises((MemoryError, ValueError)):
        ops.count(1 << 62)


def test_structs_are_numpy_records(ops):
    records = np.array([(0, (0, 0), 0), (1, (2, 3), 4)], parse(PAIR).dtype)
    for given in (records[1], (1, [2, 3], 4), {"z": 4, "tag": 1, "xy": np.array([2.0, 3.0])}):
        bumped = ops.bump(given)
        assert (bumped.tag, bumped["xy"].tolist(), bumped.z) == (1, [2, 3], 5)
    assert (ops.bump(bumped).z, ops.last(records)) == (6, 3)


def test_quantised_values_and_pointers(ops):
    words = parse("qa(qu4x8)").pack(range(8))
    assert (ops.small(-16), ops.fixed(0.75), ops.nibbles(words)) == (-16, 1, 0x76543210)
    assert (ops.bits((words, 20)), ops.peek(None), ops.peek(np.array([1, 2], "i4"))) == (5, -1, 2)


def test_a_kernels_failure_is_an_exception(ops):
    with pytest.raises(cpugate.KernelError, match=r"call::fail \(call.so\): no . luck"):
        ops.fail(F32)


def test_a_long_call_releases_the_gil(ops):
    flags = np.zeros(1 << 16, "i4")
    thread = threading.Thread(target=ops.wait, args=[flags])
    thread.start()
    while not flags[0]:
        pass
    flags[1] = 1  # with the GIL held by the kernel, this line would never run
    thread.join()
    assert not thread.is_alive()


def test_a_million_calls_leak_nothing(ops):
    exported, wrong, big = OnlyDLPack(F32), F32.astype("f8"), 1 << 100
    cheap = [
        lambda: ops.address(F32),
        lambda: ops.mix(1, z=2.0),
        lambda: ops.nothing(),
        lambda: ops.address(wrong),
        lambda: ops.i64(big),
    ]
    dear = [
        lambda: ops.address(exported),
        lambda: ops.count(2),
        lambda: ops.fail(F32),
        lambda: ops.bump((1, (2, 3), 4)),
        lambda: ops.bump(wrong),
        lambda: ops.scale(F32, by=wrong),
    ]

    def usage(rounds):
        for calls, count in ((cheap, 100 * rounds), (dear, rounds)):
            for call in calls * count:
                try:
                    call()
                except cpugate.Error:
                    pass
        gc.collect()
        sys._clear_type_cache()  # it keeps a varying number of the names that C code looks up
        return sys.getallocatedblocks(), [
            sys.getrefcount(value) for value in (F32, wrong, big, exported)
        ]

    blocks, references = usage(10)
    after = usage(2000)
    assert after[0] - blocks < 200 and after[1] == references


class Subclass(np.ndarray):
    """It takes the buffer protocol, where an exact ndarray has its fields read."""


def outcome(call):
    try:
        return call()
    except cpugate.ArgumentError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", PRIMITIVES)
def test_an_exact_ndarray_fares_as_any_other_buffer(ops, name):
    op = getattr(ops, f"first_{name}")
    for dtype in [*"?bBhHiIlLqQefdgFOS", ">f4", ">i2", ">u1", "M8[s]", "f4,f4"]:
        whole = np.ones((4, 6), dtype)
        for values in (
            whole,
            whole[1:2, :],
            whole[:, :1],
            whole[:0],
            whole[::2],
            whole.T,
            whole[0],
            whole[:, None, 0][:1],
            read_only(whole.copy()),
            np.broadcast_arrays(whole[:1], whole[:1, None])[0][0],
            *([] if dtype == "O" else [np.ndarray((2, 2), dtype, bytearray(99), offset=1)]),
        ):
            expected = outcome(lambda: op(values.view(Subclass)))  # noqa: B023
            assert outcome(lambda: op(values)) == expected, (dtype, values.shape)  # noqa: B023


class Legacy:
    """A producer from before DLPack 1.0, whose capsule can't say "read-only"."""

    def __init__(self, values, as_array=None):
        self.__dlpack__ = lambda stream=None: values.__dlpack__()
        if as_array is not None:
            self.__array__ = lambda: as_array


def test_a_capsule_from_before_1_0_is_written_only_if_its_owner_allows(ops):
    matrix = np.ones((1, 8), "f4")
    for as_array in (None, read_only(matrix[:]), matrix.copy()):
        with pytest.raises(cpugate.ArgumentError, match="read-only"):
            ops.scale(Legacy(matrix, as_array), F32)
    ops.scale(Legacy(matrix, matrix), Legacy(F32))
    assert np.array_equal(matrix[0], F32)


def test_an_older_torch_tensor_is_still_written_in_place(ops):
    try:
        import torch
    except ImportError:
        lacking("PyTorch: pip install torch")

    class Older(torch.Tensor):
        def __dlpack__(self, stream=None):
            return torch.utils.dlpack.to_dlpack(self)

    matrix = torch.ones(1, 8)
    ops.scale(matrix.as_subclass(Older), F32)
    assert matrix[0].tolist() == F32.tolist()


@pytest.mark.parametrize("device", range(1, 17))
def test_the_devices_are_those_that_numpy_accepts(ops, device):
    class Elsewhere:
        def __dlpack__(self, **options):
            capsule, pointer = F32.__dlpack__(), ctypes.pythonapi["PyCapsule_GetPointer"]
            pointer.argtypes, pointer.restype = (ctypes.py_object, ctypes.c_char_p), ctypes.c_void_p
            ctypes.c_int32.from_address(pointer(capsule, b"dltensor") + 8).value = device
            return capsule

    try:
        expected = np.from_dlpack(Elsewhere()).ctypes.data
    except (RuntimeError, BufferError):
        expected = "call::address: argument 'x' (f32[n]): it is not in the CPU's memory"
    assert outcome(lambda: ops.address(Elsewhere())) == expected


def test_a_void_pointer_is_an_address_unless_it_is_written_to(ops):
    words = np.array([7, 8], "u8")
    assert ops.load(ctypes.c_void_p(words.ctypes.data)) == 7
    assert ops.load(ctypes.c_uint64(5)) == 5
    holder = ctypes.c_void_p()
    ops.point(holder)
    assert holder.value == 64


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: o.address(np.ma.masked_equal(F32, 3)), "masked elements"),
        (lambda o: o.f64(np.ma.masked), "masked elements"),
        (lambda o: o.i32(np.ma.array(3, mask=True)), "masked elements"),
        (lambda o: o.bump((1, np.ma.masked_equal([2, 3], 3), 4)), "masked elements"),
        (lambda o: parse("qa(qu4x8)").pack(np.ma.masked_equal(range(8), 3)), "masked elements"),
        (lambda o: o.f32(np.complex64(1 + 2j)), "must be real"),
        (lambda o: o.f64(np.complex128(1 + 2j)), "must be real"),
        (lambda o: o.f64(np.array(2j)), "must be real"),
        (lambda o: o.f64(np.str_("1.5")), "must be real"),
        (lambda o: o.fixed(np.complex64(2j)), "must be real"),
        (lambda o: o.bump((1, [np.complex64(2j), 3], 4)), "must be real"),
        (lambda o: o.f64(np.longdouble("1e400")), "too large"),
        (lambda o: o.f32(decimal.Decimal("-1e400")), "too large"),
        (lambda o: o.bump((1, [np.longdouble("1e400"), 3], 4)), "too large"),
    ],
)
def test_a_value_that_would_be_changed_is_refused(ops, call, message):
    with pytest.raises(cpugate.ArgumentError, match=message):
        call(ops)


def test_values_that_lose_nothing_still_pass(ops):
    assert ops.address(np.ma.masked_equal(F32, 99, copy=False)) == F32.ctypes.data
    assert (ops.f64(np.longdouble("inf")), ops.f32(np.float32(2))) == (np.inf, 2)
