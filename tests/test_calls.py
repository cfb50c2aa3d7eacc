"""The C call path: what it takes, what it refuses, and what it leaves behind."""

import array
import ctypes
import gc
import inspect
import pickle
import sys
import threading

import numpy as np
import pytest

import cpugate
from cpugate.types import parse
from specimens import library, plugin_source
from support import lacking

PRIMITIVES = "u1 i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64".split()  # noqa: SIM905
PAIR = "struct{u8 tag, f64[2] xy, i16 z}"
C_PAIR = "struct pair { uint8_t tag; double xy[2]; int16_t z; }"
KERNELS = {
    **{f"call::{t}({t} x) -> {t}": f"r->{t} = a[0].{t}" for t in PRIMITIVES},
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
            sys.getrefcount(each) for each in (F32, wrong, big, exported)
        ]

    blocks, references = usage(10)
    after = usage(2000)
    assert after[0] - blocks < 200 and after[1] == references
