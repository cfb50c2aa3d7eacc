"""Read the arguments of a C, C++ or Fortran compiler."""

from __future__ import annotations

import os

_SOURCE_SUFFIXES = (".c", ".cc", ".cp", ".cpp", ".CPP", ".cxx", ".c++", ".C", ".m", ".mm", ".S")
_FORTRAN_SUFFIXES = (".f", ".for", ".ftn", ".fpp", ".f77", ".f90", ".f95", ".f03", ".f08")
_ONLY_PREPROCESS = {"-E", "-M", "-MM"}
_DOES_NOT_LINK = {"-c", "-S", "-r", "-fsyntax-only", *_ONLY_PREPROCESS}
_MAKES_A_LIBRARY = {"-shared", "-bundle", "-dynamiclib"}
_MOST_NESTED_FILES = 20  # so that a response file which names itself is left to the compiler
_TAKE_A_VALUE = ("-Xlinker", "-Xassembler", "-Xclang", "-mllvm", "-o", "-MF", "-MT", "-MQ")
# In the paths of the files that build systems write to try a flag.
_MARKS_OF_PROBES = ("CMakeFiles/", "meson-private/", "/conftest.", "/flag_check", "/flagcheck")


class Call:
    """What one call of a compiler asks for."""

    def __init__(self, given: list[str], is_x86: bool) -> None:
        self.all = _with_response_files(given)
        if is_x86:
            self.all = _with_plain_cpu_flags(self.all)
        self.words = _without_values(self.all)
        self.sources = [word for word in self.words if is_source(word)]
        self.cpu_flags = [word for word in self.words if word.startswith("-m") or word == "-xHost"]
        self.only_preprocesses = not _ONLY_PREPROCESS.isdisjoint(self.words)
        self.output = _output(self.all)
        self.links = _DOES_NOT_LINK.isdisjoint(self.words)
        self.makes_program = self.links and _MAKES_A_LIBRARY.isdisjoint(self.words)

    def compiles(self) -> bool:
        """False for a call that only links, or that asks for the compiler's version."""
        names_a_language = any(word.startswith("-x") for word in self.words)
        return bool(self.sources) or names_a_language or "-" in self.words

    def compiles_project_code(self) -> bool:
        """False for a build system's probes and helper programs. It only decides what is logged."""
        return bool(self.sources) and not self.makes_program and not is_probe(self.sources[0])


def is_source(word: str) -> bool:
    return (word.endswith(_SOURCE_SUFFIXES) or is_fortran(word)) and not word.startswith("-")


def is_fortran(word: str) -> bool:
    return word.lower().endswith(_FORTRAN_SUFFIXES)


def is_probe(file: str) -> bool:
    path = os.path.abspath(file)
    return os.path.basename(path).startswith("tmp") or any(
        mark in path for mark in _MARKS_OF_PROBES
    )


def object_file_of(command: list[str]) -> str:
    """The file that a command with -c and -o writes; "" for any other command."""
    return _output(command) if "-c" in command else ""


def _output(command: list[str]) -> str:
    """The value of -o; "" if there is none."""
    return command[command.index("-o") + 1] if "-o" in command[:-1] else ""


def _with_response_files(arguments: list[str], depth: int = 0) -> list[str]:
    """Each `@file` gives way to the words in that file, which may name further files."""
    expanded = []
    for word in arguments:
        if word.startswith("@") and os.path.isfile(word[1:]) and depth < _MOST_NESTED_FILES:
            import shlex

            with open(word[1:], errors="surrogateescape") as file:
                expanded += _with_response_files(shlex.split(file.read()), depth + 1)
        else:
            expanded.append(word)
    return expanded


def _with_plain_cpu_flags(arguments: list[str]) -> list[str]:
    """clang's `-Xclang -target-feature -Xclang +avx2` becomes `-mavx2`, and so on."""
    words: list[str] = []
    for word in arguments:
        if words[-3:] == ["-Xclang", "-target-cpu", "-Xclang"]:
            words[-3:] = [f"-march={word}"]
        elif words[-3:] == ["-Xclang", "-target-feature", "-Xclang"]:
            words[-3:] = [("-mno-" if word.startswith("-") else "-m") + word[1:]]
        else:
            words.append(word)
    return words


def _without_values(arguments: list[str]) -> list[str]:
    """Less each word that is an option's value, and may only look like a flag or a source."""
    words = []
    previous = ""
    for word in arguments:
        if previous not in _TAKE_A_VALUE:
            words.append(word)
        previous = word
    return words
