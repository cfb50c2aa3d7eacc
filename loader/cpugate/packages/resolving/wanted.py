"""What a user's file asks for, where it leaves the choice of releases open."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name


@dataclass
class Wanted:
    requirements: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    hashes: dict[Requirement, list[str]] = field(default_factory=dict)  # from `--hash`
    requires_python: str = ""


def key_of(requirement: Requirement) -> str:
    """Equal for all spellings of its package's name."""
    return canonicalize_name(requirement.name)


def pins_in(bounds: Sequence[Requirement]) -> list[Specifier]:
    """The clauses that name one version."""
    clauses = (clause for line in bounds for clause in line.specifier)
    exact = (clause for clause in clauses if clause.operator in ("==", "==="))
    return [clause for clause in exact if not clause.version.endswith("*")]
