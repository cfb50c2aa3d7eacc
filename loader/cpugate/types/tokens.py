"""The tokeniser for types and schemas. It avoids `re`, which is slow to import."""

from __future__ import annotations

from cpugate.errors import SchemaError

MAX_TEXT = 16384
QUOTES = ('"', "'")
_SIGNS = ("+", "-")


class Tokens:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_TEXT:
            raise SchemaError(f"a type or schema has at most {MAX_TEXT} characters")
        self._text = text
        self._start = 0  # of the current token
        self._end = 0
        self.current = ""  # empty at the end
        self.advance()

    def advance(self) -> str:
        """Return the current token and step to the next."""
        taken = self.current
        start = self._end
        while self._text[start : start + 1].isspace():
            start += 1
        self._start = start
        self._end = _end_of_token(self._text, start)
        self.current = self._text[start : self._end]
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
        if self.accept("true"):
            return 1
        if self.accept("false"):
            return 0
        sign = self._sign()
        for convert in (int, float):
            try:
                value: int | float = convert(sign + self.current)
            except ValueError:
                continue
            self.advance()
            return value
        raise self.error("a number")

    def complex_number(self) -> complex:
        """`1`, `2j` or `1-2j`."""
        text = self._sign() + self.current
        try:
            complex(text)
            self.advance()
            if self.current in _SIGNS:
                text += self.advance() + self.current
                complex(text)
                self.advance()
        except ValueError:
            raise self.error("a number such as 1+2j") from None
        return complex(text)

    def _sign(self) -> str:
        return self.advance() if self.current in _SIGNS else ""

    def text(self) -> str:
        """What stands between two quotes. There are no escapes."""
        token = self.current
        if len(token) < 2 or token[0] not in QUOTES or token[-1] != token[0]:
            raise self.error("text between quotes")
        if "\\" in token or not token.isprintable():
            raise self.error("text without a backslash or a control character")
        return self.advance()[1:-1]

    def after_parentheses(self) -> str:
        """The token behind the `)` that closes the current `(`. Nothing is consumed."""
        ahead = Tokens(self._text[self._end :])
        depth = 1
        while depth and ahead.current:
            token = ahead.advance()
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
        return ahead.current

    @property
    def position(self) -> int:
        return self._start

    def spelled_since(self, position: int) -> str:
        """The tokens from there to before the current one, without spaces."""
        return "".join(self._text[position : self._start].split())

    def error(self, wanted: str) -> SchemaError:
        found = repr(self.current[:40]) if self.current else "the end"
        return SchemaError(f"expected {wanted} at column {self._start + 1}, found {found}")


def _end_of_token(text: str, start: int) -> int:
    if text.startswith(("->", "::"), start):
        return start + 2
    end = start + 1
    first = text[start:end]
    if first in QUOTES:
        closing = text.find(first, end)
        end = len(text) if closing < 0 else closing + 1
    elif first.isdigit() or first == ".":
        while end < len(text) and _in_number(text[end], text[end - 1]):
            end += 1
    elif _in_word(first):
        while end < len(text) and _in_word(text[end]):
            end += 1
    return end


def _in_number(char: str, previous: str) -> bool:
    is_exponent_sign = char in "+-" and previous in "eE"
    return _in_word(char) or char == "." or is_exponent_sign


def is_count(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 20


def _in_word(char: str) -> bool:
    return char.isalnum() or char == "_"
