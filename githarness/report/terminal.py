"""The report for a terminal. Styles are always written; `click.echo` strips them when piped."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

import click

from githarness.findings import Excerpt, Finding, Proof
from githarness.report.model import FileResult, GateResult, Preview, Report, StageResult
from githarness.report.wording import (
    figures,
    follow_ups,
    gate_figures,
    gate_output,
    headline,
    location,
    money,
    proof_listings,
    proof_note,
    some_of,
    unreviewed,
)
from githarness.text import escape_for_log, plural, shorten

_COLOURS = {"critical": "red", "major": "yellow", "minor": "cyan"}
_STATUS_COLOURS = {"SUCCEEDED": "green", "FAILED": "red", "BLOCKED": "yellow", "CANCELED": "yellow"}
_GATE_COLOURS = {"passed": "green", "failed": "red", "blocked": "yellow", "skipped": None}
_STATE_LABELS = {"failed": "Files not reviewed", "skipped": "Skipped", "checked": "Built-in checks only"}
_MOST_FINDINGS = 50
_LONGEST_EXCERPT = 12
_LONGEST_CODE_LINE = 240


def render(report: Report) -> str:
    lines = [line for stage in report.stages for line in _stage(stage)]
    lines += [*diff_lines(report.proposal.diff), ""] if report.proposal and report.proposal.diff else []
    lines += [line for finding in report.findings[:_MOST_FINDINGS] for line in (*_finding(finding), "")]
    if more := len(report.findings[_MOST_FINDINGS:]):
        lines.append(
            styled(f"… and {more:,} more, no graver than these. --format json lists them all.", bold=True)
        )
    lines += [line for gate in report.gates for line in _gate(gate)]
    lines += _left_out(report.files)
    lines += [line for note in report.notes for line in prose(note, fg="yellow")]
    lines += [styled(line) for line in follow_ups(report)]
    colour = "yellow" if report.findings and report.status == "SUCCEEDED" else _STATUS_COLOURS[report.status]
    closing = styled(" · ".join(["", *figures(report)]), dim=True)
    return "\n".join([*lines, f"githarness: {styled(headline(report), fg=colour, bold=True)}{closing}"])


def render_preview(preview: Preview) -> str:
    lines = []
    blocks = [("System prompt, sent with each request", preview.system_prompt)] if preview.requests else []
    blocks += [
        (
            f"Request {number}: {some_of(request.paths)} (about {request.tokens:,} tokens, {request.mode} mode)",
            request.text,
        )
        for number, request in enumerate(preview.requests, 1)
    ]
    for heading, text in blocks:
        lines += [styled(heading, bold=True), *(styled(f"  {line}") for line in text.split("\n")), ""]
    if context := [each for request in preview.requests for each in request.context]:
        lines += [styled("Context chosen", bold=True), *(styled(f"  {each}") for each in context), ""]
    lines += _left_out(preview.left_out)
    lines += [line for note in preview.notes for line in prose(note, fg="yellow")]
    if preview.model:
        cost = "price unknown" if preview.cost_usd is None else f"about {money(preview.cost_usd)}"
        endpoint = f" at {preview.endpoint}" if preview.endpoint else ""
        fallback = f", falling back to {preview.fallback}" if preview.fallback else ""
        lines += prose(
            f"Would send {plural(len(preview.requests), 'request')} to {preview.model}{endpoint}{fallback}: "
            f"about {preview.input_tokens:,} tokens, {cost}. Each request that yields "
            "findings is followed by a reflection of about the same size."
        )
    return "\n".join([*lines, f"githarness: {styled('Dry run', bold=True)} · nothing was sent"])


def styled(text: str, **style: Any) -> str:
    """The only way that outside text reaches the terminal."""
    return click.style(escape_for_log(text), **style) if style else escape_for_log(text)


def prose(text: str, indent: str = "", **style: Any) -> list[str]:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 40), 110) - len(indent) - 1
    wrapped = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [indent + styled(line, **style) for line in wrapped]


def diff_lines(diff: str) -> list[str]:
    styles: dict[str, dict[str, Any]] = {"+": {"fg": "green"}, "-": {"fg": "red"}, "@": {"dim": True}}
    return [
        styled(
            line.expandtabs(4),
            **({"bold": True} if line.startswith(("--- ", "+++ ")) else styles.get(line[:1], {})),
        )
        for line in diff.split("\n")
    ]


def _stage(stage: StageResult) -> Iterator[str]:
    if stage.agent == "supervisor" and not stage.reason:
        return  # its findings speak for it
    remarks = [plural(stage.attempts, "attempt")] * (stage.attempts > 1) + [
        f"stopped: {stage.reason}"
    ] * bool(stage.reason)
    yield styled(stage.agent.replace("_", " ").title(), bold=True) + styled(
        "".join(f" · {each}" for each in remarks), dim=True
    )
    yield from (line for paragraph in stage.summary.split("\n") for line in prose(paragraph, "  "))
    yield from prose(stage.detail or "", "  ", fg="yellow")
    yield ""


def _finding(finding: Finding) -> Iterator[str]:
    colour = _COLOURS[finding.severity]
    tags = [finding.id, *([] if finding.rule == "model" else [finding.rule])]
    tags += ["needs approval"] * finding.needs_approval
    tags += [finding.evidence] if finding.evidence in ("unverified", "reproduced") else []
    label = styled(finding.severity.title(), fg=colour, bold=True)
    yield f"{label}  {styled(location(finding), bold=True)}  {styled(' · '.join(tags), dim=True)}"
    yield from prose(finding.title, "  ", bold=True)
    width = len(str(finding.excerpt.marked.stop if finding.excerpt else 0))
    if finding.excerpt:
        yield from _excerpt(finding.excerpt, colour, width)
    yield from prose(finding.detail, "  ")
    if finding.suggestion:
        yield styled("  Suggested fix:", dim=True)
        for line in finding.suggestion.split("\n"):
            yield styled(f"  + {'':{width}} │ {line.expandtabs(4)}", fg="green")
    if finding.proof:
        yield from _proof(finding.proof)


def _proof(proof: Proof) -> Iterator[str]:
    yield from prose(proof_note(proof), "  ", fg="green" if proof.test else "yellow")
    for heading, lines in proof_listings(proof):
        yield styled(f"  {heading}", dim=True)
        yield from (styled(f"    │ {line.expandtabs(4)}") for line in lines)


def _excerpt(excerpt: Excerpt, colour: str, width: int) -> Iterator[str]:
    if excerpt.removed:
        yield styled("  Removed by this change:", dim=True)
    for number, line in enumerate(excerpt.lines[:_LONGEST_EXCERPT], excerpt.first_line):
        row = f"{number:{width}} │ {shorten(line.expandtabs(4), _LONGEST_CODE_LINE)}"
        if number in excerpt.marked:
            yield styled(f"  {'-' if excerpt.removed else '>'} {row}", fg=colour)
        elif line.strip():
            yield styled(f"    {row}", dim=True)


def _gate(gate: GateResult) -> Iterator[str]:
    label = styled(f"{gate.status.title():7}", fg=_GATE_COLOURS[gate.status], bold=True)
    details = [styled(" · ".join(shown), dim=True)] if (shown := gate_figures(gate)) else []
    yield "  ".join([label, styled(gate.id, bold=True), *details])
    yield from prose(gate.reason or "", "  ")
    if output := gate_output(gate):
        yield from (styled(f"  │ {line}") for line in output)
        yield ""


def _left_out(files: list[FileResult]) -> Iterator[str]:
    for (state, reason), paths in unreviewed(files).items():
        if state == "failed":
            yield from prose(f"{_STATE_LABELS[state]}: {some_of(paths)}. {reason}", fg="yellow")
        else:
            yield from prose(f"{_STATE_LABELS[state]}: {some_of(paths)} ({reason})", dim=True)
