"""Operators declared as Python classes."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

from cpugate._lock import LOCK
from cpugate.dispatch import registry
from cpugate.dispatch.dispatcher import public_operator
from cpugate.errors import Error, SchemaError
from cpugate.types import Schema, parse_schema
from cpugate.types.overloads import parameter_types, trial_order

EXTERNAL_VERSION = 1
DECLARED_NAME = "_cpugate_name"
Class = TypeVar("Class", bound=type)


class Op:
    """One use of an operator. Its attributes are the arguments that it was constructed with."""

    name: ClassVar[str] = ""
    schema: ClassVar[str | Schema | Sequence[str | Schema] | None] = None  # several are overloads
    attributes: dict[str, Any]
    location: str | None = None

    def __new__(cls, /, *args: Any, **attributes: Any) -> Self:
        op = super().__new__(cls)
        positional = {}
        if args:
            _self, *names = inspect.signature(cls.__init__).parameters
            positional = dict(zip(names, args, strict=False))
        # Through `vars`, since a subclass may be a frozen dataclass.
        vars(op)["attributes"] = positional | attributes
        return op

    def __init__(self, /, **attributes: Any) -> None:
        pass

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        """Call the operator. An omitted argument is taken from the attribute of the same name."""
        try:
            operator = public_operator(self.name)
            for schema in operator.schemas:
                for parameter in schema.parameters[len(args) :]:
                    if parameter.name in self.attributes:
                        keywords.setdefault(parameter.name, self.attributes[parameter.name])
            return operator(*args, **keywords)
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
    texts = cls.schema if isinstance(cls.schema, list | tuple) else [cls.schema]
    schemas = _overloads([_parsed(cls.name, str(text)) for text in texts])
    if reference:
        if inspect.isfunction(inspect.getattr_static(cls, "reference")):
            raise SchemaError("`reference` must be a static method")
        for schema in schemas:
            _require_fit(reference, schema)
    owner = f"{cls.__module__}.{cls.__qualname__}"
    doc = inspect.cleandoc(cls.__doc__ or "")
    return registry.Declaration(schemas, reference, owner, location, doc)


def _parsed(name: str, text: str) -> Schema:
    text = text.strip()
    if text.startswith("("):  # the name may be left out
        text = name + text
    schema = parse_schema(text)
    if schema.name != name:
        raise SchemaError(f"it is declared as {name}, and its schema says {schema.name}")
    return schema


def _overloads(schemas: list[Schema]) -> tuple[Schema, ...]:
    if not schemas:
        raise SchemaError("its list of schemas is empty")
    by_types: dict[str, Schema] = {}
    for schema in schemas:
        earlier = by_types.setdefault(parameter_types(schema), schema)
        if earlier is not schema:
            both = f"{earlier}, and {schema}"
            raise SchemaError(f"overloads must differ in their parameters' types: {both}")
    return tuple(sorted(schemas, key=trial_order))


def _require_fit(reference: Callable[..., Any], schema: Schema) -> None:
    try:
        inspect.signature(reference).bind(*schema.parameters)
    except TypeError as error:
        raise SchemaError(f"`reference` does not fit {schema}: {error}") from None
    except ValueError:
        pass  # a built-in function may not tell its signature
