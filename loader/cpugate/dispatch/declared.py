"""Operators declared as Python classes."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from cpugate._lock import LOCK
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import public_operator
from cpugate.errors import Error, SchemaError
from cpugate.types import Schema, parse_schema

EXTERNAL_VERSION = 1
DECLARED_NAME = "_cpugate_name"
Class = TypeVar("Class", bound=type)


class Op:
    """One use of an operator. Its attributes are the arguments that it was constructed with."""

    name: ClassVar[str] = ""
    schema: ClassVar[str | Schema | None] = None
    attributes: dict[str, Any]
    location: str | None = None

    def __new__(cls, /, *args: Any, **attributes: Any) -> Self:
        op = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:] if args else []
        vars(op)["attributes"] = {**dict(zip(names, args, strict=False)), **attributes}
        return op

    def __init__(self, /, **attributes: Any) -> None:
        pass

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        """Call the operator. An omitted argument is taken from the attribute of the same name."""
        try:
            operator = public_operator(self.name)
            open_names = [each.name for each in operator.schema.parameters[len(args) :]]
            held = {name: self.attributes[name] for name in open_names if name in self.attributes}
            return operator(*args, **(held | keywords))
        except Error as error:
            if self.location:
                raise type(error)(f"{self.location}: {error}") from error
            raise

    def externalize(self) -> dict[str, Any]:
        """The plain JSON from which a factory builds an equal operator.

        Raises:
            SchemaError: An attribute is not plain JSON.
        """
        try:
            attributes = json.loads(json.dumps(self.attributes, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise SchemaError(
                f"the attributes of {self.name} are not plain JSON: {error}"
            ) from None
        return {
            "version": EXTERNAL_VERSION,
            "name": self.name,
            "attributes": attributes,
            "location": self.location,
        }


def declare(name: str) -> Callable[[Class], Class]:
    """Declare a subclass of `Op` as an operator.

    Args:
        name: The operator's name, such as "demo::twice".

    Returns:
        A class decorator. It registers the class's `schema` and static `reference`, if it has them.

    Raises:
        SchemaError: The schema is wrong, the reference does not fit it, or either contradicts an
            earlier declaration or a plugin.
    """
    if not isinstance(name, str) or not name:
        raise SchemaError('declare takes the name, as in @cpugate.declare("demo::twice")')
    caller = sys._getframe(1)
    location = f"{caller.f_code.co_filename}:{caller.f_lineno}"

    def decorate(cls: Class) -> Class:
        setattr(cls, DECLARED_NAME, name)
        if issubclass(cls, Op):
            cls.name = name
            try:
                declaration = _declaration(cls, location)
            except SchemaError as error:
                raise SchemaError(f"{cls.__qualname__} at {location}: {error}") from None
            if declaration:
                with LOCK:
                    registry.add_declaration(declaration)
        return cls

    return decorate


def _declaration(cls: type[Op], location: str) -> registry.Declaration | None:
    reference = getattr(cls, "reference", None)
    if cls.schema is None:
        if reference:
            raise SchemaError("a `reference` needs a `schema`")
        return None
    text = str(cls.schema).strip()
    schema = parse_schema(cls.name + text if text.startswith("(") else text)
    if schema.name != cls.name:
        raise SchemaError(f"it is declared as {cls.name}, and its schema says {schema.name}")
    if reference:
        if inspect.isfunction(inspect.getattr_static(cls, "reference")):
            raise SchemaError("`reference` must be a static method")
        try:
            inspect.signature(reference).bind(*schema.parameters)
        except TypeError as error:
            raise SchemaError(f"`reference` does not fit {schema}: {error}") from None
        except ValueError:
            pass  # a built-in function may not tell its signature
    return registry.Declaration(schema, reference, f"{cls.__module__}.{cls.__qualname__}", location)
