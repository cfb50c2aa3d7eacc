from __future__ import annotations

import ast
import importlib
import importlib.util
from dataclasses import asdict

import click

from cpugate.cli.rendering.output import json_option, print_json, print_table
from cpugate.discovery.operators import operator_named
from cpugate.errors import ConfigError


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
    try:
        arguments = make_arguments(operator.schema, size, dict(map(_setting, settings)))
        trials = compare(operator.schema, operator.kernels, arguments)
    except MemoryError:
        raise ConfigError("arrays of that size don't fit in memory") from None
    timed = [trial.seconds for trial in trials if trial.seconds]
    native = [trial.seconds for trial in trials if trial.seconds and trial.key != "reference"]
    plainest = (native or timed or [0.0])[-1]
    agree = bool(timed) and all(trial.outcome in ("agrees", "declined") for trial in trials)
    if as_json:
        rows = list(map(asdict, trials))
        print_json({"version": 1, "operator": operator.name, "agree": agree, "kernels": rows})
    else:
        print_table(
            (operator.name, "time", "speed-up", "result"),
            (
                (t.key, f"{t.seconds * 1e6:.3f} us", f"{plainest / t.seconds:.2f}x", t.outcome)
                if t.seconds
                else (t.key, "", "", t.detail or t.outcome)
                for t in trials
            ),
        )
    raise SystemExit(0 if agree else 1)


def _setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), ast.literal_eval(value.strip())
    except (ValueError, SyntaxError):
        raise ConfigError(f"--set {text}: expected NAME=VALUE, with a Python literal") from None
