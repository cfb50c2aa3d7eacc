"""A report as JUnit XML: a suite for each target, and a test case for each family."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cpugate._text import printable
from cpugate.gate.verdict import COMPATIBLE, INCOMPATIBLE, UNKNOWN
from cpugate.report import findings
from cpugate.report.model import Report

_TAGS = {INCOMPATIBLE: "failure", UNKNOWN: "error"}


def as_xml(report: Report) -> str:
    root = Element("testsuites", name="cpugate")
    for target in report.targets:
        suite = SubElement(root, "testsuite", name=printable(target.name))
        for family in report.families:
            outcome = family.outcomes.get(target.name)
            if outcome and outcome.chosen:
                _case(suite, family.name, COMPATIBLE, [outcome.chosen])
            elif outcome:
                status = outcome.status if outcome.fails else COMPATIBLE
                _case(suite, family.name, status, findings.refusals(family, target.name))
    suite = SubElement(root, "testsuite", name="all targets")
    for problem in report.new_problems:
        _case(suite, f"{problem.code} {problem.file}", INCOMPATIBLE, [findings.cited(problem)])
    if not (report.families or report.may_be_empty):
        _case(suite, "no-binary", UNKNOWN, ["no binary was found"])
    if lines := findings.needs_summary(report):
        SubElement(suite, "system-out").text = "\n".join(map(printable, lines))
    if warnings := findings.warnings(report):
        lines = [f"warning: {findings.cited(warning)}" for warning in warnings]
        SubElement(suite, "system-err").text = "\n".join(map(printable, lines))
    for counted in (root, *root):
        for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            counted.set(attribute, str(len(list(counted.iter(tag)))))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "us-ascii", xml_declaration=True), "ascii")


def _case(suite: Element, name: str, status: str, lines: list[str]) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    if status == COMPATIBLE:
        detail = SubElement(case, "system-out")
    else:
        detail = SubElement(case, _TAGS[status], type=status, message=printable(lines[0]))
    detail.text = "\n".join(map(printable, lines))
