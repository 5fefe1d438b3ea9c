"""The summary, for the pull request's one comment and for the job's page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from githarness.findings import Finding
from githarness.hosts.decisions import Decided
from githarness.hosts.state import State
from githarness.pipeline.verdict import MODEL_INCOMPLETE
from githarness.report.markdown import fill
from githarness.report.model import Report

WAIVABLE = MODEL_INCOMPLETE | {"model-required", "model-missing"}
_LONGEST_COMMENT = 65_000
_LONGEST_PAGE = 300_000


@dataclass(frozen=True)
class Summary:
    report: Report
    state: State
    decisions: Sequence[str] = ()
    gates_pending: Sequence[str] = ()
    repository_url: str | None = None
    outcomes: Mapping[str, str] = field(default_factory=dict)  # "approved" or "dismissed", by finding

    def comment(self) -> str:
        marker = self.state.marker()
        return f"{marker}\n{self.page(_LONGEST_COMMENT - len(marker))}"

    def page(self, room: int = _LONGEST_PAGE) -> str:
        fixed = [record for record in self.state.records.values() if record.fixed_in]
        values = vars(self) | {"fixed": fixed, "may_waive": not WAIVABLE.isdisjoint(self.report.reasons)}
        for most in (100, 40, 15, 5, 1):
            text = fill("pr_summary.md.j2", **values, link_to=self._link_to, most=most)
            if len(text.encode()) <= room:
                break
        return text[:room]

    def _link_to(self, finding: Finding) -> str | None:
        if not (self.repository_url and finding.excerpt) or finding.excerpt.removed:
            return None
        path = quote(finding.path, errors="surrogateescape")
        return f"{self.repository_url}/blob/{self.state.head}/{path}#L{finding.line}"


def summary_of(
    report: Report,
    state: State,
    decided: Decided,
    reported: Sequence[Finding],
    approvers: Mapping[str, str | None],
    gates_pending: Sequence[str],
    repository_url: str | None,
) -> Summary:
    """`reported` are the findings before anyone's decision took some away."""
    lines, outcomes = [], {}
    for finding in reported:
        what = f"`{finding.id}` in `{finding.path}`: {finding.title}"
        if any(each.id == finding.id for each in report.findings):
            continue
        approver = approvers.get(finding.id)
        outcomes[finding.id] = outcome = "approved" if approver else "dismissed"
        lines.append(f"{approver or decided.dismissed_by.get(finding.id, 'The policy')} {outcome} {what}")
    if report.waived_by and decided.waiver:
        lines.append(
            f"{report.waived_by} waived the missing model review of this head: {decided.waiver.reason}"
        )
    return Summary(report, state, [*lines, *decided.refusals], gates_pending, repository_url, outcomes)
