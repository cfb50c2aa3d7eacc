import os

import pytest

from support import ROOT, cli


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No test sees the developer's settings or cache, or writes to a CI runner's summary."""
    for name in list(os.environ):
        if name.startswith(("CPUGATE_", "GITHUB_")) and not name.startswith("CPUGATE_TEST_"):
            del os.environ[name]
    os.environ["CPUGATE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def simd(tmp_path_factory):
    """The folder of the simd sample's default builds."""
    folder = tmp_path_factory.mktemp("simd")
    done = cli("build", ROOT / "plugins/simd", "--out", folder)
    assert done.returncode == 0, done.stderr
    return folder
