"""The report as a GitHub Actions log: annotations for the gravest entries, plain lines for the rest."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from githarness.findings import RANK, Finding
from githarness.report import wording
from githarness.report.model import Report
from githarness.text import escape_for_log, shorten, split_lines

_LEVELS = {"critical": "error", "major": "warning", "minor": "notice"}
_ORDER = ("error", "warning", "notice")
# The runner silently drops what one step writes beyond these limits.
_MOST_PER_LEVEL = 10
_LONGEST_MESSAGE = 4000
_LONGEST_TITLE = 255
# `escape_for_log` has already spelled out every other control character.
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\n": "%0A"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


@dataclass(frozen=True)
class _Annotation:
    level: str
    title: str
    message: str
    place: dict[str, str] = field(default_factory=dict)


def render(report: Report) -> str:
    findings = sorted(report.findings, key=lambda finding: -RANK[finding.severity])
    # What concerns the whole run comes first, so that many findings cannot crowd it out.
    entries = [*_gates(report), *_gaps(report), *map(_finding, findings)]
    lines, written = [], Counter[str]()
    for entry in sorted(entries, key=lambda entry: _ORDER.index(entry.level)):
        written[entry.level] += 1
        if written[entry.level] <= _MOST_PER_LEVEL:
            lines.append(_command(entry))
        else:
            lines += map(escape_for_log, [entry.title, *(f"  {line}" for line in split_lines(entry.message))])
    for gate in report.gates:
        if output := wording.gate_output(gate):
            lines += map(escape_for_log, [f"Output of {gate.id}:", *(f"  {line}" for line in output)])
    for (state, reason), paths in wording.unreviewed(report.files).items():
        if state != "failed":
            label = "Skipped" if state == "skipped" else "Built-in checks only"
            lines.append(escape_for_log(f"{label}: {wording.some_of(paths)} ({reason})"))
    if over := sum(max(0, number - _MOST_PER_LEVEL) for number in written.values()):
        lines.append(f"{over:,} more than GitHub shows as annotations: see the lines above.")
    closing = " · ".join([wording.headline(report), *wording.figures(report)])
    return "\n".join([*lines, escape_for_log(f"githarness: {closing}")])


def _finding(finding: Finding) -> _Annotation:
    tags = [wording.location(finding), finding.id]
    tags += ["needs approval"] if finding.needs_approval else []
    tags += ["unverified"] if finding.evidence == "unverified" else []
    # The log shows an annotation's message alone, so the message says where.
    message = f"{' · '.join(tags)}\n{finding.detail}"
    if finding.suggestion:
        message += f"\nSuggested fix:\n{finding.suggestion}"
    place = {"file": escape_for_log(finding.path)}
    if finding.line > 0 and not (finding.excerpt and finding.excerpt.removed):
        place |= {"line": str(finding.line), "endLine": str(finding.end_line)}
    return _Annotation(
        _LEVELS[finding.severity], f"{finding.severity.title()}: {finding.title}", message, place
    )


def _gates(report: Report) -> Iterator[_Annotation]:
    for gate, message in wording.gate_problems(report.gates):
        yield _Annotation("error" if gate.required else "warning", f"Gate {gate.id} {gate.status}", message)


def _gaps(report: Report) -> Iterator[_Annotation]:
    missed = [
        f"Not reviewed: {wording.some_of(paths)}. {reason}"
        for (state, reason), paths in wording.unreviewed(report.files).items()
        if state == "failed"
    ]
    if missed:
        yield _Annotation("error", "Files not reviewed", "\n".join(missed))
    if report.notes:
        yield _Annotation("warning", "githarness", "\n".join(report.notes))


def _command(entry: _Annotation) -> str:
    values = entry.place | {"title": shorten(escape_for_log(entry.title), _LONGEST_TITLE)}
    properties = ",".join(f"{name}={value.translate(_PROPERTY_ESCAPES)}" for name, value in values.items())
    message = shorten("\n".join(map(escape_for_log, split_lines(entry.message))), _LONGEST_MESSAGE)
    return f"::{entry.level} {properties}::{message.translate(_MESSAGE_ESCAPES)}"
