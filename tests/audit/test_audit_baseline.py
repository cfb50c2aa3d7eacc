"""Each threshold of the baseline's statistics, from both sides."""

import pytest

from cpugate.audit.baseline import UNCHECKED, Group, find_baseline, grouped
from cpugate.audit.traits import ARITHMETIC, DENSE, older
from cpugate.cpu.features import feature_table


def baseline(*placed, count=1600, at_load=(), closed=()):
    """Of `count` functions, those in each range of indices have the traits that go with it."""
    functions = [frozenset()] * count
    for indices, *traits in placed:
        for index in range(count):
            if index in indices:
                functions[index] = functions[index].union(traits)
    return set(
        find_baseline(
            grouped(functions), feature_table("x86"), set(at_load), closed, lambda _: False
        )
    )


def spread(count, parts, offset=0):
    """So many functions, in so many of the 16 parts."""
    return {at % parts * 100 + at // parts + offset for at in range(count)}


@pytest.mark.parametrize(
    ("new", "old", "parts", "is_found"),
    [
        (80, 20, 16, True),
        (79, 21, 16, False),
        (8, 0, 8, True),
        (7, 0, 7, False),
        (20, 0, 5, True),
        (20, 0, 4, False),
    ],
)
def test_a_newer_form_must_replace_the_older_one(new, old, parts, is_found):
    found = baseline((spread(new, parts), "bmi2"), (spread(old, 16, 50), older("bmi2")))
    assert ("bmi2" in found) == is_found


@pytest.mark.parametrize(("parts", "is_found"), [(9, True), (8, False)])
def test_a_feature_with_no_older_form_must_be_in_most_parts(parts, is_found):
    assert ("movbe" in baseline((spread(parts, parts), "movbe"))) == is_found


@pytest.mark.parametrize(("count", "is_found"), [(128, True), (127, False)])
def test_a_few_functions_are_no_sample(count, is_found):
    assert ("movbe" in baseline((range(count), "movbe"), count=count)) == is_found


def test_kernels_in_both_encodings_are_no_avx_baseline():
    ordinary = spread(32, 16), "avx"
    assert baseline(ordinary) == {"avx"}
    assert baseline(ordinary, (spread(32, 16, 50), older("avx"), ARITHMETIC)) == set()


@pytest.mark.parametrize(
    ("count", "kernels", "is_found"), [(8, 0, True), (7, 0, False), (8, 1, False)]
)
def test_scalar_fma_joins_an_avx_baseline_unless_there_are_avx2_kernels(count, kernels, is_found):
    found = baseline(
        (range(1600), "avx"), (range(count), "fma"), (range(50, 50 + kernels), "avx2", ARITHMETIC)
    )
    assert ("fma" in found) == is_found


@pytest.mark.parametrize(("kernels", "is_found"), [(0, True), (1, False)])
def test_vectorised_sse_is_the_baseline_unless_there_are_avx_kernels(kernels, is_found):
    found = baseline((spread(8, 5), "sse4_1", ARITHMETIC), (range(50, 50 + kernels), "avx"))
    assert ("sse4_1" in found) == is_found


@pytest.mark.parametrize(("closed", "is_found"), [(7, True), (8, False)])
def test_the_few_sse_kernels_that_a_check_left_open_are_no_baseline(closed, is_found):
    kernels = [Group(frozenset(["sse4_1"]), 0, closed), Group(frozenset(["sse4_1", "avx"]), 0, 99)]
    assert ("sse4_1" in baseline((spread(8, 5), "sse4_1", ARITHMETIC), closed=kernels)) == is_found


@pytest.mark.parametrize(("at_load", "is_found"), [(["sse4_1"], True), (["ssse3"], False)])
def test_popcnt_goes_with_sse4(at_load, is_found):
    assert ("popcnt" in baseline((spread(8, 5), "popcnt"), at_load=at_load)) == is_found


@pytest.mark.parametrize(
    ("unchecked", "runtime", "at_load", "is_found"),
    [
        (32, 32, [], True),
        (32, 33, [], False),
        (32, 999, ["avx"], True),
        (31, 9, ["avx"], False),
    ],
)
def test_a_prebuilt_runtime_does_not_hide_unchecked_code(unchecked, runtime, at_load, is_found):
    own = range(unchecked), "avx", UNCHECKED
    found = baseline(own, (range(500, 500 + runtime), older("avx")), at_load=at_load)
    assert ("avx" in found) == is_found


def test_beside_a_runtime_the_functions_with_avx_tell_the_level():
    own = spread(64, 16), "avx", "bmi2", UNCHECKED
    runtime = spread(64, 16, 50), older("avx"), older("bmi2")
    unchecked_kernel = {90}, "avx", "fma", ARITHMETIC, UNCHECKED
    checked_kernel = {91}, "avx", "avx2", ARITHMETIC
    assert baseline(own, runtime, unchecked_kernel, checked_kernel) == {"avx", "bmi2", "fma"}


@pytest.mark.parametrize(("distance", "is_found"), [(33, True), (32, False)])
def test_sse_beside_avx_in_every_source_is_one_of_its_variants(distance, is_found):
    copies = spread(16, 16, distance), "avx", ARITHMETIC
    assert ("sse4_1" in baseline((spread(16, 16), "sse4_1"), copies)) == is_found


@pytest.mark.parametrize(
    ("count", "parts", "traits", "is_found"),
    [
        (8, 5, [UNCHECKED], True),
        (7, 5, [UNCHECKED], False),
        (8, 4, [UNCHECKED], False),
        (8, 5, [], False),
        (8, 5, [UNCHECKED, DENSE], False),
        (8, 5, [UNCHECKED, "avx"], False),
    ],
)
def test_sse_in_unchecked_scalar_code_is_the_baseline_beside_avx_kernels(
    count, parts, traits, is_found
):
    first, *others = sorted(spread(count, parts))
    found = baseline(
        ({first}, "ssse3", ARITHMETIC, *traits),
        (others, "sse4_1", ARITHMETIC, *traits),
        ({50}, "avx", ARITHMETIC),
    )
    assert found == ({"ssse3", "sse4_1"} if is_found else set())
