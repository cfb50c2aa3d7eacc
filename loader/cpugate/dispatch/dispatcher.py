"""Choose among an operator's kernels, for the calls that the C fast path can't handle."""

from __future__ import annotations

from cpugate import _native
from cpugate._lock import LOCK
from cpugate.errors import IncompatibleError, KernelError

TYPE_CHECKING = False
if TYPE_CHECKING:
    import inspect
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any, Protocol

    from cpugate.cpu.target import Target
    from cpugate.types import Schema

    Kernel = Callable[..., Any]

    class Build(Protocol):
        """A native build that this CPU can run, as discovery found it."""

        key: str
        needs: frozenset[str]

        def open(self) -> tuple[int, int, int] | None:
            """The kernel's function, data and flags; None if it can't be loaded after all."""


OVERRIDE, REFERENCE = "override", "reference"


class _Hooks:
    """Set by `routing`, which is imported only by programs that use a limit or an observer."""

    def __init__(self) -> None:
        self.observers: tuple[Any, ...] = ()  # outermost first
        self.current_cap: Callable[[], Target | None] = lambda: None


hooks = _Hooks()


class Dispatcher:
    def __init__(
        self,
        name: str,
        schema: Schema | str,
        binder: _native.Binder,
        builds: Sequence[Build],
        next_source: Callable[[], Sequence[Build]],
        explain: Callable[[Target | None], str],
    ) -> None:
        """`builds` are best first. If none of them loads, `next_source` gives more to try.

        `explain` returns the error message if no build can run. It gets the active `limit`, if any.
        """
        self.name, self.short_name = name, name.partition("::")[2]
        self._schema, self._binder = schema, binder
        self.operator = _native.Operator(self)
        self._builds, self._next_source, self._explain = list(builds), next_source, explain
        self._opened: dict[Build, Kernel | None] = {}
        self._overrides: list[Kernel] = []
        self._reference: Kernel | None = None
        self._direct: Kernel | None = None

    @property
    def schema(self) -> Schema:
        """Parsed at its first use, since a plain call needs only the binder."""
        if isinstance(self._schema, str):
            with LOCK:  # or a fork could leave the child with half an import
                from cpugate.types.parser import parse_schema
            self._schema = parse_schema(str(self._schema))
        return self._schema

    @property
    def kernels(self) -> dict[str, Kernel]:
        return dict(self._route())

    @property
    def key(self) -> str:
        return next(self._route())[0]

    def set_reference(self, function: Kernel) -> None:
        self._reference = self._checked(REFERENCE, function)

    def override(self, function: Kernel) -> _Override:
        return _Override(self, self._checked(OVERRIDE, function))

    def _checked(self, key: str, function: Kernel) -> Kernel:
        from cpugate.dispatch.python_kernel import PythonKernel

        return PythonKernel(self.schema, key, function)

    def _route(self) -> Iterator[tuple[str, Kernel]]:
        """The kernels that may run, best first. Builds are opened lazily."""
        cap, found = hooks.current_cap(), False
        for kernel in self._overrides[-1:]:
            found = True
            yield OVERRIDE, kernel
        for build in self._candidates():
            native = None if cap and not build.needs <= cap.features else self._open(build)
            if native:
                found = True
                yield build.key, native
        if self._reference:
            yield REFERENCE, self._reference
        elif not found:
            raise IncompatibleError(self._explain(cap))

    def _candidates(self) -> Iterator[Build]:
        for build in self._builds:  # the list may grow during the loop
            yield build
            if self._opened.get(build, True) is None:
                with LOCK:
                    if not self._not_failed():
                        self._builds += self._next_source()

    def _not_failed(self) -> list[Build]:
        return [build for build in self._builds if self._opened.get(build, True)]

    def _open(self, build: Build) -> Kernel | None:
        if build not in self._opened:
            with LOCK:
                if build not in self._opened:
                    entry = build.open()
                    self._opened[build] = entry and _native.Kernel(self._binder, build.key, *entry)
                    self._choose_direct()
        return self._opened[build]

    def _choose_direct(self) -> None:
        best = [] if self._overrides else self._not_failed()[:1]
        self._direct = self._opened.get(best[0]) if best else None
        self.operator._set_direct(self._direct)

    def _call(self, /, *args: object, **keywords: object) -> Any:
        return self._run(None, args, keywords)

    def _call_after_decline(self, /, *args: object, **keywords: object) -> Any:
        return self._run(self._direct, args, keywords)

    def _run(
        self, declined: Kernel | None, args: tuple[object, ...], keywords: dict[str, object]
    ) -> Any:
        keys = []
        for key, kernel in self._route():
            keys.append(key)
            if kernel is not declined:
                result = self._attempt(key, kernel, args, keywords)
                if result is not NotImplemented:
                    return result
        raise KernelError(f"{self.name}: every kernel declined the call ({', '.join(keys)})")

    def _attempt(
        self, key: str, kernel: Kernel, args: tuple[object, ...], keywords: dict[str, object]
    ) -> Any:
        if not hooks.observers:
            return kernel(*args, **keywords)
        from cpugate.dispatch.observed_call import observed

        return observed(
            hooks.observers,
            self.schema,
            key,
            lambda: kernel(*args, **keywords),
            lambda: self._binder.check(*args, **keywords),
        )

    def _reduce(self) -> tuple[object, ...]:
        return public_operator, (self.name,)

    @property
    def documentation(self) -> str:
        keys = [build.key for build in self._not_failed()] + [REFERENCE] * bool(self._reference)
        return f"{self._schema}\n\nKernels: {', '.join(keys)}"

    @property
    def signature(self) -> inspect.Signature:
        from inspect import Parameter, Signature
        from keyword import iskeyword

        parameters = self.schema.parameters
        # A parameter named like a keyword (`lambda`), and all before it, are positional-only.
        last = max((at for at, each in enumerate(parameters) if iskeyword(each.name)), default=-1)
        return Signature(
            [
                Parameter(
                    each.name,
                    Parameter.POSITIONAL_OR_KEYWORD if at > last else Parameter.POSITIONAL_ONLY,
                    default=each.default.value if each.default else Parameter.empty,
                )
                for at, each in enumerate(parameters)
            ]
        )

    def __repr__(self) -> str:
        return f"<operator {self._schema}>"


class _Override:
    """Activates an override for all threads within a `with` block."""

    def __init__(self, dispatcher: Dispatcher, kernel: Kernel) -> None:
        self._dispatcher, self._kernel = dispatcher, kernel

    def __enter__(self) -> None:
        with LOCK:
            self._dispatcher._overrides.append(self._kernel)
            self._dispatcher._choose_direct()

    def __exit__(self, *exception: object) -> None:
        with LOCK:
            self._dispatcher._overrides.remove(self._kernel)
            self._dispatcher._choose_direct()


def public_operator(name: str) -> Any:
    """The operator as a user finds it, through `cpugate.ops`. Pickles name this function."""
    import cpugate

    namespace, _, short_name = name.partition("::")
    return getattr(getattr(cpugate.ops, namespace), short_name)
