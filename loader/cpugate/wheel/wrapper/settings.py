"""What the wrappers are told of one build, as JSON."""

from typing import TypedDict


class TargetSettings(TypedDict):
    flags: list[str]
    fortran_flags: list[str]  # that compiler may be of another make or age
    features: list[str]


class Settings(TypedDict):
    folder: str  # of the wrappers
    logs: str  # the folder of the logs
    tools: dict[str, list[str]]  # the real program behind each wrapper's name
    fortran_tools: list[str]  # the names of those that compile Fortran
    caches: dict[str, str]  # the path of ccache and the like, by name
    users_variables: dict[str, str | None]  # those that the build has other values of
    compiler: list[str]  # the C compiler, without any flag that chooses a CPU
    is_x86: bool
    build: TargetSettings
    plainest: TargetSettings
    runs_here: bool  # whether this machine can run code for `build`
    project_wide: list[str]  # features whose flags never make a unit guarded
    first_flags: list[str]  # they go before the project's, which may override them
    stamp_flags: list[str]
    stamp_source: str  # a C file that holds nothing but a stamp
    rust_flags: list[str]
    rustc_wrapper: list[str]  # the user's own, if there is one
