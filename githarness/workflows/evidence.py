"""What a push's run found, kept by commit for the pull request's draft."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from githarness.git.change import Change
from githarness.report import wording
from githarness.report.model import Report
from githarness.secrets import mask
from githarness.state.decisions import Decisions
from githarness.state.store import Store

_KIND = "pushes-v1"  # a new layout takes a new name

Evidence = dict[str, Any]


def keep_evidence(change: Change, report: Report) -> None:
    """Notes and output stay out: they speak of this machine, and a draft is published."""
    findings = [
        {
            "id": each.id,
            "severity": each.severity,
            "title": each.title,
            "path": mask(each.path),
            "line": each.line,
            "evidence": each.evidence,
            "code": each.excerpt.code if each.excerpt and not each.excerpt.removed else (),
        }
        for each in report.findings
    ]
    evidence = {
        "headline": wording.headline(report),
        "coverage": wording.coverage(report),
        "by_model": any(file.state == "reviewed" for file in report.files),
        "gates": [asdict(replace(gate, output="", reason=mask(gate.reason or ""))) for gate in report.gates],
        "findings": findings,
    }
    Store(change.repository.state_dir, _KIND).put(change.head, evidence)


def evidence_for(change: Change, commits: Iterable[str]) -> Evidence | None:
    """Of the push of `change.head`, with the findings of earlier pushes whose code is still there.

    A push is judged by what it adds, so the last one alone would leave those out.
    """
    state_dir = change.repository.state_dir
    store = Store(state_dir, _KIND)
    last: Evidence | None = store.get(change.head)
    if last is None:
        return None
    findings = {each["id"]: each for each in last["findings"]}
    for earlier in filter(None, map(store.get, commits)):
        for each in earlier["findings"]:
            if each["id"] not in findings and (line := _line_now(change, each)):
                findings[each["id"]] = each | {"line": line}
    dismissed = Decisions(state_dir).dismissed
    return last | {"findings": [each for each in findings.values() if each["id"] not in dismissed]}


def _line_now(change: Change, finding: dict[str, Any]) -> int | None:
    version, code = change.version_in(change.head, finding["path"]), finding["code"]
    lines = version.lines if version and code else []
    starts = (index + 1 for index in range(len(lines)) if lines[index : index + len(code)] == code)
    return min(starts, key=lambda line: abs(line - finding["line"]), default=None)
