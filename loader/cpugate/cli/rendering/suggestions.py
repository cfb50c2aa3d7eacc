"""What `--suggest` found, in words, and last the command that installs it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from cpugate._text import counted, some_of
from cpugate.advice.causes import Advice
from cpugate.advice.installers import Pip, command_line, is_from_an_index
from cpugate.advice.packages import MISSING_FEATURE, advice_on_other_installers
from cpugate.cli.rendering.output import print_advice, print_paragraph
from cpugate.report.model import Report
from cpugate.report.suggestions import Suggestion, Trial
from cpugate.targets.named import named_target

_MOST_NAMED = 4
_MOST_VERSIONS = 20


def print_suggestions(report: Report, pip: Pip, width: int) -> None:
    suggestions = report.suggestions or ()
    for suggestion in suggestions:
        style = "green" if suggestion.pin else "yellow"
        print_paragraph("")
        print_paragraph(f"{suggestion.package.title}: {_result(suggestion)}", style, width)
        for line in _how_far(suggestion):
            print_paragraph(f"  {line}", width=width)
    unmended = [suggestion for suggestion in suggestions if not suggestion.pin]
    for advice in (*_what_is_left(unmended, report, pip), *ways_to_install(suggestions, pip)):
        print_paragraph("")
        print_advice(advice, width)


def ways_to_install(suggestions: Sequence[Suggestion], pip: Pip) -> list[Advice]:
    """One for the environment, or for each file that lists packages."""
    by_file: dict[str, list[Suggestion]] = {}
    for suggestion in suggestions:
        if suggestion.pin and not suggestion.pin.is_present:
            by_file.setdefault(suggestion.listed_in, []).append(suggestion)
    return [_way_to_install(mended, path, pip) for path, mended in by_file.items()]


def _way_to_install(mended: Sequence[Suggestion], path: str, pip: Pip) -> Advice:
    pins = [str(suggestion.pin) for suggestion in mended]
    replaced = [found.package.name for found in mended if found.pin and found.pin.replaces]
    names = some_of([suggestion.package.name for suggestion in mended], _MOST_NAMED)
    words = f"To mend {names}:"
    pip = pip.serving(suggestion.package for suggestion in mended)
    commands = [pip.install(*pins)]
    if not path:
        if replaced:
            commands.insert(0, pip.uninstall(replaced))
    elif tool := {"uv.lock": "uv", "poetry.lock": "poetry"}.get(os.path.basename(path)):
        folder = os.path.dirname(path)
        start = [tool, "--directory", folder] if folder else [tool]
        commands = [command_line(*start, "add", *pins)]
        if replaced:
            commands.insert(0, command_line(*start, "remove", *replaced))
    elif replaced or path.endswith(".toml") or any(found.is_pinned for found in mended):
        instead = f", in place of {', '.join(replaced)}" if replaced else ""
        words = f"To mend {names}, put {' '.join(pins)} into {path}{instead}. Then:"
        if not path.endswith(".toml"):
            commands = [pip.install("-r", path)]  # it may name the index that has them
    else:
        commands = [pip.install("-r", path, *pins)]
    return Advice(MISSING_FEATURE, words, (" && ".join(commands),))


def _result(suggestion: Suggestion) -> str:
    if suggestion.problem:
        return f"not searched: {suggestion.problem}"
    if pin := suggestion.pin:
        subject = f"{pin.name} {pin.version}, {pin.grounds}," if pin.grounds else pin.version
        if pin.is_present:
            ignore = command_line("--ignore", suggestion.package.name)
            return f"{subject} passes, and you have it. If your program runs now, add `{ignore}`."
        added = (
            f" It adds {', '.join(pin.brings)}, so check again afterwards." if pin.brings else ""
        )
        return f"{subject} passes.{added}"
    if suggestion.untried:
        return "no release that was tried passes."
    if suggestion.ruled_out:
        return "no release that fits the bounds passes."
    return "no release passes, of all that have a wheel for this Python."


def _how_far(suggestion: Suggestion) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for trial in suggestion.trials:
        if not trial.passes:
            by_reason.setdefault(trial.fault or trial.conflict, []).append(
                _title(trial, suggestion)
            )
    for reason, titles in by_reason.items():
        yield f"Tried {some_of(titles, _MOST_VERSIONS)}: {reason}."
    newer = " newer" if suggestion.pin else ""
    if suggestion.untried:
        count = counted(len(suggestion.untried), f"{newer} release".strip())
        yield f"Not tried: {count} ({some_of(suggestion.untried, _MOST_NAMED)})."
    if suggestion.ruled_out:
        count = counted(suggestion.ruled_out, f"{newer} release".strip())
        yield f"Ruled out: {count}, as {some_of(suggestion.bounds, _MOST_NAMED)}."


def _title(trial: Trial, suggestion: Suggestion) -> str:
    if trial.name == suggestion.package.key:
        return trial.version
    return f"{trial.name} {trial.version}".strip()


def _what_is_left(unmended: Sequence[Suggestion], report: Report, pip: Pip) -> Iterator[Advice]:
    packages = [suggestion.package for suggestion in unmended]
    others = [package for package in packages if not (is_from_an_index(package) or package.project)]
    if others:
        yield advice_on_other_installers(others)
    if with_source := [suggestion.package for suggestion in unmended if suggestion.has_source]:
        words = (
            "You can compile these on that CPU, which helps unless the build sets its own flags:"
        )
        yield Advice(MISSING_FEATURE, words, tuple(map(pip.compile, with_source)))
    needs = [
        cpu
        for result in report.by_package()
        if result.owner in packages
        for cpu in result.oldest_cpus
        if any(not cpu.needs <= target.features for target in report.targets)
    ]
    if needs:
        level = max(needs, key=lambda cpu: len(named_target(cpu.level).features)).level
        beyond = {feature for cpu in needs for feature in cpu.features}
        added = [f",+{feature}" for feature in sorted(beyond - named_target(level).features)]
        names = some_of([package.name for package in packages], _MOST_NAMED)
        words = f"An emulator can run {names} unchanged, though slowly. Put this before a command:"
        command = command_line("cpugate", "run", "--target", level + "".join(added), "--")
        yield Advice(MISSING_FEATURE, words, (command,))
