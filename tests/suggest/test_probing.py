"""The order in which releases are tried."""

import pytest
from packaging.version import Version

from cpugate.report.suggestions import Trial
from cpugate.suggest.probing import MOST_TRIALS, next_release


def searched(versions, passing, conflicting=()):
    """The newest release that was found to pass, and how many were tried."""
    trials = {}
    while (number := next_release(versions, trials)) is not None:
        assert number not in trials
        runs = number in passing or number in conflicting
        conflict = "conflict" if number in conflicting else ""
        trials[number] = Trial("a", "", "" if runs else "fault", conflict)
    found = min((number for number, trial in trials.items() if trial.passes), default=None)
    return found, len(trials)


def majors(count):
    return [Version(f"{number}.0") for number in range(count, 0, -1)]


@pytest.mark.parametrize("count", [0, 1, 2, 7, 60, 500])
def test_where_all_older_ones_pass_the_newest_is_found_in_few_steps(count):
    for first in range(count + 1):
        found, tried = searched(majors(count), range(first, count))
        assert found == (first if first < count else None)
        assert tried <= max(MOST_TRIALS, 2 * count.bit_length() + 2)


def test_a_lone_release_that_passes_is_found_up_to_the_limit_and_not_always_beyond():
    for lone in range(MOST_TRIALS):
        assert searched(majors(MOST_TRIALS), {lone})[0] == lone
    results = [searched(majors(MOST_TRIALS + 1), {lone})[0] for lone in range(MOST_TRIALS + 1)]
    assert results.count(None) == 1


def test_newer_series_are_tried_after_a_pass_but_not_each_patch():
    assert searched(majors(20), {3, *range(6, 20)})[0] == 3
    patches = [Version(f"2.4.{patch}") for patch in range(7, -1, -1)] + [Version("2.3.5")]
    assert searched(patches, {8}) == (8, 7)


def test_releases_that_fit_are_found_beside_those_that_do_not():
    assert searched(majors(40), range(9, 12), conflicting=range(12, 40))[0] == 9
    assert searched(majors(40), range(5, 40), conflicting=range(5))[0] == 5
