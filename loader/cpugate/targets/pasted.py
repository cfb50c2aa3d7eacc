"""The fields of a command's output, as people paste it: with prompts, wrapped, quoted or cut."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cpugate.cpu.features import ISAS, feature_table

WINDOWS_COMMAND = "Get-CimInstance Win32_Processor | Format-List"
WHAT_TO_PASTE = (
    "Save all the output of one of these: `lscpu`, `cat /proc/cpuinfo`, `sysctl -a` on macOS, "
    f"`kubectl get nodes -o json`\nOn Windows: `{WINDOWS_COMMAND}`"
)
_UNSEEN = re.compile(r"\x1b\[[0-9;]*[mK]|\0")  # a terminal's colours, and padding
# A line such as "model name : ...". The bounds keep a hostile paste from taking quadratic time.
_FIELD = re.compile(r"([A-Za-z][\w.()/ -]{0,60}?)\s{0,100}[:=](.*)")
# A list of flags is known by its start too, since lscpu translates the word before it.
_FLAG_LIST = re.compile(r"(?:^|[:\uff1a])\s{0,100}((?:fpu|fp asimd|swp half|half thumb) [a-z].*)")
_FLAGS_ONLY = re.compile(r"[\w.\s]+")
# Words that show a line to be somebody's remark, and no more flags.
_PROSE = frozenset(["and", "but", "has", "is", "lacks", "no", "not", "the", "with", "without"])
_JSON_START = re.compile(r'^[ \t]*(?=\{\s*["}])', re.MULTILINE)
# Flags that we ignore, and that would be read as ones that we know if a line broke inside them.
_CONTAINING_OTHERS = ("3dnowprefetch", "misalignsse", "svepmull", "ebf16", "sveebf16")


@dataclass(frozen=True)
class Fields:
    """Keys are in lower case. A key may come many times, as for each processor."""

    pairs: tuple[tuple[str, str], ...]

    def every(self, *keys: str) -> list[str]:
        return [value for key, value in self.pairs if key in keys and value]

    def first(self, *keys: str) -> str:
        values = self.every(*keys)
        return values[0] if values else ""

    def number(self, key: str) -> int:
        """-1 if there is none."""
        return number_in(self.first(key))


def number_in(text: str) -> int:
    """-1 if the text is no number."""
    if re.fullmatch("0x[0-9a-f]{1,16}", text.lower()):
        return int(text, 16)
    if re.fullmatch("[0-9]{1,18}", text):
        return int(text)
    return -1


def plain_lines(text: str) -> list[str]:
    """Without colours, and without the marks of a quotation."""
    lines = re.split(r"\r{0,2}\n|\r", _UNSEEN.sub("", text))
    return [re.sub(r"^(> ?)+", "", line) for line in lines]


def json_documents(text: str) -> Iterator[Any]:
    """Each JSON object that starts a line, whatever stands around it. Raises ValueError."""
    decoder = json.JSONDecoder(strict=False)  # a terminal may have broken a long string
    start = _JSON_START.search(text)
    while start:
        document, end = decoder.raw_decode(text, start.end())
        yield document
        start = _JSON_START.search(text, end)


def fields_of_lscpu_json(entries: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(entries, list):
        return
    for entry in entries:
        if not isinstance(entry, dict):
            continue
        key = str(entry.get("field", "")).strip(": ").lower()
        value = _unwrapped(str(entry.get("data") or "").splitlines())
        if _FLAG_LIST.match(value):
            key = "flags"
        yield key, value
        yield from fields_of_lscpu_json(entry.get("children"))


def fields_of_lines(lines: list[str]) -> Fields:
    found: list[tuple[str, list[str]]] = []  # each key, with the lines of its value
    is_in_flag_list = False
    for line in lines:
        line = line.replace("\t", " ").replace("\xa0", " ")
        field = _split_field(line)
        if field:
            key, value = field
            found.append((key, [value]))
            is_in_flag_list = key.endswith(("flags", "features"))
        elif is_in_flag_list and _holds_only_flags(line):
            _key, value_lines = found[-1]
            value_lines.append(line)
        else:
            is_in_flag_list = False
    return Fields(tuple((key, _unwrapped(value_lines)) for key, value_lines in found))


def _split_field(line: str) -> tuple[str, str] | None:
    """The key and the value, if a field starts on this line."""
    flags = _FLAG_LIST.search(line)
    if flags:
        return "flags", flags[1]
    field = _FIELD.match(line.lstrip().removeprefix("- "))
    if field:
        key = " ".join(field[1].lower().split())
        return key, field[2]
    return None


def _holds_only_flags(line: str) -> bool:
    inner_words = line.split()[1:-1]  # the outer ones may be pieces of a flag that was broken
    return bool(_FLAGS_ONLY.fullmatch(line)) and _PROSE.isdisjoint(inner_words)


def _unwrapped(lines: list[str]) -> str:
    """Join the lines of one value. Editors break a line at a space, and terminals anywhere."""
    parts = lines[:1]
    for line in lines[1:]:
        before = parts[-1].rpartition(" ")[2]
        after = line.partition(" ")[0]
        is_broken_word = before and after and _is_one_flag(before, after)
        parts.append(line if is_broken_word else " " + line)
    words = "".join(parts).split()
    return " ".join(words)


def _is_one_flag(before: str, after: str) -> bool:
    whole = before + after
    if before.endswith("_") or after.startswith("_") or whole in _CONTAINING_OTHERS:
        return True
    return any(feature_table(isa).find(whole) for isa in ISAS)
