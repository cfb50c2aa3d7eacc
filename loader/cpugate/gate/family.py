"""Families: the files of one folder whose names are equal once a CPU label is removed."""

from __future__ import annotations

from cpugate.formats.names import split_suffix
from cpugate.targets.labels import LABELS, ONLY_AFTER_A_DOT, SUBJECTS, words

_LONGEST_LABEL = max(map(len, LABELS))
_FIRST_WORDS = frozenset(label[0] for label in LABELS)


def split_name(name: str) -> tuple[str, str, str]:
    """`libggml-cpu-haswell.so` gives the stem `libggml-cpu`, the label `haswell`, and `.so`."""
    text, suffix = split_suffix(name)
    found = words(text)
    starts = [0, *(at + 1 for at, char in enumerate(text) if char in "._-"), len(text) + 1]
    stem, labels, index = "", [], 0
    while index < len(found):
        start = starts[index]
        end = index
        # In `avx2` or `lib_sse` the word is not taken as a label, since no stem would be left.
        if found[index] in _FIRST_WORDS and stem.strip("._-") not in ("", "lib"):
            end = _label_end(found, index, "".join(text[at - 1] for at in starts[1:-1]))
        if end > index:
            labels.append(text[start : starts[end] - 1])
            if found[index] in SUBJECTS:
                stem += text[start - 1] + SUBJECTS[found[index]]
        else:
            end += 1
            stem += text[max(start - 1, 0) : starts[end] - 1]
        index = end
    return stem, "-".join(labels), suffix


def _label_end(found: tuple[str, ...], index: int, separators: str) -> int:
    """Where the longest label that starts at `index` ends; `index` itself if there is none."""
    for end in range(min(index + _LONGEST_LABEL, len(found)), index, -1):
        label = found[index:end]
        if label in LABELS and (label not in ONLY_AFTER_A_DOT or separators[index - 1] == "."):
            # Labels such as `haswell-no-fma` and `haswell-32bit` extend to the next dot.
            if found[end : end + 1] in (("no",), ("32bit",)) and separators[end - 1] == "-":
                return (separators + ".").index(".", end) + 1
            return end
    return index


def family_name(name: str) -> str:
    """The name less its label. Names that are only a label, such as `avx2.so`, are `*.so`."""
    stem, _, suffix = split_name(name)
    whole = words(stem.removeprefix("lib").lstrip("_-"))
    return ("*" if whole in LABELS and whole not in ONLY_AFTER_A_DOT else stem) + suffix


def plain_name(name: str) -> str:
    """What users call the family: no label, no `lib`, no suffix, no version."""
    stem = _stem_and_version(name)[0]
    return stem.removeprefix("lib") or stem


def answers_to(file_name: str, name: str) -> bool:
    """Whether a file is one of the builds that a user means by `name`."""
    stem, version = _stem_and_version(file_name)
    # The end of `my.lib` may be a suffix, or part of the name.
    return any(
        version[: len(wanted_version)] == wanted_version
        and (wanted in (stem, "lib" + stem) or stem == "lib" + wanted)
        for wanted, wanted_version in map(_stem_and_version, (name, name + ".so"))
    )


def _stem_and_version(name: str) -> tuple[str, list[str]]:
    """`libz.so.1.2` and `libz.1.2.dylib` both give `libz`, and 1 and 2."""
    stem, _, suffix = split_name(name)
    parts = stem.split(".")
    version = [part for part in suffix.split(".") if part.isdigit()]
    while len(parts) > 1 and parts[-1].isdigit():
        version.insert(0, parts.pop())
    return ".".join(parts), version
