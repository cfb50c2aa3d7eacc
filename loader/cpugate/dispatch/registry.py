"""The operators in use, and the references that Python classes have declared.

Callers must hold `LOCK`.
"""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate.errors import SchemaError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cpugate.dispatch.dispatcher import Dispatcher
    from cpugate.types import Schema


class Declaration(Frozen):
    schemas: tuple[Schema, ...]  # in the order in which a call tries them
    reference: Callable[..., Any] | None
    owner: str  # the class's full name
    location: str
    doc: str = ""


declarations: dict[str, Declaration] = {}
declared_namespaces: set[str] = set()
dispatchers: dict[str, Dispatcher] = {}
_locations: dict[str, str] = {}  # where the schema of each operator in use was written


def add_declaration(declaration: Declaration) -> None:
    name = declaration.schemas[0].name
    earlier = declarations.get(name)
    # A reloaded module or a notebook's cell declares the same class again.
    if earlier and earlier.owner != declaration.owner:
        _require_same(declaration, earlier.schemas, earlier.location)
        if not declaration.reference:
            return
        if earlier.reference:
            raise SchemaError(
                f"{name} has two references: {earlier.owner} at {earlier.location}, "
                f"and {declaration.owner} at {declaration.location}"
            )
    if name in dispatchers:
        _attach(declaration, dispatchers[name], _locations[name])
    declarations[name] = declaration
    declared_namespaces.add(name.partition("::")[0])


def add_dispatcher(dispatcher: Dispatcher, location: str) -> None:
    if dispatcher.name in declarations:
        _attach(declarations[dispatcher.name], dispatcher, location)
    dispatchers[dispatcher.name] = dispatcher
    _locations[dispatcher.name] = location


def _attach(declaration: Declaration, dispatcher: Dispatcher, location: str) -> None:
    _require_same(declaration, dispatcher.schemas, location)
    dispatcher.doc = dispatcher.doc or declaration.doc
    if declaration.reference:
        dispatcher.set_reference(declaration.reference)


def _require_same(declaration: Declaration, schemas: tuple[Schema, ...], location: str) -> None:
    if declaration.schemas != schemas:
        theirs = " | ".join(map(str, schemas))
        ours = " | ".join(map(str, declaration.schemas))
        raise SchemaError(
            f"{schemas[0].name} has two different signatures: {theirs} at {location}, "
            f"and {ours} at {declaration.location}"
        )
