"""Findings and reports as plain data that can be read back, for what one process leaves to another."""

from dataclasses import asdict
from typing import Any

from githarness.findings import Excerpt, Finding, Place, Proof
from githarness.report.model import FileResult, GateResult, Note, ProposalView, Report, StageResult, Usage

Data = dict[str, Any]

_FINDINGS = ("findings", "dismissed")


def finding_data(finding: Finding) -> Data:
    data = asdict(finding)
    if finding.excerpt:
        data["excerpt"]["marked"] = (finding.excerpt.marked.start, finding.excerpt.marked.stop)
    return data


def finding_from(data: Data) -> Finding:
    excerpt = data["excerpt"]
    parts: Data = {
        "excerpt": excerpt
        and Excerpt(
            excerpt["first_line"], tuple(excerpt["lines"]), range(*excerpt["marked"]), excerpt["removed"]
        ),
        "related": tuple(Place(**place) for place in data["related"]),
        "proof": data["proof"] and Proof(**data["proof"]),
    }
    return Finding(**data | parts)


def report_data(report: Report) -> Data:
    return asdict(report) | {key: list(map(finding_data, getattr(report, key))) for key in _FINDINGS}


def report_from(data: Data) -> Report:
    parts: Data = {
        **{key: list(map(finding_from, data[key])) for key in _FINDINGS},
        "overview": [Note(**note) for note in data["overview"]],
        "files": [FileResult(**file) for file in data["files"]],
        "gates": [GateResult(**gate) for gate in data["gates"]],
        "usage": Usage(**data["usage"]),
        "stages": [StageResult(**stage) for stage in data["stages"]],
        "proposal": data["proposal"] and ProposalView(**data["proposal"]),
    }
    return Report(**data | parts)
