"""Seeded property tests."""

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import cpugate
from cpugate import _native
from cpugate.cpu.features import feature_table
from cpugate.dependencies.closure import Binary, Closure
from cpugate.dispatch.binding import make_binder
from cpugate.formats.library import ELF, LIBRARY, Library
from cpugate.gate.judge import judge
from cpugate.gate.verdict import choose
from cpugate.stamp import search
from cpugate.stamp.facts import Stamp
from cpugate.stamp.search import MAGIC
from cpugate.targets.named import named_target
from cpugate.types import parse, parse_schema
from cpugate.types.base import PRIMITIVE_NAMES

seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
X86 = feature_table("x86")
BASELINE = named_target("x86-64")


def naive(data):
    starts = [at + len(MAGIC) for at in range(len(data)) if data.startswith(MAGIC, at)]
    records = (data[start:].partition(b"\0")[0] for start in starts)
    return [record.decode("utf-8", "backslashreplace") for record in records if record]


def test_a_record_is_found_across_every_boundary(tmp_path, monkeypatch):
    size = 2 * _native.CHUNK + 600
    path = tmp_path / "data"
    monkeypatch.setattr(search, "_BYTES_PER_THREAD", _native.CHUNK)
    record = MAGIC + b"A=1\0"
    edges = (0, 512, _native.CHUNK, size // 2, size // 2 + _native.CHUNK, size - len(record))
    for edge in edges:
        for at in range(max(edge - 20, 0), min(edge + 20, size - len(record) + 1)):
            path.write_bytes((b"S" * at + record).ljust(size, b"\\"))
            assert cpugate.platform_strings(path) == ["A=1"], at


@seeded
@given(st.lists(st.sampled_from([MAGIC, MAGIC[:-1], MAGIC[1:], b"\0", b"x", b"\xff", b"y" * 251])))
def test_the_search_equals_a_naive_one(tmp_path, pieces):
    (tmp_path / "data").write_bytes(data := b"".join(pieces))
    assert cpugate.platform_strings(tmp_path / "data") == naive(data)


def spelled(template, *parts):
    return st.tuples(*parts).map(lambda values: template.format(*values))


def members(kinds):
    listed = st.lists(kinds, min_size=1, max_size=3)
    return listed.map(lambda drawn: ", ".join(f"{kind} m{n}" for n, kind in enumerate(drawn)))


small = st.integers(1, 8)
integers = spelled("q{}{}", st.sampled_from("iu"), st.integers(2, 10))
fixed = spelled(
    "qfx(d={} c={} s={!r})", integers, st.sampled_from(["f32", "f64"]), st.floats(1e-9, 1e9)
)
quantised = integers | fixed | spelled("qfl(d={} e=qu{} c=f32)", integers, small)
types = st.recursive(
    st.sampled_from([name for name in PRIMITIVE_NAMES if name != "bf16"])  # no struct has one
    | spelled("^{}", quantised)
    | spelled("qa({}x{} p=u64)", integers | fixed, st.integers(1, 6))
    | spelled("bs({} p=i64)", members(quantised))
    | spelled(
        "bs(shared{{qfl(d={} e=qu5 c=f32) a, qfl(d={} e=qu5 c=f32) b}} p=u32)", integers, integers
    ),
    lambda inner: (
        spelled("*{}", inner)
        | spelled("struct{{{}}}", members(inner | spelled("{}[{}, {}]", inner, small, small)))
        | spelled("*({}[{}])", inner, small)
    ),
    max_leaves=6,
)


@seeded
@given(types | quantised)
def test_a_type_round_trips(text):
    kind = parse(text)
    assert (str(kind), parse(str(kind)), hash(parse(text))) == (text, kind, hash(kind))
    assert kind.dtype.itemsize == kind.size


@seeded
@given(types, types, st.floats(width=32), st.sampled_from(["", "mut "]), small)
def test_a_schema_round_trips(element, result, default, written, factor):
    text = f"a::b({written}{element}[n, 3] x, f32 y = {default!r}) -> {result}[n*{factor + 1}]"
    assert str(parse_schema(text)) == text


formulas = st.recursive(
    st.sampled_from(["n", "k", "1", "7"]),
    lambda inner: (
        spelled("({} {} {})", inner, st.sampled_from("+-*/"), inner)
        | spelled("{}{}{}", inner, st.sampled_from("+-*/"), inner)
    ),
    max_leaves=8,
)


@seeded
@given(formulas, st.integers(0, 50), st.integers(0, 50))
def test_a_computed_extent_is_what_python_computes(formula, n, k):
    schema = parse_schema(f"a::b(i8 n, i8 k, u8[{formula} + 0] x)")
    assert parse_schema(str(schema)) == schema
    check = _native.Overloads(make_binder(schema)).check
    try:
        extent = eval(formula.replace("/", "//"), {"n": n, "k": k})
    except ZeroDivisionError:
        extent = -1
    assume(extent < 1 << 20)
    with pytest.raises(cpugate.ArgumentError):
        check(n, k, bytes(max(extent, 0) + 1))
    if extent >= 0:
        check(n, k, bytes(extent))


WORDS = """
    f32 bf16 c64 i64 str handle<H> mut strided [ ] ( ) , ... * ? = -> + - / n k None 1 1e-5 2j 'a' "
"""


@seeded
@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["", *WORDS.split()])), max_size=3))
def test_a_damaged_schema_is_refused_or_whole(changes):
    text = (
        "a::b ( strided f32 [ ... , n ] x , i64 k , str ? s = 'a' ) -> ( f32 [ n - k , * ] , c64 )"
    )
    words = text.split()
    for position, word in changes:
        words[position % len(words)] = word
    try:
        schema = parse_schema(" ".join(words))
    except cpugate.SchemaError:
        return
    assert parse_schema(str(schema)) == schema and make_binder(schema)


features = st.sets(st.sampled_from(list(X86.rows)), max_size=4).map(X86.with_prerequisites)


def verdict(needs, target):
    library = Library(ELF, LIBRARY, target.architecture, stamp=Stamp(1, needs))
    return judge(Closure(Binary("lib.so", library)), target)


@seeded
@given(features, features, st.sampled_from(list(X86.rows)), st.booleans())
def test_taking_a_feature_away_never_makes_a_build_compatible(needs, has, taken, fits):
    target = BASELINE.replace(features=has | needs if fits else has)
    before, after = verdict(needs, target), verdict(needs, target.without([taken]))
    assert set(before.missing) <= set(after.missing)
    assert (after.status == "compatible") == (before.status == "compatible" and taken not in needs)


@seeded
@given(st.lists(features, min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_the_choice_ignores_order_and_prefers_a_superset(builds, chance):
    target = BASELINE.replace(features=frozenset(X86.rows))
    verdicts = [
        (f"{n}.so", verdict(needs | BASELINE.features, target)) for n, needs in enumerate(builds)
    ]
    order = choose(dict(verdicts), target)
    assert order == choose(dict(chance.sample(verdicts, len(verdicts))), target)
    assert not any(dict(verdicts)[order[0]].needs < other.needs for _, other in verdicts)
