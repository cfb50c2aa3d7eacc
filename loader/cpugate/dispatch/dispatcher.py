"""Choose among an operator's kernels, for the calls that the C fast path can't handle."""

from __future__ import annotations

from cpugate import _native
from cpugate._lock import LOCK
from cpugate.errors import ArgumentError, IncompatibleError, KernelError

TYPE_CHECKING = False
if TYPE_CHECKING:
    import inspect
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any, Protocol

    from cpugate.cpu.target import Target
    from cpugate.dispatch.pins import Pin
    from cpugate.types import Schema

    Kernel = Callable[..., Any]

    class Build(Protocol):
        """A native build that this CPU can run, as discovery found it."""

        key: str
        path: str
        plugin: str  # the same for all builds of one plugin
        needs: frozenset[str]

        def open(self) -> tuple[tuple[int, int, int], ...] | None:
            """Each overload's function, data and flags; None if it can't be loaded after all."""

    class Sources(Protocol):
        def more_builds(self, have_all_failed: bool) -> Sequence[Build]:
            """The builds that come after those given so far."""

        def explain(self, cap: Target | None) -> str:
            """The error's message if no build can run. `cap` is the active `limit`, if any."""


# The keys of the two kinds of Python kernel.
OVERRIDE = "override"
REFERENCE = "reference"


class _Hooks:
    """Set by `routing`, which is imported only by programs that use a limit, observer or pin."""

    def __init__(self) -> None:
        self.observers: tuple[Any, ...] = ()  # outermost first
        self.current_cap: Callable[[], Target | None] = lambda: None
        self.pin: Pin | None = None


hooks = _Hooks()


class Dispatcher:
    def __init__(
        self,
        name: str,
        schemas: Sequence[Schema | str],
        overloads: _native.Overloads,
        builds: Sequence[Build],
        sources: Sources,
        doc: str = "",
    ) -> None:
        """`schemas` are in the order of `overloads`, and `builds` are best first."""
        self.name = name
        self.short_name = name.partition("::")[2]
        self.operator = _native.Operator(self)
        self.doc = doc
        self._texts = list(map(str, schemas))
        self._schemas: tuple[Schema, ...] = ()
        self._may_take_handles = any("handle<" in text for text in self._texts)
        self._overloads = overloads
        self._builds = list(builds)
        self._sources = sources
        self._has_all_builds = False  # all that it needs for as long as one of them loads
        self._opened: dict[Build, Kernel | None] = {}  # None for a build that failed to load
        self._overrides: list[Kernel] = []  # the last one is in force
        self._reference: Kernel | None = None
        self._direct: Kernel | None = None  # the kernel that C calls without asking us

    @property
    def schemas(self) -> tuple[Schema, ...]:
        """Parsed at their first use, since a plain call needs only the binders."""
        if not self._schemas:
            with LOCK:  # or a fork could leave the child with half an import
                from cpugate.types.parser import parse_schema
            self._schemas = tuple(map(parse_schema, self._texts))
        return self._schemas

    @property
    def schema(self) -> Schema:
        return self.schemas[0]

    @property
    def kernels(self) -> dict[str, Kernel]:
        return dict(self._route(self._overrides[-1:]))

    @property
    def key(self) -> str:
        key, _ = next(self._route(self._overrides[-1:]))
        return key

    def set_reference(self, function: Kernel) -> None:
        self._reference = self._checked(REFERENCE, function)

    def override(self, function: Kernel) -> _Override:
        return _Override(self, self._checked(OVERRIDE, function))

    def call_next(self, /, *args: object, **keywords: object) -> Any:
        """Call the kernel that an override would have declined to."""
        return self._run([], None, args, keywords)

    def pin_for(self, key: str) -> Pin:
        from cpugate.dispatch.pins import Pin

        for build in self._builds:
            if build.key == key:
                return Pin(frozenset([build.plugin]), build)
        return Pin(frozenset(build.plugin for build in self._builds), None)

    def _checked(self, key: str, function: Kernel) -> Kernel:
        from cpugate.dispatch.python_kernel import PythonKernel

        return PythonKernel(self.schemas, self._overloads, key, function, key == OVERRIDE)

    def _route(self, overrides: list[Kernel]) -> Iterator[tuple[str, Kernel]]:
        """The kernels that may run, best first. Builds are opened lazily."""
        cap = hooks.current_cap()
        pin = hooks.pin
        found = bool(overrides)
        for kernel in overrides:
            yield OVERRIDE, kernel
        builds = self._candidates()
        for build in pin.route(builds, self._reference is not None) if pin else builds:
            if cap and not build.needs <= cap.features:
                continue
            native = self._open(build)
            if native:
                found = True
                yield build.key, native
        if self._reference:
            yield REFERENCE, self._reference
        elif not found and pin and pin.build and self._not_failed():
            raise IncompatibleError(f"{self.name} is not in {pin.build.path}, the build under test")
        elif not found:
            raise IncompatibleError(self._sources.explain(cap))

    def _route_to(self, maker: str, overrides: list[Kernel]) -> Iterator[tuple[str, Kernel]]:
        """Only the kernel that made a handle knows its layout, so no limit holds for this call."""
        for kernel in overrides:
            yield OVERRIDE, kernel
        if maker == REFERENCE and self._reference:
            yield REFERENCE, self._reference
            return
        build = next((build for build in self._candidates() if build.path == maker), None)
        native = self._open(build) if build else None
        if not (build and native):
            raise ArgumentError(f"{self.name}: the handle is of {maker}, which lacks this operator")
        yield build.key, native

    def _candidates(self) -> Iterator[Build]:
        """The builds. Later sources are looked at only if a call gets past the first ones."""
        for known, build in enumerate(self._builds, 1):  # the list may grow during the loop
            yield build
            if known == len(self._builds):
                self._find_more(known)

    def _find_more(self, known: int) -> None:
        have_all_failed = not self._not_failed()
        if have_all_failed or not self._has_all_builds:
            with LOCK:
                if known == len(self._builds):  # another thread may have found them meanwhile
                    self._builds += self._sources.more_builds(have_all_failed)
                    self._has_all_builds = True

    def _has_failed(self, build: Build) -> bool:
        return build in self._opened and self._opened[build] is None

    def _not_failed(self) -> list[Build]:
        return [build for build in self._builds if not self._has_failed(build)]

    def _open(self, build: Build) -> Kernel | None:
        if build not in self._opened:
            with LOCK:
                if build not in self._opened:  # another thread may have opened it meanwhile
                    kernel = None
                    if entries := build.open():
                        kernel = _native.Kernel(self._overloads, build.key, build.path, entries)
                    self._opened[build] = kernel
                    self._choose_direct()
        return self._opened[build]

    def _choose_direct(self) -> None:
        """C may call the best build by itself once that is open, unless an override hides it."""
        builds = self._not_failed()
        if builds and not self._overrides:
            self._direct = self._opened.get(builds[0])
        else:
            self._direct = None
        self.operator._set_direct(self._direct)

    # native/callables.c calls `_call`, `_call_after_decline` and `_reduce` by name.

    def _call(self, /, *args: object, **keywords: object) -> Any:
        # A slice, since another thread may empty the list.
        return self._run(self._overrides[-1:], None, args, keywords)

    def _call_after_decline(self, /, *args: object, **keywords: object) -> Any:
        return self._run(self._overrides[-1:], self._direct, args, keywords)

    def _run(
        self,
        overrides: list[Kernel],
        declined: Kernel | None,
        args: tuple[object, ...],
        keywords: dict[str, object],
    ) -> Any:
        handle = _first_handle(args, keywords) if self._may_take_handles else None
        if handle:
            self._overloads.check(*args, **keywords)  # it may stand where no handle belongs
        keys = []
        route = self._route_to(handle._maker, overrides) if handle else self._route(overrides)
        for key, kernel in route:
            keys.append(key)
            if kernel is declined:
                continue
            if hooks.observers:
                result = self._observed(key, kernel, args, keywords)
            else:
                result = kernel(*args, **keywords)
            if result is not NotImplemented:
                return result
        raise KernelError(f"{self.name}: every kernel declined the call ({', '.join(keys)})")

    def _observed(
        self, key: str, kernel: Kernel, args: tuple[object, ...], keywords: dict[str, object]
    ) -> Any:
        from cpugate.dispatch.observed_call import observed

        def checked() -> tuple[int, tuple[Any, ...]]:
            return self._overloads.check(*args, **keywords)

        index = checked()[0] if len(self._texts) > 1 else 0
        return observed(
            hooks.observers,
            self.schemas[index],
            key,
            lambda: kernel(*args, **keywords),
            lambda: checked()[1],
        )

    def _reduce(self) -> tuple[object, ...]:
        """An operator is pickled as its public path, such as `cpugate.ops:simd.dot`."""
        from pkgutil import resolve_name

        return resolve_name, ("cpugate.ops:" + self.name.replace("::", "."),)

    @property
    def documentation(self) -> str:
        keys = [build.key for build in self._not_failed()]
        if self._reference:
            keys.append(REFERENCE)
        paragraphs = ["\n".join(self._texts), self.doc, f"Kernels: {', '.join(keys)}"]
        return "\n\n".join(filter(None, paragraphs))

    @property
    def signature(self) -> inspect.Signature:
        from cpugate.dispatch.introspection import common_signature

        return common_signature(self.schemas)

    def __repr__(self) -> str:
        return f"<operator {' | '.join(self._texts)}>"


def _first_handle(args: tuple[object, ...], keywords: dict[str, object]) -> _native.Handle | None:
    for argument in (*args, *keywords.values()):
        if type(argument) is _native.Handle:
            return argument
    return None


class _Override:
    """Activates an override for all threads within a `with` block."""

    def __init__(self, dispatcher: Dispatcher, kernel: Kernel) -> None:
        self._dispatcher = dispatcher
        self._kernel = kernel

    def __enter__(self) -> None:
        with LOCK:
            self._dispatcher._overrides.append(self._kernel)
            self._dispatcher._choose_direct()

    def __exit__(self, *exception: object) -> None:
        with LOCK:
            self._dispatcher._overrides.remove(self._kernel)
            self._dispatcher._choose_direct()


def public_operator(name: str) -> Any:
    """The operator as a user finds it, through `cpugate.ops`.

    Pickles from releases 0.1 and 0.2 name this function, so it must stay in this module.
    """
    import cpugate

    namespace, _, short_name = name.partition("::")
    return getattr(getattr(cpugate.ops, namespace), short_name)
