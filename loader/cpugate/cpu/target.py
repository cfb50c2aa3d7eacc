"""A machine that binaries are judged against."""

from __future__ import annotations

from cpugate._frozen import Frozen
from cpugate._text import dotted
from cpugate.cpu.architectures import Architecture
from cpugate.cpu.features import feature_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

SYSTEM_SPELLINGS = {"darwin": "macos", "win32": "windows"}


# Why a feature is withheld when XCR0 lacks its registers. Recorded hosts store these words.
NOT_ENABLED = "the operating system has not enabled it"


class System(Frozen):
    """What lies between the CPU and a library. An empty field is not known."""

    os: str = ""
    libc: str = ""
    libc_version: tuple[int, ...] = ()
    page_size: int = 0
    float_abi: str = ""  # "hard" or "soft", on 32-bit ARM

    def over(self, other: System) -> System:
        """These facts, with those of `other` where they are not known."""
        if self.libc and self.libc != other.libc:
            other = other.replace(libc_version=())
        pairs = zip(self._values(), other._values(), strict=True)
        return System(*(own or fallback for own, fallback in pairs))

    @property
    def libc_text(self) -> str:
        return f"{self.libc} {dotted(self.libc_version)}".strip()


class Target(Frozen):
    """The host, a recorded or described machine, or a named CPU."""

    name: str
    architecture: Architecture
    features: frozenset[str]
    sve_bits: int = 0
    system: System = System()
    # Features that the CPU has but may not use, each with the end of "The CPU has it, but ...".
    withheld: tuple[tuple[str, str], ...] = ()
    is_host: bool = False
    notes: tuple[str, ...] = ()  # what its description could not tell

    @property
    def arch(self) -> str:
        return self.architecture.name

    @property
    def build_features(self) -> frozenset[str]:
        """What a compiler may use in a build for it."""
        return self.features - feature_table(self.architecture.isa).on_request

    @property
    def rank(self) -> tuple[int, ...]:
        """A sort key for targets of one architecture, under which the plainest is least."""
        return feature_table(self.architecture.isa).rank_key(self.features)

    def noting(self, note: str) -> Target:
        return self.replace(notes=(*self.notes, note))

    def adding(self, names: Iterable[str]) -> Target:
        """This target with `names` and all that they depend on."""
        table = feature_table(self.architecture.isa)
        features = self.features | table.with_prerequisites(names)
        withheld = tuple((name, why) for name, why in self.withheld if name not in features)
        return self.replace(features=features, withheld=withheld)

    def without(self, names: Iterable[str], why: str = "") -> Target:
        """This target less `names` and all that depends on them. With `why`, they are withheld."""
        kept = feature_table(self.architecture.isa).usable(self.features.difference(names))
        withheld = tuple((name, why) for name in sorted(self.features - kept) if why)
        return self.replace(
            features=kept,
            sve_bits=self.sve_bits if "sve" in kept else 0,
            withheld=self.withheld + withheld,
        )
