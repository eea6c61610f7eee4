"""A check as JUnit XML: one test case for each rule."""

from collections import Counter
from xml.etree import ElementTree

from overlaptrace.check.results import FAILED, INCONCLUSIVE, Check
from overlaptrace.check.text import outcome_lines
from overlaptrace.units import printable

# An inconclusive rule has not passed, and dashboards show a skipped test as harmless.
_ELEMENTS = {FAILED: "failure", INCONCLUSIVE: "error"}


def junit(check: Check) -> bytes:
    """`printable` also escapes every character that XML 1.0 forbids."""
    statuses = Counter(outcome.status for outcome in check.outcomes)
    counts = {
        "tests": str(len(check.outcomes)),
        "failures": str(statuses[FAILED]),
        "errors": str(statuses[INCONCLUSIVE]),
    }
    group = printable(f"overlaptrace.{check.folder.absolute().name}")
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=group, skipped="0")
    seen: Counter[str] = Counter()
    for outcome in check.outcomes:
        # GitLab shows only the first of the cases that share a name.
        seen[outcome.rule] += 1
        name = printable(outcome.rule) + f" ({seen[outcome.rule]})" * (seen[outcome.rule] > 1)
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        if tag := _ELEMENTS.get(outcome.status):
            body = ElementTree.SubElement(case, tag, type=outcome.status, message=printable(outcome.figure))
        else:
            body = ElementTree.SubElement(case, "system-out")
        body.text = "\n".join(outcome_lines(check, outcome))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"
