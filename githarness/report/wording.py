"""Sentences that every format shares."""

from collections import Counter
from collections.abc import Iterable

from githarness.findings import SEVERITIES, Finding
from githarness.report.model import FileResult, Report
from githarness.text import count

_DROPPED = {"invented": "dropped as not in the code", "refuted": "refuted on reflection"}


def headline(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    found = ", ".join(f"{severities[each]} {each.title()}" for each in SEVERITIES if severities[each])
    if report.status != "SUCCEEDED":
        return f"{report.status.title()}: {found}" if found else report.status.title()
    if found:
        return f"{found}, not blocking"
    if not report.files:
        return "Nothing to review"
    return (
        "No findings" if any(file.state == "reviewed" for file in report.files) else "Built-in checks passed"
    )


def coverage(report: Report) -> str:
    states, total = Counter(file.state for file in report.files), len(report.files)
    if states["reviewed"] == total:
        return f"{count(total, 'file')} reviewed" if total else "no changed files"
    labels = {"reviewed": "reviewed", "failed": "not reviewed", "checked": "checked", "skipped": "skipped"}
    parts = [(number, labels[state]) for state in labels if (number := states[state])]  # type: ignore[index]
    return ", ".join(
        [f"{count(parts[0][0], 'file')} {parts[0][1]}", *(f"{n:,} {label}" for n, label in parts[1:])]
    )


def figures(report: Report) -> list[str]:
    """Coverage, what was dropped, time and cost."""
    dropped = [f"{number} {_DROPPED.get(why, why)}" for why, number in report.dropped.items() if number]
    usage = report.usage
    spent = (
        f"{usage.input_tokens + usage.output_tokens:,} tokens, price unknown"
        if usage.cost_usd is None
        else money(usage.cost_usd)
    )
    return [coverage(report), *dropped, f"{report.seconds:.1f} s", *([spent] if usage.calls else [])]


def money(usd: float) -> str:
    return f"${usd:.2f}" if usd >= 0.1 or usd == 0 else f"${max(usd, 0.0001):.4f}"


def location(finding: Finding) -> str:
    return f"{finding.path}:{finding.line}"


def unreviewed(files: Iterable[FileResult]) -> dict[tuple[str, str], list[str]]:
    """Paths by state and reason, for the files that have a reason to give."""
    groups: dict[tuple[str, str], list[str]] = {}
    for file in sorted(files, key=lambda file: file.state != "failed"):
        if file.reason:
            groups.setdefault((file.state, file.reason), []).append(file.path)
    return groups


def some_of(paths: list[str], most: int = 5) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")
