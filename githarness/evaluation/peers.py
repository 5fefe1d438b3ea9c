"""Another reviewer's findings, read from files so that they can be scored beside ours."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from githarness.errors import UsageError
from githarness.evaluation.case import Case
from githarness.evaluation.scores import CaseResult, ScoredFinding
from githarness.findings import Severity
from githarness.report.model import Usage
from githarness.secrets import mask
from githarness.text import decode


class _PeerFinding(BaseModel):
    path: str
    line: int = 0
    title: str = ""
    detail: str = ""
    code: str | None = None
    severity: Severity


class _PeerUsage(BaseModel):
    calls: int = 0
    input_tokens: int = Field(0, alias="inputTokens")
    output_tokens: int = Field(0, alias="outputTokens")


class _PeerReport(BaseModel):
    """The part of githarness's JSON report that scoring needs."""

    findings: list[_PeerFinding]
    usage: _PeerUsage | None = None


def peer_result(folder: Path, name: str, case: Case) -> CaseResult:
    file = folder / f"{name}.json"
    if not file.is_file():
        return CaseResult(case.expected, not_run=f"there is no {file}")
    try:
        report = _PeerReport.model_validate_json(decode(file.read_bytes()))
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(
            f"{file} is not a report: {'.'.join(map(str, problem['loc']))} {problem['msg']}."
        ) from None
    findings = sorted(
        ScoredFinding(
            mask(found.path),
            found.line,
            mask(found.title),
            mask(found.detail),
            mask(found.code or ""),
            found.severity,
        )
        for found in report.findings
    )
    usage = Usage(**vars(report.usage) if report.usage else {}, cost_usd=None)
    return CaseResult(case.expected, findings, usage=usage)
