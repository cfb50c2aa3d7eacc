"""Symbols of C++ and Rust, as their source spells them."""

from __future__ import annotations

import re

LONGEST_NAME = 70  # of a function, in a report for people
# Rust's legacy mangling is C++'s, with a hash at the end and these escapes within the names.
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}(?: \(.*\))?$")
_RUST_ESCAPE = re.compile(r"(?:(?<![\w$])_)?\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-7][0-9a-f])\$")
_RUST_CHARACTERS = dict(
    zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True)
)


def demangle(symbol: str) -> str:
    """`_ZN4fast3dotEPf` gives `fast::dot(float*)`.

    A name that is not mangled stays as it is, and so does every name without the extra `audit`.
    """
    # Without this test, the C function `f` would be read as the type `float`.
    if not (symbol.startswith(("_Z", "__Z", "_R", "?")) and symbol.isprintable()):
        return symbol
    try:
        import pycxxfilt
    except ImportError:
        return symbol
    try:
        name = pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol
    return _plain_rust(name) if _RUST_HASH.search(name) else name


def short_name(symbol: str) -> str:
    """As `demangle`, but a long name loses its parameters, then its templates, then its start."""
    name = demangle(symbol)
    if len(name) > LONGEST_NAME:
        name = name.replace("(anonymous namespace)::", "")
        name = _without_brackets(name, "(", ")").removesuffix(" const")
    if len(name) > LONGEST_NAME:
        name = _without_brackets(name, "<", ">").rpartition(" ")[2].strip(":")
    while len(name) > LONGEST_NAME and "::" in name:
        name = "..." + name.partition("::")[2]
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def _without_brackets(name: str, opening: str, closing: str) -> str:
    kept = []
    depth = 0
    for character in name:
        if character == opening:
            depth += 1
        elif character == closing and depth:
            depth -= 1
        elif not depth:
            kept.append(character)
    return "".join(kept) or name


def _plain_rust(name: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return _RUST_CHARACTERS.get(escape[1]) or chr(int(escape[1][1:], 16))

    return _RUST_ESCAPE.sub(character, _RUST_HASH.sub("", name)).replace("..", "::")
