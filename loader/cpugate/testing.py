"""A pytest plugin: run a test once for each build of an operator that this CPU can run.

@pytest.mark.cpugate("simd::dot")
def test_dot(cpugate_kernel):
    assert cpugate_kernel(a, b) == expected
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

from cpugate.errors import Error


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cpugate(name): the operator that `cpugate_kernel` calls")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cpugate_kernel" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("cpugate")
    kernels: dict[str, Callable[..., Any] | Error]
    try:
        if marker is None or len(marker.args) != 1:
            raise Error('cpugate_kernel needs @pytest.mark.cpugate("namespace::operator")')
        from cpugate.discovery.operators import operator_named

        kernels = {**operator_named(marker.args[0]).kernels}
    except Error as error:  # fails this test, and not the collection of its whole file
        kernels = {"missing": error}
    metafunc.parametrize("cpugate_kernel", kernels.values(), ids=list(kernels), indirect=True)


@pytest.fixture
def cpugate_kernel(request: pytest.FixtureRequest) -> Any:
    """One kernel of the operator that the test's `cpugate` marker names."""
    if isinstance(request.param, Error):
        pytest.fail(str(request.param), pytrace=False)
    return request.param
