"""Runs the examples in README.md and under docs/, each page in an empty folder of its own.

A marker is a comment on a line of its own. The first three apply to the next fenced block.

    <!-- test: file PATH -->    write the block to PATH
    <!-- test: run -->          run the block, by its language:
                                  sh       with `bash -e`; `cd` and `export` last for the page
                                  console  likewise, one `$ ` command at a time; the lines below
                                           a command are its expected output
                                  python   in a new process
                                  pycon    with doctest, in a new process
    <!-- test: output -->       the block is the expected output of the last `sh` or `python` block
    <!-- test: setup CODE -->   run shell code that the reader does not see
    <!-- test: needs TOOL... -->  skip the rest of the page without these programs, or
                                  without the package in `import:NAME`

Words after `run`:

    exit=N       the exit code of the block, or of a `console` block's last command; 0 by default
    continued    `python`, `pycon`: first run again, silently, the blocks that this one continues
    unchecked    `console`: the output shown is only an illustration

Output is stdout and stderr together. Runs of spaces and blank lines don't count, and `...` stands
for any text. $CHECKOUT is the repository, and `python` and `cpugate` are those under test.
"""

import doctest
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.tools import ROOT, lacking, tool

MARKER = re.compile(
    r"^<!-- test: (?P<verb>\w+) ?(?P<words>.*?) ?-->\n"
    r"(?:\n*(?P<fence>```+)(?P<language>\S*)\n(?P<text>(?s:.*?))^(?P=fence)$)?",
    re.MULTILINE,
)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "<!-- test:" in page.read_text()
]
SILENTLY = """\
import contextlib as _c, io as _io
with _c.redirect_stdout(_io.StringIO()), _c.redirect_stderr(_io.StringIO()):
    exec({!r})
"""
DOCTEST = """\
import doctest as _d
_flags = _d.ELLIPSIS | _d.NORMALIZE_WHITESPACE
_test = _d.DocTestParser().get_doctest({!r}, globals(), "example", None, 0)
raise SystemExit(_d.DocTestRunner(optionflags=_flags).run(_test).failed > 0)
"""


def assert_shows(shown, output):
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    assert re.fullmatch(pattern, " ".join(output.split())), f"shown:\n{shown}\nreal:\n{output}"


class Reader:
    """Someone at a terminal, who does what a page says."""

    def __init__(self, folder):
        self.state = folder / "state"
        self.folder = folder / "page"
        self.folder.mkdir()
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        self.env = {**os.environ, "PATH": path, "CHECKOUT": str(ROOT), "PYTHONUNBUFFERED": "1"}
        self.output = self.earlier_python = ""

    def follow(self, verb, words, language, text):
        if verb == "setup":
            self.shell(words)
        elif verb == "needs":
            for name in words.split():
                if not name.startswith("import:"):
                    tool(name)
                elif not importlib.util.find_spec(module := name.removeprefix("import:")):
                    lacking(f"{module}: pip install {module}")
        elif text is None:
            pytest.fail(f"no fenced block follows the marker {verb!r}")
        elif verb == "file":
            (self.folder / words).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / words).write_text(text)
        elif verb == "output":
            assert_shows(text, self.output)
        else:
            assert verb == "run", f"unknown marker {verb!r}"
            self.run(language, text, **dict(word.partition("=")[::2] for word in words.split()))

    def run(self, language, text, exit="0", continued=None, unchecked=None):
        if language in ("python", "pycon"):
            self.python(language, text, int(exit), continued is not None)
        elif language == "console":
            steps = re.findall(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
            assert steps, "a console block has commands after `$ `"
            for number, (command, shown) in enumerate(steps, 1):
                self.shell(command, int(exit) if number == len(steps) else 0)
                if unchecked is None:
                    assert_shows(shown, self.output)
        else:
            assert language in ("sh", "bash"), f"can't run a block of {language!r}"
            self.shell(text, int(exit))

    def python(self, language, text, code, continued):
        earlier = self.earlier_python if continued else ""
        script = self.folder / "_example.py"
        script.write_text(earlier + (DOCTEST.format(text) if language == "pycon" else text))
        self.execute(["python", script.name], text, code)
        script.unlink()
        if language == "pycon":
            examples = doctest.DocTestParser().get_examples(text)
            text = "".join(example.source for example in examples if not example.exc_msg)
        self.earlier_python = earlier + (SILENTLY.format(text) if code == 0 else "")

    def shell(self, text, code=0):
        self.execute(
            ["bash", "-ec", f"trap 'env -0 > \"$0\"' EXIT\n{text}", self.state], text, code
        )
        assignments = self.state.read_text().split("\0")
        self.env = dict(entry.split("=", 1) for entry in assignments if entry)
        self.folder = Path(self.env["PWD"])

    def execute(self, command, text, code):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            input="",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        self.output = done.stdout
        assert done.returncode == code, f"{text}\nexit code {done.returncode}:\n{done.stdout}"


def follow_page(text, name, folder):
    markers = list(MARKER.finditer(text))
    assert len(markers) == text.count("<!-- test:"), "a marker stands alone, at a line's start"
    reader = Reader(folder)
    for marker in markers:
        try:
            reader.follow(*marker.group("verb", "words", "language", "text"))
        except AssertionError as error:
            line = text.count("\n", 0, marker.start()) + 1
            pytest.fail(f"{name}:{line}: {error}", pytrace=False)


@pytest.mark.skipif(sys.platform == "win32", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_do_what_the_page_says(page, tmp_path):
    follow_page(page.read_text(), page.name, tmp_path)


@pytest.mark.parametrize(
    "block",
    ["sh\nfalse\ntrue", "console\n$ echo 4\n5", "python\nassert False", "pycon\n>>> 2 + 2\n5"],
)
def test_a_wrong_example_is_noticed(block, tmp_path):
    with pytest.raises(pytest.fail.Exception, match=r"page\.md:2"):
        follow_page(f"Text\n<!-- test: run -->\n```{block}\n```\n", "page.md", tmp_path)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
