"""Type stubs, from which mypy and editors know each operator."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator, Sequence
from keyword import iskeyword
from pathlib import Path
from typing import TYPE_CHECKING

import cpugate
from cpugate._files import cause
from cpugate.discovery.listing import Listed
from cpugate.dispatch.introspection import signature_of
from cpugate.errors import ConfigError, SchemaError
from cpugate.types import Pointer, Primitive, Schema, Type, parse_schema
from cpugate.types.base import long_name
from cpugate.types.schema import Array, Handle, Parameter, Text

if TYPE_CHECKING:
    from cpugate.types.schema import Kind

_MARK = "# Written by `cpugate ops --stubs`.\n"
# Every name here begins with an underscore, since a namespace may have any other.
_HEAD = """\
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false, reportIncompatibleMethodOverride=false
import builtins as _b
import typing as _t

import numpy as _np
import numpy.typing as _npt
from typing_extensions import Buffer as _Buffer

from cpugate._native import Handle as _Handle
from cpugate._native import Operator as _Operator

class _Tensor(_t.Protocol):
    def __dlpack__(self, /, *args: _t.Any, **keywords: _t.Any) -> _t.Any: ...

_Array: _t.TypeAlias = _Buffer | _Tensor
"""


def write_stubs(operators: Sequence[Listed], folder: str) -> list[Path]:
    """Into `folder`/cpugate. A checker takes `ops.pyi` from there only beside an `__init__.pyi`."""
    package = Path(folder, "cpugate")
    if (package / "__init__.py").exists():
        raise ConfigError(f"{package} is a package; name a folder for stubs alone, such as typings")
    texts = {package / "__init__.pyi": _package_stub(), package / "ops.pyi": _ops_stub(operators)}
    try:
        package.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(_MARK + text, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"can't write the stubs to {package}: {cause(error)}") from None
    return list(texts)


def _package_stub() -> str:
    """The imports that the real package shows to a checker."""
    tree = ast.parse(inspect.getsource(cpugate))
    checked = next(node for node in tree.body if isinstance(node, ast.If))
    lines = [ast.unparse(node) for node in checked.body]
    return "\n".join([*lines, "", "__version__: str", f"__all__ = {cpugate.__all__!r}", ""])


def _ops_stub(operators: Sequence[Listed]) -> str:
    blocks = [_HEAD]
    members: dict[str, list[str]] = {}  # by namespace
    handles: set[str] = set()
    for number, listed in enumerate(operators):
        namespace, _, name = listed.name.partition("::")
        schemas = _schemas_of(listed)
        if not schemas or iskeyword(namespace) or iskeyword(name):
            continue  # no Python code could name it
        handles.update(_handle_names(schemas))
        class_name = f"_{name}_{number}"
        blocks.append(_operator_class(class_name, schemas, listed.doc))
        members.setdefault(namespace, []).append(f"    {name}: {class_name}\n")
    blocks += [f"class _Handle_{name}(_Handle): ...\n" for name in sorted(handles)]
    for namespace, lines in members.items():
        blocks.append(f"class _Namespace_{namespace}:\n{''.join(lines)}")
        blocks.append(f"{namespace}: _Namespace_{namespace}\n")
    return "\n".join(blocks)


def _schemas_of(listed: Listed) -> list[Schema]:
    try:
        return list(map(parse_schema, listed.schemas))
    except SchemaError:
        return []  # `cpugate ops` shows what is wrong with it


def _handle_names(schemas: Sequence[Schema]) -> Iterator[str]:
    for schema in schemas:
        for kind in (*(parameter.type for parameter in schema.parameters), *schema.results):
            if isinstance(kind, Handle):
                yield kind.name


def _operator_class(class_name: str, schemas: Sequence[Schema], doc: str) -> str:
    docstring = repr("\n\n".join(filter(None, ["\n".join(map(str, schemas)), doc])))
    calls = [_call(schema, is_exact=False) for schema in schemas]
    if len(schemas) > 1:
        # An ndarray's elements tell which overload takes it. Those of other arrays are not known.
        exact = [_call(schema, is_exact=True) for schema in schemas]
        loose = [_call(schema, is_exact=False, knows_elements=False) for schema in schemas]
        calls = list(dict.fromkeys(exact + loose))
    decorator = "@_t.overload\n" if len(calls) > 1 else ""
    methods = [f"{decorator}{call}:\n    {docstring}\n" for call in calls]
    body = textwrap.indent(f"{docstring}\n{''.join(methods)}", "    ")
    return f"class {class_name}(_Operator):\n{body}"


def _call(schema: Schema, is_exact: bool, knows_elements: bool = True) -> str:
    kinds = [parameter.kind for parameter in signature_of(schema).parameters.values()]
    texts = [_parameter(parameter, is_exact) for parameter in schema.parameters]
    texts.insert(kinds.count(inspect.Parameter.POSITIONAL_ONLY), "/")
    results = [_result_type(kind, knows_elements) for kind in schema.results]
    result = f"_b.tuple[{', '.join(results)}]" if len(results) > 1 else "".join(results)
    return f"def __call__(__self, {', '.join(texts)}) -> {result or None}"


def _parameter(parameter: Parameter, is_exact: bool) -> str:
    kind = parameter.type
    if isinstance(kind, Array):
        annotation = _ndarray(kind.element) if is_exact else "_Array"
    else:
        annotation = _argument_type(kind)
    if parameter.optional:
        annotation += " | None"
    name = f"{parameter.name}_" if iskeyword(parameter.name) else parameter.name
    if not parameter.default:
        return f"{name}: {annotation}"
    default = repr(parameter.shown_default)
    is_literal = isinstance(parameter.shown_default, str) or not (
        "inf" in default or "nan" in default
    )
    return f"{name}: {annotation} = {default if is_literal else '...'}"


def _argument_type(kind: Kind) -> str:
    """NumPy's numbers are taken too, and are no subclasses of Python's."""
    plain = _plain_type(kind)
    return {
        "_b.bool": "_b.bool | _np.bool_",
        "_b.int": "_t.SupportsIndex",
        "_b.float": "_t.SupportsFloat",
        "_b.complex": "_b.complex | _t.SupportsComplex | _t.SupportsFloat",
    }.get(plain, plain)


def _result_type(kind: Kind, knows_elements: bool) -> str:
    if isinstance(kind, Array):
        return _ndarray(kind.element) if knows_elements else "_npt.NDArray[_t.Any]"
    if isinstance(kind, Pointer):
        return "_b.tuple[_b.int, _b.int]" if kind.to_bits else "_b.int | None"
    return _plain_type(kind)


def _plain_type(kind: Kind) -> str:
    if isinstance(kind, Text):
        return "_b.str"
    if isinstance(kind, Handle):
        return f"_Handle_{kind.name}"
    lowered = kind.lowered if isinstance(kind, Type) else kind
    if not isinstance(lowered, Primitive):
        return "_t.Any"  # a struct or a pointer, which has many spellings
    if lowered.is_integer:
        return "_b.bool" if lowered.name == "u1" else "_b.int"
    return "_b.complex" if lowered.is_complex else "_b.float"


def _ndarray(element: Type) -> str:
    lowered = element.lowered
    if not isinstance(lowered, Primitive) or lowered.name == "bf16":
        return "_npt.NDArray[_t.Any]"
    if lowered.name == "u1":
        return "_npt.NDArray[_np.bool_]"
    return f"_npt.NDArray[_np.{long_name(lowered)}]"
