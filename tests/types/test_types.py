"""Layouts against a C compiler, and quantised values against Taichi."""

import json
from pathlib import Path

import numpy as np
import pytest

import cpugate
from cpugate.types import parse, parse_constant, parse_schema
from support.tools import compile_to, run

# What Taichi 1.7.4 read back from BitpackedFields after each store.
TAICHI = json.loads(Path(__file__).with_name("taichi_values.json").read_text())

LAYOUTS = [
    ("struct{u8 a, f64 b, i16 c}", "uint8_t a; double b; int16_t c;", {"b": (1,), "c": (2,)}),
    (
        "struct{u1 a, f16[3] b, *u8 c}",
        "_Bool a; _Float16 b[3]; void *c;",
        {"b[2]": (1, 2), "c": (2,)},
    ),
    (
        "struct{i8 a, struct{u8 x, f32[2, 3] m}[4] b, qa(qi4x4 p=u16) c}",
        "int8_t a; struct { uint8_t x; float m[2][3]; } b[4]; uint16_t c;",
        {"b[3].m[1][2]": (1, 3, 1, 1, 2), "b[1]": (1, 1), "c": (2,)},
    ),
    ("struct{u8 a, ^qi5 b}", "uint8_t a; struct { void *p; uintptr_t bit; } b;", {"b": (1,)}),
]


@pytest.mark.parametrize(("text", "members", "paths"), LAYOUTS)
def test_a_layout_is_the_c_compilers(tmp_path, text, members, paths):
    numbers = ["sizeof(T)", "_Alignof(T)", *(f"offsetof(T, {member})" for member in paths)]
    prints = "".join(f'printf("%zu ", {number});' for number in numbers)
    headers = "".join(f"#include <{name}.h>\n" for name in ("stddef", "stdint", "stdio"))
    source = f"{headers}typedef struct {{ {members} }} T; int main(void) {{ {prints} }}"
    expected = run(compile_to(tmp_path / "layout", source, shared=False)).stdout.split()
    kind = parse(text)
    assert [kind.size, kind.alignment, *(kind.offset(*p) for p in paths.values())] == [
        *map(int, expected)
    ]
    assert (kind.dtype.itemsize, str(kind)) == (kind.size, text)


@pytest.mark.parametrize("text", TAICHI)
def test_stored_values_are_taichis(text):
    stored, expected = zip(*TAICHI[text], strict=True)
    kind = parse(text)
    words = kind.pack(tuple(np.array(column) for column in zip(*stored, strict=True)))
    assert list(map(list, kind.unpack(words).tolist())) == list(expected)


def test_packed_bits_are_where_c_bit_fields_put_them(tmp_path):
    source = """#include <stdio.h>
        union { struct { int a : 5; unsigned b : 7; int c : 20; }; unsigned word; }
            u = {{-3, 100, -9}};
        int main(void) { printf("%u", u.word); }"""
    word = int(run(compile_to(tmp_path / "bits", source, shared=False)).stdout)
    assert parse("bs(qi5 a, qu7 b, qi20 c p=u32)").pack({"a": -3, "b": 100, "c": -9}) == word


def test_a_quantised_array_packs_from_the_low_bits():
    kind, bits = parse("qa(qu1x8 p=u8)"), np.random.default_rng(0).integers(0, 2, (3, 64))
    assert np.array_equal(kind.pack(bits), np.packbits(bits, axis=-1, bitorder="little"))
    assert np.array_equal(kind.unpack(kind.pack(bits)), bits)


def test_types_are_values_with_a_compute_type_and_leaves():
    kind = parse("struct{ qa(qi4x8) q , f32[2,2] m }")
    assert {kind: 1}[parse(str(kind))] == 1
    assert (str(kind.compute_type), kind.leaf_count) == ("struct{i32[8] q, f32[2, 2] m}", 12)
    assert parse("qa(qi4x2 p=u8)") != parse("qa(qi4x2 p=u32)")
    with pytest.raises(AttributeError):
        kind.fields = ()
    assert parse_constant("f32(0.1)") == parse_constant("f32(0.10000000149011612)")
    assert parse_constant("i32(1)") != parse_constant("i64(1)")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("f23", "did you mean 'f32'"),
        ("qa(qi5x7 p=u32)", "35 bits do not fit in u32"),
        ("qfl(d=qu24 e=qu5 c=f32)", "1 to 23 bits"),
        ("qfl(d=qi5 e=qu9 c=f32)", "at most 8 bits"),
        ("qi5[4]", "no address of its own"),
        ("^i32", "points to a quantised type"),
        ("struct{i8 a, i8 a}", "'a' twice"),
        ("f64[1000000, 1000000]", "at most 2147483648 bytes"),
        ("*" * 40 + "u8", "nest at most 32"),
        ("(" * 100_000, "at most 16384 characters"),
    ],
    ids=range(10),
)
def test_a_wrong_type_names_its_cause(text, cause):
    with pytest.raises(cpugate.SchemaError, match=cause):
        parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a::b(f32[n] x) -> f32[m]", "no parameter gives"),
        ("a::b(i32 x = 1, i32 y)", "follows a default"),
        ("a::b(u8 x = 256)", "no value of u8"),
        ("a::b(mut f32 x)", "only an array"),
        ("b(f32 x)", "expected '::' at column 2"),
    ],
)
def test_a_wrong_schema_names_its_cause(text, cause):
    with pytest.raises(cpugate.SchemaError, match=cause):
        parse_schema(text)


def test_an_exponent_that_would_overflow_is_refused():
    with pytest.raises(cpugate.ArgumentError, match="too large"):
        parse("qfl(d=qi5 e=qu3 c=f32)").pack([1e6])


def test_structs_nest_32_deep_and_no_deeper():
    def nested(depth):
        return "struct{" * depth + "u8" + " a}" * depth

    assert cpugate.types.parse(nested(32)).size == 1
    with pytest.raises(cpugate.SchemaError, match="at most 32 deep"):
        cpugate.types.parse(nested(33))
