"""`[tool.cpugate]` and recorded hosts, as people save them."""

import json

import pytest

import cpugate
from support.specimens import library
from support.tools import cli, cli_json

CONFIG = """\
[project]
name = "demo"

[tool.cpugate]
paths = ["dist/*.so"]
targets = ["nehalem", "hosts"]
ignore = ["*_experimental*"]
"""


@pytest.fixture
def project(tmp_path):
    library(tmp_path / "dist/calc.so", "x86-64-v2")
    library(tmp_path / "dist/calc_experimental.so", "x86-64-v4")
    (tmp_path / "hosts").mkdir()
    (tmp_path / "hosts/mine.json").write_text(cli("host", "--json").stdout)
    (tmp_path / "pyproject.toml").write_text(CONFIG)
    return tmp_path


def test_a_bare_check_reads_the_nearest_pyproject(project):
    for folder in (project, project / "hosts"):
        report = cli_json("check", cwd=folder)
        assert (report["verdict"], len(report["files"])) == ("compatible", 1)
        assert [target["name"] for target in report["targets"]] == ["nehalem", "mine"]
    assert cli("check", "--target", "qemu64", cwd=project).returncode == 1
    assert cli("check", "--config", project / "pyproject.toml", cwd="/").returncode == 0


def test_a_config_gives_the_same_result_however_it_was_saved(project):
    expected = cli_json("check", cwd=project)
    shouted = (
        CONFIG.replace("targets", "Targets")
        .replace("nehalem", "NEHALEM")
        .replace("tool.c", "Tool.C")
    )
    for data in (CONFIG.replace("\n", "\r\n").encode("utf-8-sig"), shouted.encode()):
        (project / "pyproject.toml").write_bytes(data)
        assert cli_json("check", cwd=project) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CONFIG.replace("targets", "tragets").encode(), "did you mean 'targets'?"),
        (CONFIG.replace("nehalem", "nehalm").encode(), "did you mean 'nehalem'?"),
        (CONFIG.replace("*.so", "*.whl").encode(), "nothing matches 'dist/*.whl'"),
        ((CONFIG + "require-stamp = 'yes'").encode(), "must be true or false"),
        ((CONFIG + "libc = 'glbc-2.28'").encode(), "did you mean 'glibc'?"),
        ((CONFIG + "[").encode(), "not valid TOML"),
        (CONFIG.encode("utf-16"), "UTF-8"),
        (b"[project]", "name a PATH"),
    ],
)
def test_a_wrong_config_names_its_cause(project, data, cause):
    (project / "pyproject.toml").write_bytes(data)
    done = cli("check", cwd=project)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "pyproject.toml" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recorded_host_is_the_host(tmp_path, encoding):
    text = cli("host", "--json").stdout
    for variant in (text.replace("\n", "\r\n"), text.upper().replace("NULL", "null")):
        (tmp_path / "box.json").write_bytes(variant.encode(encoding))
        (target,) = cpugate.scan(target=str(tmp_path / "box.json")).targets
        host = cpugate.host()
        assert dict(target.withheld).keys() == dict(host.withheld).keys()
        assert target.replace(name="host", is_host=True, withheld=host.withheld) == host


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not the JSON"),
        ("[" * 100_000, "not the JSON"),
        ("[]", "expected the JSON object"),
        (json.dumps({"version": 3}), "version is 3"),
        (json.dumps({"arch": "x86_64"}), "'features' is missing"),
        (json.dumps({"arch": "x86_64", "features": "avx"}), "must be of type list"),
        (json.dumps({"arch": "x86_64", "features": ["avx3"]}), "unknown CPU feature 'avx3'"),
    ],
    ids=range(7),
)
def test_a_wrong_recorded_host_names_its_cause(tmp_path, text, cause):
    (tmp_path / "box.json").write_text(text)
    with pytest.raises(cpugate.ConfigError, match=f"box.json: .*{cause}"):
        cpugate.scan(target=str(tmp_path / "box.json"))
