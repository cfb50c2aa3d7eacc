"""A pytest plugin: run a test once for each build of an operator, with its plugin pinned to it.

@pytest.mark.cpugate("simd::dot")
def test_dot(cpugate_kernel):
    assert cpugate_kernel(a, b) == expected
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from cpugate.errors import Error


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cpugate(name): the operator that `cpugate_kernel` calls")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cpugate_kernel" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("cpugate")
    try:
        if marker is None or len(marker.args) != 1:
            raise Error('cpugate_kernel needs @pytest.mark.cpugate("namespace::operator")')
        cases = _cases(marker.args[0])
    except Error as error:  # fails this test, and not the collection of its whole file
        cases = [pytest.param(error, id="missing")]
    metafunc.parametrize("cpugate_kernel", cases, indirect=True)


def _cases(name: str) -> list[Any]:
    from cpugate.discovery.operators import dispatcher_named, unused_builds

    dispatcher = dispatcher_named(name)
    kernels = dispatcher.kernels  # opens the builds, which shows those that can't be loaded
    cases = []
    for key, verdict in unused_builds(dispatcher.name).items():
        if verdict.missing:
            skip = pytest.mark.skip(reason=f"this CPU can't run {key}, which {verdict.summary}")
            cases.append(pytest.param(None, id=key, marks=skip))
        else:
            cases.append(pytest.param(Error(f"{key}: {verdict.summary}"), id=key))
    for key, kernel in kernels.items():
        cases.append(pytest.param((kernel, dispatcher.pin_for(key)), id=key))
    return cases


@pytest.fixture
def cpugate_kernel(request: pytest.FixtureRequest) -> Iterator[Any]:
    """One kernel of the operator that the test's `cpugate` marker names.

    During the test, calls of the plugin's other operators go to the same build.
    """
    from cpugate.dispatch.routing import set_pin

    if isinstance(request.param, Error):
        pytest.fail(str(request.param), pytrace=False)
    kernel, pin = request.param
    set_pin(pin)
    yield kernel
    set_pin(None)
