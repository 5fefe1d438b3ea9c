"""What the hooks and `findings` print: the verdict in one line, and in full only what needs attention."""

from collections.abc import Sequence

from githarness.findings import RANK, Finding
from githarness.report import terminal, wording
from githarness.report.model import FindingsReport, Report
from githarness.report.terminal import prose, styled
from githarness.text import plural, shorten

_MOST_IN_NOTICE = 4
_MOST_IN_BRIEF = 10


def one_line_each(findings: Sequence[Finding], most: int = _MOST_IN_BRIEF) -> list[str]:
    lines = [
        f"{terminal.heading(finding)}  {styled(shorten(finding.title, 100))}" for finding in findings[:most]
    ]
    return lines + ([styled(f"… and {len(findings) - most:,} more", dim=True)] if findings[most:] else [])


def push(report: Report, blocking: Sequence[Finding], headline: str) -> str:
    """The verdict comes first. Of the findings, only those that stop the push are shown in full."""
    others = [finding for finding in report.findings if finding not in blocking and not finding.proof]
    in_full = [finding for finding in report.findings if finding not in others]
    body = terminal.body(report, in_full, between=one_line_each(others))
    return "\n".join([terminal.closing_line(report, headline), *body]).rstrip("\n")


def progress(fixed: int, still_open: Sequence[Finding]) -> list[str]:
    """One line, such as `1 fixed, 2 still open`."""
    parts = [styled(f"{fixed} fixed", fg="green", bold=True)] if fixed else []
    if still_open:
        parts.append(styled(f"{len(still_open)} still open", fg="yellow", bold=True))
        parts[-1] += styled(f" ({wording.severities(still_open)}) · githarness findings", dim=True)
    return [f"githarness: {', '.join(parts)}"] if parts else []


def review_notice(
    reports: Sequence[Report], findings: Sequence[Finding], branches: Sequence[str]
) -> list[str]:
    """For reviews that ended in the background, on these `branches` if not the current one. It may be empty."""
    findings = sorted(findings, key=lambda finding: -RANK[finding.severity])
    failed = {file.path: file.reason for report in reports for file in report.files if file.state == "failed"}
    fixed = sum(report.dropped.get("fixed", 0) for report in reports)
    parts = [f"found {wording.severities(findings)}"] if findings else []
    parts += [f"confirmed {fixed} fixed"] if fixed else []
    parts += [f"failed for {plural(len(failed), 'file')}"] if failed else []
    if not parts:
        return []
    commits = "commits" if reports[1:] else "commit"
    where = f" on {wording.some_of(list(branches))}" if branches else ""
    headline = f"the review of your {commits}{where} {' and '.join(parts)}"
    lines = [f"githarness: {styled(headline, bold=True)}", *one_line_each(findings, _MOST_IN_NOTICE)]
    lines += [styled(next(iter(failed.values())) or "", fg="yellow")] if failed else []
    if findings or failed:
        can_fix = any(finding.suggestion for finding in findings)
        advice = f"Details{where}: githarness findings" + (" · Fix: githarness fix" if can_fix else "")
        lines.append(styled(advice, dim=True))
    return lines


def agents_notice(report: Report) -> list[str]:
    """For agents that ended in the background. Empty if they have nothing to show."""
    if not report.proposal:
        return []
    reproduced = [finding for finding in report.findings if finding.evidence == "reproduced"]
    what = f"the agents propose edits to {wording.some_of(report.proposal.files, 3)}"
    return [
        f"githarness: {styled(what, bold=True)}",
        *one_line_each(reproduced, _MOST_IN_NOTICE),
        styled(f"To see and apply them: githarness apply {report.proposal.id}", dim=True),
    ]


def missed_reviews(paths: list[str], reasons: list[str]) -> list[str]:
    missed, why = wording.some_of(list(dict.fromkeys(paths))), " ".join(dict.fromkeys(reasons))
    text = f"An earlier review did not finish, so not reviewed: {missed}. {why} A push will review it."
    return prose(text, fg="yellow") if paths else []


def open_findings(report: FindingsReport, all_open: Sequence[Finding]) -> str:
    """The report's findings in full, then a line on all that are open."""
    lines = terminal.body(report, report.findings)
    running = [queued for queued in report.reviews if queued.state == "running"]
    waiting = [path for queued in running if queued.kind == "review" for path in queued.paths]
    if waiting:
        lines += prose(
            f"Being reviewed: {wording.some_of(list(dict.fromkeys(waiting)))}. --wait waits for that."
        )
    if any(queued.kind == "agents" for queued in running):
        lines += prose("The agents are at work on your last push. --wait waits for them.")
    missing = sum(file.state == "failed" or bool(file.reason) for file in report.files)
    found = f"{len(all_open)} open ({wording.severities(all_open)})"
    headline = found if all_open else "No open findings" + (" so far" if waiting or missing else "")
    remarks = [
        *([f"{plural(len(set(waiting)), 'file')} being reviewed"] if waiting else []),
        *([f"{plural(missing, 'file')} not reviewed"] if missing else []),
    ]
    colour = "yellow" if report.findings or remarks else "green"
    closing = (
        f"githarness: {styled(headline, fg=colour, bold=True)}{styled(' · '.join(['', *remarks]), dim=True)}"
    )
    return "\n".join([*lines, closing])
