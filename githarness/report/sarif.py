"""The report as SARIF 2.1.0."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from githarness import __version__
from githarness.findings import Finding, Rule
from githarness.report import data, wording
from githarness.report.model import EXIT_CODES, Report
from githarness.text import printable, split_lines

_LEVELS = {"critical": "error", "major": "warning", "minor": "note"}
_RULES: dict[Rule, str] = {
    "model": "A defect that the model found",
    "secret": "A credential in the change",
    "protected-path": "A protected file changed",
    "weakened-test": "A test was removed or weakened",
    "weakened-ci": "A CI check was removed or silenced",
    "broken-reference": "Code still uses something that the change removed",
}

Json = dict[str, Any]


def render(report: Report) -> str:
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.items()]
    run = {
        "tool": {"driver": {"name": "githarness", "version": __version__, "rules": rules}},
        "invocations": [_invocation(report)],
        "results": [_result(finding) for finding in report.findings],
        "properties": {
            key: value
            for key, value in data.as_data(report).items()
            if key in ("runId", "status", "reasons", "gates", "usage", "model", "waivedBy")
        },
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return data.dump({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _result(finding: Finding) -> Json:
    # Removed lines are not in the file any more, and code scanning refuses a result without a line.
    removed = bool(finding.excerpt and finding.excerpt.removed)
    first = 1 if removed else max(1, finding.line)
    region = {"startLine": first, "endLine": first if removed else max(first, finding.end_line)}
    where = f"\n\nRemoved from line {finding.line}." if removed else ""
    result: Json = {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.severity],
        "message": _message(f"{finding.title}\n\n{finding.detail}{where}"),
        "locations": [{"physicalLocation": _file(finding.path) | {"region": region}}],
        "partialFingerprints": {"githarnessId/v1": finding.id},
        "properties": {
            "severity": finding.severity,
            "evidence": finding.evidence,
            "needsApproval": finding.needs_approval,
        },
    }
    if finding.related:
        result["relatedLocations"] = [
            {"id": number, "physicalLocation": _file(place.path) | {"region": {"startLine": place.line}}}
            for number, place in enumerate(finding.related, 1)
        ]
    if finding.suggestion and not removed:
        replacement = {"deletedRegion": region, "insertedContent": {"text": finding.suggestion}}
        result["fixes"] = [{"artifactChanges": [_file(finding.path) | {"replacements": [replacement]}]}]
    return result


def _invocation(report: Report) -> Json:
    # FAILED outranks BLOCKED, so the status alone does not show that something is missing.
    incomplete = (
        report.status in ("BLOCKED", "CANCELED")
        or report.waived_by is not None
        or any(file.state == "failed" for file in report.files)
        or any(gate.required and gate.status == "blocked" for gate in report.gates)
        or any(finding.evidence == "unverified" for finding in report.findings)
    )
    return {
        "executionSuccessful": not incomplete,
        "exitCode": EXIT_CODES[report.status],
        "exitCodeDescription": f"{wording.headline(report)} · {wording.coverage(report)}",
        "toolExecutionNotifications": list(_notifications(report)),
    }


def _notifications(report: Report) -> Iterator[Json]:
    for (state, reason), paths in wording.unreviewed(report.files).items():
        yield {
            "level": "error" if state == "failed" else "note",
            "message": _message(f"Not reviewed by the model: {wording.some_of(paths)} ({reason})"),
            "locations": [{"physicalLocation": _file(path)} for path in dict.fromkeys(paths)],
        }
    for gate, text in wording.gate_problems(report.gates):
        yield {"level": "error" if gate.required else "warning", "message": _message(text)}
    for note in report.notes:
        yield {"level": "warning", "message": _message(note)}


def _file(path: str) -> Json:
    return {"artifactLocation": {"uri": quote(path, errors="surrogateescape"), "uriBaseId": "%SRCROOT%"}}


def _message(text: str) -> Json:
    """Even in plain text, SARIF reads brackets as a link and braces as a placeholder."""
    plain = re.sub(r"[\\\[\]]", r"\\\g<0>", "\n".join(map(printable, split_lines(text))))
    return {"text": plain.replace("{", "{{").replace("}", "}}")}
