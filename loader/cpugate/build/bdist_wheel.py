"""What cpugate mixes into a project's `bdist_wheel` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cpugate.formats.read import read_file

if TYPE_CHECKING:
    from setuptools.command.bdist_wheel import bdist_wheel as Base
else:
    Base = object  # at run time the project's own bdist_wheel follows this mixin in the MRO


class TagsPluginsForAnyPython(Base):
    def get_tag(self) -> tuple[str, str, str]:
        """A plugin does not link Python, so a wheel with no other binary suits every version."""
        python, abi, platform = super().get_tag()
        build_ext: Any = self.get_finalized_command("build_ext")
        outputs = build_ext.get_outputs()
        if outputs and all(map(_is_plugin, outputs)):
            return "py3", "none", platform
        return python, abi, platform


def _is_plugin(path: str) -> bool:
    slices = read_file(path)
    return bool(slices) and all(library.stamp.plugin_abi for library in slices)
