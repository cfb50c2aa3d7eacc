"""One report, in each format. File names and records stay text in all of them."""

import json
import os
import pty
import re
import subprocess
import sys
from importlib import resources
from xml.etree import ElementTree

import jsonschema
import pytest

from cpugate.cli import progress
from cpugate.stamp.search import MAGIC
from support.specimens import VECTORS, dll, library, plugin, wheel
from support.tools import ROOT, cli, cli_json

HOSTILE = [
    "\x1b[31mred\x9b",
    "x\n::error::forged",
    "::stop-commands::a",
    "a##[error]b",
    "[bold]b[ bold]:smile:",
    "<a href='x'>&amp;]]>",
    "a|b`c`%0A,d",
    os.fsdecode(b"\xff\xfe"),
]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    plugin(folder / "demo.x86-64.so", 1)
    library(folder / "fast.so", "x86-64-v3")
    library(folder / "bare.so", "x86-64-v3", "-O3", code=VECTORS, stamp=False)
    library(folder / "stack.so", "x86-64", "-Wl,-z,execstack")
    wheel(folder, "win32", {"w.dll": dll(folder / "w.dll")})
    (folder / "broken.so").write_text("text")
    return folder


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    data = library(tmp_path_factory.mktemp("build") / "lib.so", "x86-64-v3").read_bytes()
    for name in HOSTILE:
        record = MAGIC + b"CPUGATE_OP=" + os.fsencode(name) + b"@@" + os.fsencode(name) + b"\0"
        (folder / f"{name}.so").write_bytes(data + record)
    return folder


def on_a_terminal(*arguments, **env):
    leader, follower = pty.openpty()
    command = [sys.executable, "-m", "cpugate", *map(str, arguments)]
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    with (
        subprocess.Popen(command, stdout=follower, env=environment),
        open(leader, "rb", 0) as screen,
    ):
        os.close(follower)
        output = b""
        try:
            while chunk := screen.read(4096):
                output += chunk
        except OSError:  # the end, on Linux
            pass
    return output


def test_the_json_meets_the_shipped_schema_and_has_no_other_keys(mixed):
    schema = json.loads(
        resources.files("cpugate.report").joinpath("report.schema.json").read_text()
    )
    for part in (schema, *schema["$defs"].values()):
        if "properties" in part:
            part["additionalProperties"] = False
    report = cli_json("scan", mixed, "--target", "nehalem", "--target", "host")
    jsonschema.validate(report, schema)
    assert {family["verdict"] for family in report["families"]} == {
        "compatible",
        "incompatible",
        "unknown",
    }
    assert report == cli_json("scan", mixed, "--target", "nehalem", "--target", "host")


def test_junit_counts_what_the_json_says(mixed, tmp_path):
    report = cli_json("check", mixed, "--target", "nehalem", "--junit", tmp_path / "out.xml")
    root = ElementTree.parse(tmp_path / "out.xml").getroot()
    verdicts = [family["verdict"] for family in report["families"]]
    assert (
        int(root.get("failures")) == verdicts.count("incompatible") + len(report["problems"]) == 3
    )
    assert int(root.get("errors")) == verdicts.count("unknown") == 1
    assert "needs abm, avx, avx2" in root.find(f".//testcase[@name='{mixed}/fast.so']/failure").text


def test_github_gets_annotations_and_a_summary_that_keeps_earlier_steps(mixed, tmp_path):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    arguments = "check", ".", "--target", "nehalem", "--format", "github"
    done = cli(*arguments, env={"GITHUB_STEP_SUMMARY": summary}, cwd=mixed)
    assert done.returncode == 1
    assert "::error file=fast.so,title=incompatible on nehalem::fast.so: needs abm" in done.stdout
    assert "::warning file=stack.so,title=executable-stack::" in done.stdout
    assert summary.read_text().startswith("earlier\n### cpugate: incompatible")
    assert "| demo.so | ok |" in summary.read_text()


def test_colour_is_for_terminals_that_want_it(mixed):
    assert b"\x1b[31m" in on_a_terminal("scan", mixed, "--target", "nehalem")
    assert b"\x1b" not in on_a_terminal("scan", mixed, "--target", "nehalem", NO_COLOR="1")
    assert "\x1b" not in cli("scan", mixed, "--target", "nehalem").stdout


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "cpugate", "targets"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.stderr == b""


def test_a_long_run_shows_progress_on_stderr(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_FIRST_LOG_SECONDS", 0)
    progress._ProgressLine().show(100 << 20, 300 << 20)
    assert capsys.readouterr() == ("", "cpugate: read 100 of 300 MB\n")


@pytest.mark.parametrize("targets", [["-t", "nehalem"], ["-t", "nehalem", "-t", "qemu64"]])
def test_names_and_records_stay_text(hostile, tmp_path, targets):
    summary = tmp_path / "summary.md"
    arguments = "scan", ".", *targets, "--format"
    table = cli(*arguments, "table", cwd=hostile).stdout
    github = cli(*arguments, "github", cwd=hostile, env={"GITHUB_STEP_SUMMARY": summary}).stdout
    assert "[bold]b[ bold]:smile:.so" in table
    assert all(line.isprintable() for line in (table + github).split("\n"))
    assert "##[" not in table + github and not re.search(r"^\s*::", table, re.M)
    commands = re.findall(r"^\s*::(.*?)::", github, re.M)
    assert len(commands) == len(HOSTILE) * len(targets) // 2
    assert all(re.fullmatch(r"error file=[^,:]+,title=[^,:]+", command) for command in commands)

    markdown = summary.read_text()
    assert not re.search(r"<a|`|\[|:smile:", markdown)
    assert {row.count("|") for row in markdown.splitlines() if "|" in row} == {
        len(targets) // 2 + 2
    }
    cases = ElementTree.fromstring(cli(*arguments, "junit", cwd=hostile).stdout).iter("testcase")
    assert "<a href='x'>&amp;]]>.so" in [case.get("name") for case in cases]
    names = {file["path"] for file in cli_json("scan", ".", cwd=hostile)["files"]}
    assert names == {f"{name}.so" for name in HOSTILE}


def test_the_other_commands_keep_names_as_text(hostile):
    for name in HOSTILE:
        for arguments in (["strings", hostile / f"{name}.so"], ["strings", name], ["scan", name]):
            done = cli(*arguments)
            lines = (done.stdout + done.stderr).split("\n")
            assert all(line.isprintable() and not line.lstrip().startswith("::") for line in lines)
    done = cli("ops", env={"CPUGATE_PATH": hostile})
    assert all(line.isprintable() for line in (done.stdout + done.stderr).split("\n"))


def test_every_reason_code_is_documented():
    paths = [*ROOT.glob("loader/cpugate/gate/*.py"), *ROOT.glob("loader/cpugate/check/*.py")]
    sources = "".join(path.read_text() for path in paths)
    used = set(re.findall(r'(?:Reason\(\s*|CODE = )"([a-z-]+)"[,\n]', sources))
    page = (ROOT / "docs/reports.md").read_text()
    assert len(used) > 10
    assert [code for code in used if f"`{code}`" not in page] == []


def test_a_closed_stdout_leaves_the_exit_code_alone(simd):
    assert cli("check", simd, preexec_fn=lambda: os.close(1)).returncode == 0
