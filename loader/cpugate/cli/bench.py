"""`cpugate bench`"""

from __future__ import annotations

import ast
import importlib
import importlib.util
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.discovery.operators import operator_named
from cpugate.dispatch.dispatcher import REFERENCE
from cpugate.errors import ConfigError
from cpugate.types import Schema

if TYPE_CHECKING:  # it needs NumPy, which the other commands do without
    from cpugate.dispatch.comparison import Trial


@click.command()
@click.argument("op")
@click.option(
    "--size",
    type=click.IntRange(0, 1 << 30),
    default=4096,
    show_default=True,
    help="Elements of an array.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="An argument or a dimension, as a Python literal; repeatable.",
)
@click.option(
    "--import",
    "modules",
    multiple=True,
    metavar="MODULE",
    help="Import it first, for its references.",
)
@json_option
def command(
    op: str, size: int, settings: tuple[str, ...], modules: tuple[str, ...], as_json: bool
) -> None:
    """Time every build of OP that runs here, and check that they agree. Exits 1 if they don't."""
    if not importlib.util.find_spec("numpy"):
        raise ConfigError("`cpugate bench` needs NumPy: pip install numpy")
    from cpugate.dispatch.comparison import compare, make_arguments

    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ConfigError(f"--import {module}: {error}") from None
    operator = operator_named(op)
    given = dict(map(_setting, settings))
    trials: dict[Schema, list[Trial]] = {}
    try:
        for schema in operator.schemas:
            arguments = make_arguments(schema, size, _settings_for(schema, operator.schemas, given))
            trials[schema] = compare(schema, operator.kernels, arguments)
    except MemoryError:
        raise ConfigError("arrays of that size don't fit in memory") from None
    agree = all(map(_agree, trials.values()))
    if as_json:
        rows = [
            {**asdict(trial), "schema": str(schema)}
            for schema in trials
            for trial in trials[schema]
        ]
        print_json({"version": 1, "operator": operator.name, "agree": agree, "kernels": rows})
    else:
        for schema in trials:
            title = str(schema) if len(trials) > 1 else operator.name
            print_table((title, "time", "speed-up", "result"), _rows(trials[schema]))
    raise SystemExit(0 if agree else 1)


def _settings_for(
    schema: Schema, overloads: Sequence[Schema], given: dict[str, object]
) -> dict[str, object]:
    """All but those that are meant for other overloads."""
    elsewhere = set().union(*map(_names_in, overloads)) - _names_in(schema)
    return {name: value for name, value in given.items() if name not in elsewhere}


def _names_in(schema: Schema) -> set[str]:
    return {*schema.dimension_names, *(parameter.name for parameter in schema.parameters)}


def _agree(trials: Sequence[Trial]) -> bool:
    has_result = any(trial.seconds for trial in trials)
    return has_result and all(trial.outcome in ("agrees", "declined") for trial in trials)


def _rows(trials: Sequence[Trial]) -> list[tuple[str, ...]]:
    plainest = _plainest_seconds(trials)
    rows: list[tuple[str, ...]] = []
    for trial in trials:
        if trial.seconds:
            time = f"{trial.seconds * 1e6:.3f} us"
            rows.append((trial.key, time, f"{plainest / trial.seconds:.2f}x", trial.outcome))
        else:
            rows.append((trial.key, "", "", trial.detail or trial.outcome))
    return rows


def _plainest_seconds(trials: Sequence[Trial]) -> float:
    """What speed-ups are measured against: the plainest build, or else the reference."""
    reference = 0.0
    for trial in reversed(trials):
        if trial.key == REFERENCE:
            reference = trial.seconds or 0.0
        elif trial.seconds:
            return trial.seconds
    return reference


def _setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), ast.literal_eval(value.strip())
    except (ValueError, SyntaxError):
        raise ConfigError(f"--set {text}: expected NAME=VALUE, with a Python literal") from None
