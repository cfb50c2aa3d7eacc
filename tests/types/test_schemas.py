"""The grammar of schemas, and when two are equal."""

import pickle

import numpy as np
import pytest

from cpugate import SchemaError
from cpugate.types import parse, parse_constant, parse_schema


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("(f32[n]x,i64 k)->f32[n-k+1]", "(f32[n] x, i64 k) -> f32[n - k + 1]"),
        ("(i8 a, i8 b)->u8[(a-(b-1))/(2*b)]", "(i8 a, i8 b) -> u8[(a - (b - 1)) / (2*b)]"),
        ("(strided mut c64[...,2*n]? x=None)", "(mut strided c64[..., n*2]? x = None) -> void"),
        ("(str s='a', str t='\"')->(str)", '(str s = "a", str t = \'"\') -> str'),
        ("(handle<I> str)->(i64[*,3],bf16)", "(handle<I> str) -> (i64[*, 3], bf16)"),
        ("(i8 n)->(*f32)[n]", "(i8 n) -> *f32[n]"),
        (
            "(f32 a=1e-5, f16 b=- 1E+3, f64 c=2)",
            "(f32 a = 1e-5, f16 b = -1E+3, f64 c = 2.0) -> void",
        ),
        ("(c64 z=.1-2j, c128 w=1)", "(c64 z = 0.1-2.0j, c128 w = 1.0+0.0j) -> void"),
    ],
)
def test_a_schema_prints_in_one_form(written, canonical):
    schema = parse_schema(f"a::b{written}")
    assert str(schema) == f"a::b{canonical}"
    assert str(pickle.loads(pickle.dumps(schema))) == str(schema)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("(f32[*] x)", "only a result can have the extent"),
        ("(f32[n, ...] x)", "stands only before"),
        ("(f32[n] x) -> f32[..., n]", "no parameter gives the result's dimension '...'"),
        ("(f32[n]? x) -> f32[n]", "only an optional parameter gives"),
        ("(f32[n + 1] x)", "no parameter gives the dimension 'n'"),
        ("(f32 k) -> f32[k + 1]", "must be an integer"),
        ("(i8 n) -> f32[n / 0]", "divides by zero"),
        ("(f32[n] x = None)", r"write f32\[n\]\? x"),
        ("() -> f32?", "can't be optional"),
        ("() -> strided f32[2]", "can't be strided"),
        ("(strided f32 x)", "only an array can be strided"),
        ("(str[2] s)", "no arrays of str"),
        ("(str s = 'open)", "text between quotes"),
        (r"(str s = '\n')", "without a backslash"),
        ("(f32 x = 1j)", "expected a number"),
        ("(struct{bf16 scale} s)", "make 'scale' a u16"),
    ],
)
def test_a_wrong_schema_says_why(text, why):
    with pytest.raises(SchemaError, match=why):
        parse_schema(f"a::b{text}")


@pytest.mark.parametrize(
    ("template", "item", "separator", "most"),
    [("() -> ({})", "i8", ", ", 8), ("(i8 n) -> i8[{}]", "n", " + ", 32)],
)
def test_the_limits_on_results_and_formulas(template, item, separator, most):
    fitting, too_long = (template.format(separator.join([item] * n)) for n in (most, most + 1))
    assert str(parse_schema(f"a::b{fitting}")) == f"a::b{fitting}"
    with pytest.raises(SchemaError, match=f"at most {most}"):
        parse_schema(f"a::b{too_long}")


def test_neither_a_dimensions_name_nor_a_numbers_spelling_is_part_of_a_schema():
    def schema(m="m", n="n", k="k", eps="1e-5", result="{m} - {k}"):
        extent = result.format(m=m, n=n, k=k)
        return parse_schema(f"a::b(f32[{m}, {n}] x, i64 {k}, f32 eps = {eps}) -> f32[{extent}]")

    assert len({schema(), schema(m="n", n="m"), schema(m="rows"), schema(eps="0.00001")}) == 1
    others = [schema(k="count"), schema(n="m"), schema(eps="1e-6"), schema(result="{n} - {k}")]
    assert schema() not in others


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("f32", np.float32)])
def test_a_constant_prints_as_numpy_prints_it(name, dtype):
    for value in (0.1, 1e-5, 1 / 3, 123.456, float(np.finfo(np.float16).max)):
        literal = parse_constant(f"{name}({value})").literal
        assert float(literal) == float(str(dtype(value)))


def test_complex_members_have_numpys_layout():
    for name, dtype in (("c64", "c8"), ("c128", "c16")):
        expected = np.dtype([("a", "u1"), ("z", dtype)], align=True)
        kind = parse(f"struct{{u8 a, {name} z}}")
        assert (kind.size, kind.offset(1)) == (expected.itemsize, expected.fields["z"][1])
