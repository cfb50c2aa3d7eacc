"""The fields of a command's output, as people paste it: with prompts, wrapped, quoted or cut."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cpugate.cpu.features import ISAS, feature_table

_UNSEEN = re.compile(r"\x1b\[[0-9;]*[mK]|\0")  # a terminal's colours, and padding
_FIELD = re.compile(r"([A-Za-z][\w.()/ -]{0,60}?)\s{0,100}[:=](.*)")
# A list of flags is known by its start too, since lscpu translates the word before it.
_FLAG_LIST = re.compile(r"(?:^|[:\uff1a])\s{0,100}((?:fpu|fp asimd|swp half|half thumb) [a-z].*)")
_FLAGS_ONLY = re.compile(r"[\w.\s]+")
_PROSE = frozenset(["and", "but", "has", "is", "lacks", "no", "not", "the", "with", "without"])
# Flags that we ignore, and that would be read as ones that we know if a line broke inside them.
_CONTAINING_OTHERS = ("3dnowprefetch", "misalignsse", "svepmull", "ebf16", "sveebf16")


@dataclass(frozen=True)
class Fields:
    """Keys are in lower case. A key may come many times, as for each processor."""

    pairs: tuple[tuple[str, str], ...]

    def every(self, *keys: str) -> list[str]:
        return [value for key, value in self.pairs if key in keys and value]

    def first(self, *keys: str) -> str:
        return next(iter(self.every(*keys)), "")

    def number(self, key: str) -> int:
        """-1 if there is none."""
        return number_in(self.first(key))


def number_in(text: str) -> int:
    match = re.fullmatch(r"(0x[0-9a-f]{1,16})|[0-9]{1,18}", text.lower())
    return int(text, 16 if match[1] else 10) if match else -1


def plain_lines(text: str) -> list[str]:
    """Without colours, and without the marks of a quotation."""
    lines = re.split(r"\r{0,2}\n|\r", _UNSEEN.sub("", text))
    return [re.sub(r"^(> ?)+", "", line) for line in lines]


def json_documents(text: str) -> Iterator[Any]:
    """Each JSON object that starts a line, whatever stands around it. Raises ValueError."""
    # A terminal may have broken a long string.
    decoder, end = json.JSONDecoder(strict=False), 0
    opening = re.compile(r'^[ \t]*(?=\{\s*["}])', re.MULTILINE)
    while start := opening.search(text, end):
        document, end = decoder.raw_decode(text, start.end())
        yield document


def fields_of_lscpu_json(entries: Any) -> Iterator[tuple[str, str]]:
    for entry in entries if isinstance(entries, list) else ():
        if isinstance(entry, dict):
            key = str(entry.get("field", "")).strip(": ").lower()
            value = _unwrapped(str(entry.get("data") or "").splitlines() or [""])
            yield "flags" if _FLAG_LIST.match(value) else key, value
            yield from fields_of_lscpu_json(entry.get("children"))


def fields_of_lines(lines: list[str]) -> Fields:
    found: list[tuple[str, list[str]]] = []
    may_continue = False
    for line in lines:
        line = line.replace("\t", " ").replace("\xa0", " ")
        if flags := _FLAG_LIST.search(line):
            found.append(("flags", [flags[1]]))
            may_continue = True
        elif field := _FIELD.match(line.lstrip()):
            key = " ".join(field[1].lower().split())
            found.append((key, [field[2]]))
            may_continue = key.endswith(("flags", "features"))
        elif may_continue and _FLAGS_ONLY.fullmatch(line) and not _PROSE & {*line.split()[1:-1]}:
            found[-1][1].append(line)
        else:
            may_continue = False
    return Fields(tuple((key, _unwrapped(parts)) for key, parts in found))


def _unwrapped(lines: list[str]) -> str:
    """Editors break a line at a space, and terminals anywhere."""
    parts = [lines[0]]
    for line in lines[1:]:
        before, after = parts[-1].rpartition(" ")[2], line.partition(" ")[0]
        parts.append(line if before and after and _is_one_flag(before, after) else " " + line)
    return " ".join("".join(parts).split())


def _is_one_flag(before: str, after: str) -> bool:
    whole = before + after
    if before.endswith("_") or after.startswith("_") or whole in _CONTAINING_OTHERS:
        return True
    return any(feature_table(isa).find(whole) for isa in ISAS)
