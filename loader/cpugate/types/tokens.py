"""The tokeniser for types and schemas. It avoids `re`, which is slow to import."""

from __future__ import annotations

from cpugate.errors import SchemaError

MAX_TEXT = 16384


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEXT:
            raise SchemaError(f"a type or schema has at most {MAX_TEXT} characters")
        self._text = text
        self._start = self._end = 0
        self.current = ""  # empty at the end
        self.advance()

    def advance(self) -> str:
        """Return the current token and step to the next."""
        taken, text, start = self.current, self._text, self._end
        while text[start : start + 1].isspace():
            start += 1
        end = start + (2 if text.startswith(("->", "::"), start) else 1)
        first = text[start:end]
        is_number = first.isdigit() or first in ("-", "+", ".")
        while (is_number or _in_word(first)) and end < len(text):
            in_number = text[end] == "." or (text[end] in "+-" and text[end - 1] in "eE")
            if not (_in_word(text[end]) or (is_number and in_number)):
                break
            end += 1
        self._start, self._end, self.current = start, end, text[start:end]
        return taken

    def accept(self, token: str) -> bool:
        if self.current != token:
            return False
        self.advance()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise self.error(repr(token) if token else "the end")

    def name(self) -> str:
        if not (self.current.isidentifier() and self.current.isascii()):
            raise self.error("a name")
        return self.advance()

    def count(self) -> int:
        if not is_count(self.current):
            raise self.error("a whole number")
        return int(self.advance())

    def number(self) -> int | float:
        for convert in (int, float, {"true": 1, "false": 0}.__getitem__):
            try:
                value: int | float = convert(self.current)
            except (ValueError, KeyError):
                continue
            self.advance()
            return value
        raise self.error("a number")

    def error(self, wanted: str) -> SchemaError:
        found = repr(self.current[:40]) if self.current else "the end"
        return SchemaError(f"expected {wanted} at column {self._start + 1}, found {found}")


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20


def _in_word(char: str) -> bool:
    return char.isalnum() or char == "_"
