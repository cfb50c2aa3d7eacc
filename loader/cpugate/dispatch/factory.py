"""Factories, which build declared operators from their external form."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from cpugate._lock import LOCK
from cpugate.dispatch.declared import DECLARED_NAME, EXTERNAL_VERSION, Op
from cpugate.errors import SchemaError, unknown_name

_FIELDS: dict[str, type] = {"version": int, "name": str, "attributes": dict, "location": str}


class OpFactory:
    def __init__(self, makers: Mapping[str, Callable[..., object]]) -> None:
        self._makers = makers

    def __call__(self, form: Mapping[str, Any] | str | bytes) -> Op | None:
        """The operator, or None if its name is not one of this factory's."""
        fields = _read_form(form)
        name, attributes, location = (
            fields["name"],
            fields.get("attributes", {}),
            fields.get("location"),
        )
        if name not in self._makers:
            return None
        try:
            op = self._makers[name](**copy.deepcopy(attributes))
            if not isinstance(op, Op):
                raise TypeError(f"`create` returned {type(op).__name__}, which is no cpugate.Op")
        except Exception as error:
            place = f"{location}: " if location else ""
            raise SchemaError(f"{place}{name} can't be built: {error}") from error
        vars(op)["location"] = location
        if op.name == name:  # otherwise `create` returned another operator: keep its attributes
            vars(op)["attributes"] = copy.deepcopy(attributes)
        return op

    def __or__(self, other: OpFactory) -> OpFactory:
        """A factory that asks this one first."""
        return OpFactory({**other._makers, **self._makers})


_factories: WeakKeyDictionary[type | ModuleType, OpFactory] = WeakKeyDictionary()


def op_factory(container: type | ModuleType) -> OpFactory:
    """Get the factory of the operator classes that are declared in a class or a module.

    Args:
        container: The class or module. Nested classes are searched too.

    Returns:
        A callable that takes an operator's external form, and gives an `Op`, or None if the name
        is not one of its own. The same container always gives the same factory.

    Raises:
        SchemaError: Two classes have one name, or one can't be built from attributes.
    """
    if not isinstance(container, type | ModuleType):
        raise SchemaError(f"a factory is made from a class or a module, not from {container!r}")
    with LOCK:
        if container not in _factories:
            classes: dict[str, type] = {}
            for cls in _nested_classes(container, set()):
                name = vars(cls).get(DECLARED_NAME)
                if name and classes.setdefault(name, cls) is not cls:
                    both = f"{classes[name].__qualname__} and {cls.__qualname__}"
                    raise SchemaError(f"{both} are both declared as {name}")
            _factories[container] = OpFactory({n: _maker(n, cls) for n, cls in classes.items()})
        return _factories[container]


def _nested_classes(container: type | ModuleType, seen: set[type]) -> Iterator[type]:
    home = container.__name__ if isinstance(container, ModuleType) else container.__module__
    for value in list(vars(container).values()):
        # Include classes from the package's submodules, but not those imported from elsewhere.
        if (
            isinstance(value, type)
            and value not in seen
            and f"{value.__module__}.".startswith(f"{home}.")
        ):
            seen.add(value)
            yield value
            yield from _nested_classes(value, seen)


def _maker(name: str, cls: type) -> Callable[..., object]:
    create = inspect.getattr_static(cls, "create", None)
    maker: Callable[..., object] = create.__func__ if isinstance(create, staticmethod) else cls
    if cls.__name__.startswith("_"):
        fault = "is private"
    elif not issubclass(cls, Op):
        fault = "is no subclass of cpugate.Op"
    elif create is not None and maker is cls:
        fault = "has a `create` that is not a static method"
    elif maker is cls and inspect.isabstract(cls):
        fault = "can't be constructed: it is abstract, and has no `create`"
    elif unnamed := _positional_only(cls.__init__ if maker is cls else maker)[maker is cls :]:
        fault = f"can't be constructed: attributes come by name, and {unnamed[0]!r} can't"
    else:
        return maker
    raise SchemaError(f"{cls.__qualname__}, declared as {name}, {fault}")


def _positional_only(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY and p.default is p.empty]


def _read_form(form: object) -> dict[str, Any]:
    if isinstance(form, str | bytes):
        try:
            form = json.loads(form)
        except (ValueError, RecursionError) as error:
            raise SchemaError(
                f"an operator's external form is JSON, and this is not: {error}"
            ) from None
    if not isinstance(form, Mapping) or form.get("name") is None:
        raise SchemaError("an operator's external form is an object with a 'name'")
    fields = {key: value for key, value in form.items() if value is not None}
    subject = f"{fields['location']}: " if isinstance(fields.get("location"), str) else ""
    subject += f"the external form of {fields['name']}"
    if fields.get("version", EXTERNAL_VERSION) != EXTERNAL_VERSION:
        raise SchemaError(
            f"{subject} has version {fields['version']!r}, and cpugate reads {EXTERNAL_VERSION}"
        )
    for key, value in fields.items():
        if key not in _FIELDS:
            raise SchemaError(f"{subject} has an {unknown_name('key', str(key), _FIELDS)}")
        if not isinstance(value, _FIELDS[key]):
            raise SchemaError(f"{subject}: {key!r} must be of type {_FIELDS[key].__name__}")
    return fields
