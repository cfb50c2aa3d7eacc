"""A plugin's records: `CPUGATE_ABI=1`, and `CPUGATE_OP=SCHEMA@SIGNATURE@FILE:LINE`."""

from __future__ import annotations

from cpugate._text import parse_version
from cpugate.errors import SchemaError
from cpugate.stamp.facts import PLUGIN_ABI, OperatorRecord
from cpugate.types.parser import parse_schema

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_ABI, _OPERATOR = "CPUGATE_ABI=", "CPUGATE_OP="
PLUGIN_RECORDS = (_ABI, _OPERATOR)
MAX_OPERATORS = 10_000


def operator_name(record: str) -> str:
    """The name in a record, found without parsing its schema."""
    return "".join(record.removeprefix(_OPERATOR).partition("@")[0].partition("(")[0].split())


def operator_names(records: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(operator_name(r) for r in records if r.startswith(_OPERATOR)))


def read_plugin(records: Sequence[str]) -> tuple[int, tuple[OperatorRecord, ...]]:
    """The plugin's ABI version, or 0 for a plain library, and its operators."""
    distinct = dict.fromkeys(record for record in records if record.startswith(PLUGIN_RECORDS))
    versions = [parse_version(r[len(_ABI) :])[:1] for r in distinct if r.startswith(_ABI)]
    abi = max((version[0] if version else PLUGIN_ABI + 1 for version in versions), default=0)
    listed = [record for record in distinct if record.startswith(_OPERATOR)]
    if len(listed) > MAX_OPERATORS:
        return abi, (
            OperatorRecord("", "", "", f"more than the limit of {MAX_OPERATORS} operators"),
        )
    operators = map(read_operator, listed)
    return abi, tuple(sorted(operators, key=lambda each: (each.name, each.location)))


def read_operator(record: str) -> OperatorRecord:
    text, _, rest = record.removeprefix(_OPERATOR).partition("@")
    deduced, _, location = rest.partition("@")
    try:
        schema = parse_schema(text)
    except SchemaError as error:
        problem = f"the schema at {location} is wrong: {error}"
        return OperatorRecord(operator_name(record), text, location, problem, record)
    problem = ""
    if deduced and deduced != schema.signature:
        problem = (
            f"the kernel of {schema.name} at {location} contradicts its schema: "
            f"the schema means {schema.signature}, and the kernel is {deduced}"
        )
    return OperatorRecord(schema.name, str(schema), location, problem, record)
