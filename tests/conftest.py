import os

import pytest

from support.tools import ROOT, cli, run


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


@pytest.fixture(scope="session")
def nn(tmp_path_factory):
    """The folder of the nn sample's default builds."""
    folder = tmp_path_factory.mktemp("nn")
    done = cli("build", ROOT / "plugins/nn", "--out", folder, "--", "-Wall", "-Wextra", "-Werror")
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    """The variables for Wine. Its first run with them takes seconds."""
    prefix = tmp_path_factory.mktemp("wine")
    variables = {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    yield variables
    if any(prefix.iterdir()):
        run("wineserver", "-k", env=variables, check=False)
