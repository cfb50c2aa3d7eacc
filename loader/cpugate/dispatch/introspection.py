"""What `help()` and `inspect.signature` say of an operator."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any

from cpugate.types import Schema


def signature_of(schema: Schema) -> Signature:
    parameters: list[Parameter] = []
    for parameter in schema.parameters:
        default = parameter.shown_default if parameter.default else Parameter.empty
        kind: Any = Parameter.POSITIONAL_OR_KEYWORD
        # A parameter named like a keyword (`lambda`), and all before it, are positional-only.
        if iskeyword(parameter.name):
            kind = Parameter.POSITIONAL_ONLY
            parameters = [earlier.replace(kind=kind) for earlier in parameters]
        parameters.append(Parameter(parameter.name, kind, default=default))
    return Signature(parameters)


def common_signature(schemas: Sequence[Schema]) -> Signature:
    """That of all the overloads; or `(*args, **kwargs)`, if their names or defaults differ."""
    first, *others = map(signature_of, schemas)
    if all(other == first for other in others):
        return first
    args = Parameter("args", Parameter.VAR_POSITIONAL)
    return Signature([args, Parameter("kwargs", Parameter.VAR_KEYWORD)])
