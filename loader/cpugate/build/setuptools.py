"""Several CPU builds from one setuptools extension.

Every setuptools build in the environment imports this module, so keep its imports few.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from setuptools import Distribution, Extension

__all__ = ["MultiExtension", "MultiLibrary", "multi_build"]


class MultiExtension(Extension):
    """An extension module that is built once for each target, and imported as usual.

    It takes `Extension`'s arguments, and `targets` as `multi_build` does.
    """

    def __init__(
        self, name: str, sources: Iterable[str], *args: Any, targets: Sequence[str] = (), **kw: Any
    ) -> None:
        super().__init__(name, sources, *args, **kw)
        multi_build([self], targets=targets)


class MultiLibrary(MultiExtension):
    """A plugin or a plain library, not a module: `pkg.ops` makes `pkg/ops.<target>.so`."""

    cpugate_is_library = True


def multi_build(extensions: Iterable[Extension], *, targets: Sequence[str] = ()) -> list[Extension]:
    """Build extensions once for each target, such as those that `cythonize` has made.

    Args:
        extensions: The extensions. They are marked in place.
        targets: Named CPUs, of any architectures. The default is the compiler's levels.

    Returns:
        The same extensions, as a list for `ext_modules`.

    Raises:
        TypeError: `targets` is one string, not a list.
    """
    if isinstance(targets, str):
        raise TypeError(f"targets is a list of names: write targets=[{targets!r}]")
    marked = list(extensions)
    for extension in marked:
        vars(extension)["cpugate_targets"] = tuple(targets)
    return marked


def _extend_build_ext(distribution: Distribution) -> None:
    """The hook that setuptools calls. It changes only a project that uses this module."""
    extensions = distribution.ext_modules or ()
    if not any(hasattr(extension, "cpugate_targets") for extension in extensions):
        return
    from cpugate.build.bdist_wheel import TagsPluginsForAnyPython
    from cpugate.build.build_ext import BuildsForEachTarget

    mixins: dict[str, type] = {"build_ext": BuildsForEachTarget}
    if all(hasattr(extension, "cpugate_is_library") for extension in extensions):
        mixins["bdist_wheel"] = TagsPluginsForAnyPython
    usual_command_class = distribution.get_command_class

    # The project's own build_ext may not be known yet: pyproject.toml is read after this hook.
    def get_command_class(command: str) -> type:
        found: type = usual_command_class(command)
        if command in mixins and not issubclass(found, mixins[command]):
            found = type(found.__name__, (mixins[command], found), {})
            distribution.cmdclass[command] = found
        return found

    vars(distribution)["get_command_class"] = get_command_class
