"""Families: the files of one folder whose names are equal once a CPU label is removed."""

from __future__ import annotations

from cpugate.formats.names import split_suffix
from cpugate.targets.labels import LABELS, ONLY_AFTER_A_DOT, PLAIN_AMONG_LABELS, SUBJECTS, words

_SEPARATORS = "._-"
_LONGEST_LABEL = max(map(len, LABELS))
_FIRST_WORDS = frozenset(label[0] for label in LABELS)


def split_name(name: str) -> tuple[str, str, str]:
    """`libggml-cpu-haswell.so` gives the stem `libggml-cpu`, the label `haswell`, and `.so`."""
    text, suffix = split_suffix(name)
    plain_words = words(text)
    # Each word as it is spelt, with the separator before it: "libggml", "-cpu", "-haswell".
    starts = [0, *(index for index, char in enumerate(text) if char in _SEPARATORS)]
    pieces = [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]
    stem = ""
    labels = []
    index = 0
    while index < len(plain_words):
        word = plain_words[index]
        # In `avx2` or `lib_sse` the word is not taken as a label, since no stem would be left.
        may_be_label = word in _FIRST_WORDS and stem.strip(_SEPARATORS) not in ("", "lib")
        end = _label_end(plain_words, pieces, index) if may_be_label else index
        if end == index:
            stem += pieces[index]
            index += 1
            continue
        labels.append("".join(pieces[index:end])[1:])
        if word in SUBJECTS:  # it also says what the library does, so the stem keeps that
            stem += pieces[index][0] + SUBJECTS[word]
        index = end
    return stem, "-".join(labels), suffix


def _label_end(plain_words: tuple[str, ...], pieces: list[str], start: int) -> int:
    """The index after the longest label at `start`; `start` itself if there is no label."""
    is_after_a_dot = pieces[start].startswith(".")
    for end in range(min(start + _LONGEST_LABEL, len(plain_words)), start, -1):
        label = plain_words[start:end]
        if label not in LABELS or (label in ONLY_AFTER_A_DOT and not is_after_a_dot):
            continue
        # Labels such as `haswell-no-fma` and `haswell-32bit` extend to the next dot.
        if end < len(pieces) and pieces[end][0] == "-" and plain_words[end] in ("no", "32bit"):
            while end < len(pieces) and not pieces[end].startswith("."):
                end += 1
        return end
    return start


def family_name(name: str) -> str:
    """The name less its label. Names that are only a label, such as `avx2.so`, are `*.so`."""
    stem, _, suffix = split_name(name)
    stem_words = words(stem.removeprefix("lib").lstrip("_-"))
    is_only_a_label = stem_words in LABELS and stem_words not in ONLY_AFTER_A_DOT
    return "*" + suffix if is_only_a_label else stem + suffix


def family_if_fallback(name: str) -> str:
    """`align-plain` may be the fallback of the family `align`. Empty for any other name."""
    text, suffix = split_suffix(name)
    last = words(text)[-1]
    return text[: -len(last) - 1] + suffix if last in PLAIN_AMONG_LABELS else ""


def plain_name(name: str) -> str:
    """What users call the family: no label, no `lib`, no suffix, no version."""
    stem = _stem_and_version(name)[0]
    return stem.removeprefix("lib") or stem


def answers_to(file_name: str, name: str) -> bool:
    """Whether a file is one of the builds that a user means by `name`."""
    stem, version = _stem_and_version(file_name)
    # The end of `my.lib` may be a suffix, or part of the name.
    for spelling in (name, name + ".so"):
        wanted_stem, wanted_version = _stem_and_version(spelling)
        is_same_stem = wanted_stem in (stem, "lib" + stem) or stem == "lib" + wanted_stem
        if is_same_stem and version[: len(wanted_version)] == wanted_version:
            return True
    return False


def _stem_and_version(name: str) -> tuple[str, list[str]]:
    """`libz.so.1.2` and `libz.1.2.dylib` both give `libz`, and 1 and 2."""
    stem, _, suffix = split_name(name)
    parts = stem.split(".")
    version = [part for part in suffix.split(".") if part.isdigit()]
    while len(parts) > 1 and parts[-1].isdigit():
        version.insert(0, parts.pop())
    return ".".join(parts), version
