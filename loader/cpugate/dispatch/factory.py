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
        name = fields["name"]
        attributes = fields.get("attributes", {})
        location = fields.get("location")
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
            classes = _declared_classes(container)
            makers = {name: _maker(name, cls) for name, cls in classes.items()}
            _factories[container] = OpFactory(makers)
        return _factories[container]


def _declared_classes(container: type | ModuleType) -> dict[str, type]:
    classes: dict[str, type] = {}
    for cls in _nested_classes(container, set()):
        name = vars(cls).get(DECLARED_NAME)  # its own, and not a base class's
        if not name:
            continue
        if name in classes:
            both = f"{classes[name].__qualname__} and {cls.__qualname__}"
            raise SchemaError(f"{both} are both declared as {name}")
        classes[name] = cls
    return classes


def _nested_classes(container: type | ModuleType, seen: set[type]) -> Iterator[type]:
    home = container.__name__ if isinstance(container, ModuleType) else container.__module__
    for value in list(vars(container).values()):
        if not isinstance(value, type) or value in seen:
            continue
        # Include classes from the package's submodules, but not those imported from elsewhere.
        if f"{value.__module__}.".startswith(f"{home}."):
            seen.add(value)
            yield value
            yield from _nested_classes(value, seen)


def _maker(name: str, cls: type) -> Callable[..., object]:
    """What builds an operator from its attributes: the static `create`, or else the class."""

    def refusal(fault: str) -> SchemaError:
        return SchemaError(f"{cls.__qualname__}, declared as {name}, {fault}")

    if cls.__name__.startswith("_"):
        raise refusal("is private")
    if not issubclass(cls, Op):
        raise refusal("is no subclass of cpugate.Op")
    maker: Callable[..., object]
    create = inspect.getattr_static(cls, "create", None)
    if isinstance(create, staticmethod):
        maker = create.__func__
        unnamed = _positional_only(maker)
    elif create is not None:
        raise refusal("has a `create` that is not a static method")
    elif inspect.isabstract(cls):
        raise refusal("can't be constructed: it is abstract, and has no `create`")
    else:
        maker = cls
        unnamed = _positional_only(cls.__init__)[1:]  # the first is `self`
    if unnamed:
        raise refusal(f"can't be constructed: attributes come by name, and {unnamed[0]!r} can't")
    return maker


def _positional_only(function: Callable[..., object]) -> list[str]:
    """The parameters that must be given, and can't be given by name."""
    names = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY and parameter.default is parameter.empty:
            names.append(parameter.name)
    return names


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
    subject = f"the external form of {fields['name']}"
    if isinstance(fields.get("location"), str):
        subject = f"{fields['location']}: {subject}"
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
