"""`doctor --try`: what an import shows outranks what was inferred."""

import re
import sys
from pathlib import Path

import pytest

from support.deployed import AVX2, SUFFIX, install, module, package
from support.tools import cli, cli_json, run

IMPORTS_CORE = b"from . import _core\n"
OPENS_CORE = b"import ctypes, glob; ctypes.CDLL(*glob.glob(__path__[0] + '/_core*'))"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    work = tmp_path_factory.mktemp("try")
    run(sys.executable, "-m", "venv", "--without-pip", work / "venv")

    def native(name, init, **code):
        core = module(work / f"{name}.so", **code)
        return package(work, name, {f"{name}/_core{SUFFIX}": core, f"{name}/__init__.py": init})

    wheels = [
        native("early", IMPORTS_CORE, at_import=AVX2),
        native("calls", IMPORTS_CORE + b"_core.work()", in_call=AVX2),
        native("late", IMPORTS_CORE, in_call=AVX2),
        native("lazy", b"", at_import=AVX2),
        native("doubted", IMPORTS_CORE, at_import=f"if (time(0) == 5) {AVX2}"),
        native("opened", OPENS_CORE, at_import=AVX2),
        native("choosing", b"def fast(): from . import _core", at_import=AVX2),
        package(work, "user", {"user.py": b"import early"}),
        package(work, "broken", {"broken.py": b"raise SystemExit('no')"}),
        package(
            work, "slow", {"slow.py": b"import os, time\nos.getenv('SLOW') and time.sleep(999)"}
        ),
        package(work, "marker", {"marker.py": f"open({str(work / 'ran')!r}, 'w')".encode()}),
    ]
    install(work / "venv/bin/python", *wheels)
    return work / "venv/bin/python"


def moments(done):
    rows = [re.split(r"  +", line) for line in done.stdout.split("\n\n")[1].splitlines()[1:]]
    return {row[0]: row[-1] for row in rows}


def test_the_report_says_what_was_seen_and_what_was_inferred(python):
    done = cli("doctor", "--python", python, "-t", "nehalem", "--try")
    assert done.returncode == 1
    assert moments(done) == {
        "calls": "at import (seen)",
        "choosing": "at import (inferred)",
        "opened": "at import (inferred)",
        "early": "at import (seen)",
        "late": "in a call (inferred)",
        "lazy": "at import (seen)",
    }
    words = " ".join(done.stdout.split())
    assert "doubted 1.0 was inferred to crash at import, but was seen to load" in words
    assert "broken 1.0 on nehalem, whose import failed: broken: SystemExit: no" in words


def test_a_load_clears_a_package_and_the_json_has_each_attempt(python):
    report = cli_json("doctor", "doubted", "broken", "--python", python, "-t", "nehalem", "--try")
    assert report["verdict"] == "compatible"
    assert [attempt["outcome"] for attempt in report["attempts"]] == ["imported", "failed"]


def test_a_crash_in_an_undeclared_dependency_fails_the_importer(python):
    report = cli_json("doctor", "user", "--python", python, "-t", "nehalem", "--try")
    assert report["verdict"] == "incompatible"
    assert Path(report["attempts"][0]["file"]).parent.name == "early"


def test_without_the_option_nothing_is_imported(python):
    ran = python.parents[2] / "ran"
    ran.unlink(missing_ok=True)
    assert cli("doctor", "marker", "--python", python).returncode == 0 and not ran.exists()
    assert cli("doctor", "marker", "--python", python, "--try").returncode == 0 and ran.exists()


def test_an_import_has_a_time_limit(python):
    code = "from cpugate.running import trying; trying.NATIVE_SECONDS = 1\n"
    code += "from cpugate.cli.main import main; main()"
    arguments = ["doctor", "slow", "--python", python, "--try"]
    done = run(sys.executable, "-c", code, *arguments, env={"SLOW": "1"}, timeout=120)
    assert "it took more than 1 seconds" in " ".join(done.stdout.split())


def test_a_target_of_another_architecture_is_refused(python):
    done = cli("doctor", "marker", "--python", python, "-t", "graviton2", "--try")
    assert done.returncode == 2 and "can't run" in done.stderr
