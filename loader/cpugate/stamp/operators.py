"""A plugin's records: its ABI, its operators, and notes on those. docs/contributing/formats.md."""

from __future__ import annotations

from cpugate._text import parse_version
from cpugate.errors import SchemaError
from cpugate.stamp.facts import PLUGIN_ABI, OperatorRecord
from cpugate.types.base import Primitive, Type
from cpugate.types.extents import Dimension
from cpugate.types.overloads import parameter_types, trial_order
from cpugate.types.parser import parse_schema
from cpugate.types.schema import Array, meaning_of
from cpugate.types.tokens import QUOTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from cpugate.types.schema import Kind, Schema

_ABI = "CPUGATE_ABI="
_OPERATOR = "CPUGATE_OP="
_DOC = "CPUGATE_DOC="
_OPTIONAL = "CPUGATE_OPTIONAL="
_OVERRIDE = "CPUGATE_OVERRIDE="
PLUGIN_RECORDS = (_ABI, _OPERATOR, _DOC, _OPTIONAL, _OVERRIDE)
_OF_ABI_2 = "2:"  # before the deduced signature
MAX_OPERATORS = 10_000


def operator_name(record: str) -> str:
    """The name in a record, found without parsing its schema."""
    schema = record.partition("=")[2].partition("@")[0]
    name = schema.partition("(")[0]
    return "".join(name.split())


def operator_names(records: Sequence[str]) -> tuple[str, ...]:
    return _names_in(records, _OPERATOR)


def overriding_names(records: Sequence[str]) -> tuple[str, ...]:
    return _names_in(records, _OVERRIDE)


def _names_in(records: Iterable[str], kind: str) -> tuple[str, ...]:
    names = [operator_name(record) for record in records if record.startswith(kind)]
    return tuple(dict.fromkeys(names))


def read_plugin(records: Sequence[str]) -> dict[str, Any]:
    """The fields of a `Stamp` that are about its plugin. A plain library has the ABI 0."""
    distinct = dict.fromkeys(record for record in records if record.startswith(PLUGIN_RECORDS))
    abi = max((_read_abi(record) for record in distinct if record.startswith(_ABI)), default=0)
    operators = _read_operators(list(distinct))
    problems = [operator.problem for operator in operators if operator.problem]
    optional = _names_in(distinct, _OPTIONAL)
    known = {*optional, *(operator.name for operator in operators)}
    for kind in (_DOC, _OVERRIDE):
        unknown = [name for name in _names_in(distinct, kind) if name not in known]
        problems += [f"{kind[:-1]} names {name}, which it does not define" for name in unknown]
    return {
        "plugin_abi": abi,
        "operators": operators,
        "operator_problems": tuple(problems),
        "optional_operators": optional,
    }


def _read_abi(record: str) -> int:
    version = parse_version(record.removeprefix(_ABI))
    # What is no number counts as a later ABI, so that the plugin is refused.
    return version[0] if version else PLUGIN_ABI + 1


def _read_operators(records: Sequence[str]) -> tuple[OperatorRecord, ...]:
    """By name; overloads in the order in which a call tries them."""
    listed = [record for record in records if record.startswith(_OPERATOR)]
    if len(listed) > MAX_OPERATORS:
        problem = f"more than the limit of {MAX_OPERATORS} operators"
        return (OperatorRecord(name="", schema="", location="", problem=problem),)
    docs = {operator_name(doc): doc.partition("@")[2] for doc in records if doc.startswith(_DOC)}
    overriding = set(overriding_names(records))
    by_name: dict[str, list[OperatorRecord]] = {}
    for operator in map(read_operator, listed):
        name = operator.name
        if name in docs or name in overriding:
            operator = operator.replace(doc=docs.get(name, ""), overrides=name in overriding)
        by_name.setdefault(name, []).append(operator)
    operators = []
    for name in sorted(by_name):
        operators += _in_trial_order(by_name[name])
    return tuple(operators)


def _in_trial_order(overloads: list[OperatorRecord]) -> list[OperatorRecord]:
    overloads = sorted(overloads, key=lambda operator: operator.location)
    if len(overloads) == 1 or any(operator.problem for operator in overloads):
        return overloads
    return sorted(
        overloads, key=lambda operator: trial_order(parse_schema(_split(operator.text)[0]))
    )


def read_operator(record: str) -> OperatorRecord:
    text, rest = _split(record)
    deduced, _, location = rest.partition("@")
    is_of_abi_1 = not deduced.startswith(_OF_ABI_2)
    deduced = deduced.removeprefix(_OF_ABI_2)
    try:
        schema = parse_schema(text)
    except SchemaError as error:
        problem = f"the schema at {location} is wrong: {error}"
        return OperatorRecord(operator_name(record), text, location, problem, record)
    problem = ""
    if is_of_abi_1 and not _is_of_abi_1(schema):
        problem = f"the schema of {schema.name} at {location} has a form that plugin ABI 1 lacks"
    elif deduced and deduced != schema.signature:
        problem = (
            f"the kernel of {schema.name} at {location} contradicts its schema: "
            f"the schema means {schema.signature}, and the kernel is {deduced}"
        )
    takes = None if is_of_abi_1 else parameter_types(schema)
    return OperatorRecord(
        schema.name, str(schema), location, problem, record, meaning_of(schema), takes
    )


def _split(record: str) -> tuple[str, str]:
    """The schema, and what follows it. An `@` within a default's quotes is part of the schema."""
    text = record.removeprefix(_OPERATOR)
    quote = ""
    for index, char in enumerate(text):
        if char == quote:
            quote = ""
        elif not quote and char in QUOTES:
            quote = char
        elif not quote and char == "@":
            return text[:index], text[index + 1 :]
    schema, _, rest = text.partition("@")  # a quote is never closed, which the parser will say
    return schema, rest


def _is_of_abi_1(schema: Schema) -> bool:
    if len(schema.results) > 1 or any(parameter.optional for parameter in schema.parameters):
        return False
    kinds = [parameter.type for parameter in schema.parameters]
    return all(map(_is_kind_of_abi_1, (*kinds, *schema.results)))


def _is_kind_of_abi_1(kind: Kind) -> bool:
    if isinstance(kind, Array):
        is_named = all(isinstance(extent, Dimension) for extent in kind.dimensions)
        return is_named and not (kind.strided or kind.leading) and _is_kind_of_abi_1(kind.element)
    if isinstance(kind, Primitive):
        return not kind.is_complex and kind.name != "bf16"
    return isinstance(kind, Type)
