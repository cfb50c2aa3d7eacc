"""How surely a package's Python code opens one of its files. Pure."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum

_ABOUT_THE_CPU = re.compile(r"(?i)cpu|simd|avx|sse\d|ssse3|neon|asimd|\bsve|hwcap|x86.64.v\d")
# A device's name, and the number of cores.
_NOT_ABOUT_FEATURES = re.compile(r"(?i)'cpu'|cpu_count")
# These are the same on every CPU that a file is for.
_PLATFORM_FACTS = ("sys.platform", "sys.version_info", "os.name", "platform.system")
_PACKAGE = "__init__"  # importing anything below it runs it
_OPENERS = ("import_module", "__import__", "CDLL", "PyDLL", "LoadLibrary", "dlopen")
_EXITS = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class Opening(IntEnum):
    ALWAYS = 0  # also if no code names it, since then a user imports it
    BY_CHOICE = 1
    BY_CHOICE_OF_CPU = 2  # under a condition that speaks of the CPU


class PythonCode:
    """Modules are told apart by the last part of their names alone."""

    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self._sources = sources
        self._naming: dict[str, list[str]] = {}  # the paths of the sources that have each word
        self._mentions: dict[tuple[str, str], Opening | None] = {}  # by path and name
        self._ancestors: dict[str, set[str]] = {}

    def opening_of(self, name: str) -> Opening:
        """By the surest way to a module, or to a library whose file has this stem."""
        for opening in (Opening.ALWAYS, Opening.BY_CHOICE):
            # That is the usual start, and to find it takes parsing only the sources on the way.
            if _PACKAGE in self._leading_to(name, opening):
                return opening
            if any(map(self._is_left_to_users, self._leading_to(name, opening))):
                return opening
        return Opening.BY_CHOICE_OF_CPU

    def _leading_to(self, name: str, least_sure: Opening) -> Iterator[str]:
        """The module, and those that open it at least so surely, the nearest first."""
        yield name
        seen = {name}
        pending = deque([name])
        while pending:
            for importer, mention in self._importers_of(pending.popleft()):
                if mention <= least_sure and importer not in seen:
                    yield importer
                    seen.add(importer)
                    pending.append(importer)

    def _is_left_to_users(self, name: str) -> bool:
        """Whether no module leads to it, but those that it leads to itself, in a circle."""
        return all(name in self._ancestors_of(other) for other in self._ancestors_of(name))

    def _ancestors_of(self, name: str) -> set[str]:
        if name not in self._ancestors:
            self._ancestors[name] = set(self._leading_to(name, Opening.BY_CHOICE_OF_CPU))
        return self._ancestors[name]

    def _importers_of(self, name: str) -> Iterator[tuple[str, Opening]]:
        """Parsing is slow, so packages come first, and no source is parsed before its turn."""
        if name == _PACKAGE:
            return
        if name not in self._naming:
            self._naming[name] = sorted(self._paths_naming(name), key=_is_no_package)
        for path in self._naming[name]:
            if (path, name) not in self._mentions:
                self._mentions[path, name] = _mention_in(self._sources[path], name)
            mention = self._mentions[path, name]
            if mention is not None:
                yield _module_name(path), mention

    def _paths_naming(self, name: str) -> Iterator[str]:
        encoded = os.fsencode(name)
        word = re.compile(rb"%s(?<!\w%s)(?!\w)" % (re.escape(encoded), re.escape(encoded)))
        for path, source in self._sources.items():
            if _module_name(path) != name and word.search(source):
                yield path


def _is_no_package(path: str) -> bool:
    return _module_name(path) != _PACKAGE


def _module_name(path: str) -> str:
    return os.path.basename(path).removesuffix(".py")


def _mention_in(source: bytes, name: str) -> Opening | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of invalid escapes, in code that is not ours
            return _in_block(ast.parse(source).body, name, may_leave=False)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Opening.ALWAYS  # nothing shows a choice


def _surest(mentions: Iterable[Opening | None]) -> Opening | None:
    return min((mention for mention in mentions if mention is not None), default=None)


def _under(condition: Opening, mention: Opening | None) -> Opening | None:
    return None if mention is None else max(condition, mention)


def _choice_by(test: ast.expr) -> Opening:
    text = _NOT_ABOUT_FEATURES.sub("", ast.unparse(test))
    if any(fact in text for fact in _PLATFORM_FACTS) and _reads_only_platform(test):
        return Opening.ALWAYS
    return Opening.BY_CHOICE_OF_CPU if _ABOUT_THE_CPU.search(text) else Opening.BY_CHOICE


def _reads_only_platform(code: ast.AST) -> bool:
    if isinstance(code, ast.Name):
        return False
    if isinstance(code, ast.Attribute) and ast.unparse(code) in _PLATFORM_FACTS:
        return True
    return all(map(_reads_only_platform, ast.iter_child_nodes(code)))


def _in_block(block: list[ast.stmt], name: str, may_leave: bool) -> Opening | None:
    """`may_leave`: the package goes on if the block is left early, as from a function."""
    mentions = []
    condition = Opening.ALWAYS
    for statement in block:
        mentions.append(_under(condition, _in_statement(statement, name, may_leave)))
        if may_leave and isinstance(statement, ast.If) and isinstance(statement.body[-1], _EXITS):
            condition = max(condition, _choice_by(statement.test))
    return _surest(mentions)


def _in_statement(statement: ast.stmt, name: str, may_leave: bool) -> Opening | None:
    if isinstance(statement, ast.If):
        return _in_if(statement, name, may_leave)
    if isinstance(statement, ast.Try):
        # No handler catches an illegal instruction, so what is tried first is no choice.
        tried = _in_block([*statement.body, *statement.orelse, *statement.finalbody], name, True)
        handled = (_in_block(handler.body, name, may_leave) for handler in statement.handlers)
        return _surest([tried, _under(Opening.BY_CHOICE, _surest(handled))])
    if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.With | ast.While):
        return _in_block(statement.body, name, True)
    if isinstance(statement, ast.For):
        return _surest([_in_strings(statement.iter, name), _in_block(statement.body, name, True)])
    if isinstance(statement, ast.Import | ast.ImportFrom):
        dotted = [getattr(statement, "module", "") or "", *(item.name for item in statement.names)]
        return Opening.ALWAYS if name in ".".join(dotted).split(".") else None
    return _in_strings(statement, name)


def _in_if(statement: ast.If, name: str, may_leave: bool) -> Opening | None:
    otherwise = _in_block(statement.orelse, name, may_leave)
    if ast.unparse(statement.test).endswith("TYPE_CHECKING"):
        return otherwise
    then = _in_block(statement.body, name, may_leave)
    if then is None and otherwise is None:
        return None
    if then is not None and otherwise is not None:
        return min(then, otherwise)
    return _under(_choice_by(statement.test), _surest([then, otherwise]))


def _in_strings(code: ast.AST, name: str) -> Opening | None:
    """A name in a string is one of several to choose from, unless it is opened on the spot."""
    if not _has_string(code, name):
        return None
    if any(isinstance(node, ast.Name) and node.id == "__all__" for node in ast.walk(code)):
        return None  # it is offered to users, and not chosen
    for node in ast.walk(code):
        if isinstance(node, ast.IfExp) and _choice_by(node.test) != Opening.ALWAYS:
            return _choice_by(node.test)
    for node in ast.walk(code):
        is_opener = isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_OPENERS)
        if is_opener and _has_string(node, name):
            return Opening.ALWAYS
    return Opening.BY_CHOICE


def _has_string(code: ast.AST, name: str) -> bool:
    for node in ast.walk(code):
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and name in re.split("[./]", text):
            return True
    return False
