"""The report for a terminal. Styles are always written; `click.echo` strips them when piped."""

import shutil
import textwrap
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import click

from githarness.findings import Excerpt, Finding, Proof
from githarness.report import wording
from githarness.report.model import FileResult, GateResult, Preview, Report, StageResult
from githarness.text import escape_for_log, plural, shorten

_COLOURS = {"critical": "red", "major": "yellow", "minor": "cyan"}
_STATUS_COLOURS = {"SUCCEEDED": "green", "FAILED": "red", "BLOCKED": "yellow", "CANCELED": "yellow"}
_GATE_COLOURS = {"passed": "green", "failed": "red", "blocked": "yellow", "skipped": None}
_STATE_LABELS = {"failed": "Files not reviewed", "skipped": "Skipped", "checked": "Built-in checks only"}
_MOST_FINDINGS = 50
_LONGEST_EXCERPT = 12
_LONGEST_CODE_LINE = 240

Cell = str | tuple[str, str]  # text, or text and its colour


def render(report: Report) -> str:
    return "\n".join([*body(report, report.findings), closing_line(report)])


def body(report: Report, findings: Sequence[Finding], between: Sequence[str] = ()) -> list[str]:
    """All but the closing line, with these findings in full and the `between` lines after them."""
    lines = [line for stage in report.stages for line in _stage(stage)]
    lines += [*diff_lines(report.proposal.diff), ""] if report.proposal and report.proposal.diff else []
    lines += [*in_full(findings), *between]
    lines += [line for gate in report.gates for line in _gate(gate)]
    lines += _left_out(report.files)
    lines += [line for note in report.notes for line in prose(note, fg="yellow")]
    return lines + [styled(line) for text in wording.follow_ups(report) for line in text.split("\n")]


def in_full(findings: Sequence[Finding]) -> list[str]:
    lines = [line for finding in findings[:_MOST_FINDINGS] for line in (*_finding(finding), "")]
    if more := len(findings[_MOST_FINDINGS:]):
        lines.append(
            styled(f"… and {more:,} more, no graver than these. --format json lists them all.", bold=True)
        )
    return lines


def closing_line(report: Report, headline: str | None = None) -> str:
    colour = "yellow" if report.findings and report.status == "SUCCEEDED" else _STATUS_COLOURS[report.status]
    figures = styled(" · ".join(["", *wording.figures(report)]), dim=True)
    return f"githarness: {styled(headline or wording.headline(report), fg=colour, bold=True)}{figures}"


def render_preview(preview: Preview) -> str:
    lines = []
    blocks = [("System prompt, sent with each request", preview.system_prompt)] if preview.requests else []
    for number, request in enumerate(preview.requests, 1):
        size = f"about {request.tokens:,} tokens, {request.mode} mode"
        blocks.append((f"Request {number}: {wording.some_of(request.paths)} ({size})", request.text))
    for heading, text in blocks:
        lines += [styled(heading, bold=True), *(styled(f"  {line}") for line in text.split("\n")), ""]
    if context := [item for request in preview.requests for item in request.context]:
        lines += [styled("Context chosen", bold=True), *(styled(f"  {item}") for item in context), ""]
    lines += _left_out(preview.left_out)
    lines += [line for note in preview.notes for line in prose(note, fg="yellow")]
    if preview.model:
        cost = "price unknown" if preview.cost_usd is None else f"about {wording.money(preview.cost_usd)}"
        endpoint = f" at {preview.endpoint}" if preview.endpoint else ""
        fallback = f", falling back to {preview.fallback}" if preview.fallback else ""
        lines += prose(
            f"Would send {plural(len(preview.requests), 'request')} to {preview.model}{endpoint}{fallback}: "
            f"about {preview.input_tokens:,} tokens, {cost}. Each request that yields "
            "findings is followed by a reflection of about the same size."
        )
    return "\n".join([*lines, f"githarness: {styled('Dry run', bold=True)} · nothing was sent"])


def styled(text: str, **style: Any) -> str:
    """Escape and style text. All outside text must pass through here on its way to the terminal."""
    return click.style(escape_for_log(text), **style) if style else escape_for_log(text)


def prose(text: str, indent: str = "", **style: Any) -> list[str]:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 40), 110) - len(indent) - 1
    wrapped = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [indent + styled(line, **style) for line in wrapped]


def table(titles: Sequence[str], rows: Iterable[Sequence[Cell]], *, right: Container[int]) -> list[str]:
    """Columns as wide as their content. Those whose index is in `right` are aligned to the right."""
    cells = [[(cell, None) if isinstance(cell, str) else cell for cell in row] for row in (titles, *rows)]
    widths = [max(len(escape_for_log(text)) for text, _ in column) for column in zip(*cells, strict=True)]

    def padded(index: int, text: str, colour: str | None) -> str:
        padding = " " * (widths[index] - len(escape_for_log(text)))
        shown = styled(text, fg=colour) if colour else styled(text)
        return padding + shown if index in right else shown + padding

    heading, *lines = (
        "  ".join(padded(index, *cell) for index, cell in enumerate(row)).rstrip() for row in cells
    )
    return [styled(heading, dim=True), *lines]


def diff_lines(diff: str) -> list[str]:
    styles: dict[str, dict[str, Any]] = {"+": {"fg": "green"}, "-": {"fg": "red"}, "@": {"dim": True}}
    lines = []
    for line in diff.split("\n"):
        style = {"bold": True} if line.startswith(("--- ", "+++ ")) else styles.get(line[:1], {})
        lines.append(styled(line.expandtabs(4), **style))
    return lines


def _stage(stage: StageResult) -> Iterator[str]:
    if stage.agent == "supervisor" and not stage.reason:
        return  # its findings are listed below
    details = f" · {plural(stage.attempts, 'attempt')}" if stage.attempts > 1 else ""
    details += f" · stopped: {stage.reason}" if stage.reason else ""
    yield styled(stage.agent.replace("_", " ").title(), bold=True) + styled(details, dim=True)
    yield from (line for paragraph in stage.summary.split("\n") for line in prose(paragraph, "  "))
    yield from prose(stage.detail or "", "  ", fg="yellow")
    yield ""


def heading(finding: Finding) -> str:
    tags = [finding.id, *([] if finding.rule == "model" else [finding.rule])]
    tags += ["needs approval"] if finding.needs_approval else []
    tags += [finding.evidence] if finding.evidence in ("unverified", "reproduced") else []
    label = styled(finding.severity.title(), fg=_COLOURS[finding.severity], bold=True)
    return f"{label}  {styled(wording.location(finding), bold=True)}  {styled(' · '.join(tags), dim=True)}"


def _finding(finding: Finding) -> Iterator[str]:
    colour = _COLOURS[finding.severity]
    yield heading(finding)
    yield from prose(finding.title, "  ", bold=True)
    width = len(str(finding.excerpt.marked.stop if finding.excerpt else 0))
    if finding.excerpt:
        yield from _excerpt(finding.excerpt, colour, width)
    yield from prose(finding.detail, "  ")
    for place in finding.related:
        yield styled(f"  See {place.path}:{place.line}  ", dim=True) + styled(shorten(place.code, 80))
    if finding.suggestion:
        yield styled("  Suggested fix:", dim=True)
        for line in finding.suggestion.split("\n"):
            yield styled(f"  + {'':{width}} │ {line.expandtabs(4)}", fg="green")
    if finding.proof:
        yield from _proof(finding.proof)


def _proof(proof: Proof) -> Iterator[str]:
    yield from prose(wording.proof_note(proof), "  ", fg="green" if proof.test else "yellow")
    for heading, lines in wording.proof_listings(proof):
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
    details = [styled(" · ".join(shown), dim=True)] if (shown := wording.gate_figures(gate)) else []
    yield "  ".join([label, styled(gate.id, bold=True), *details])
    yield from prose(gate.reason or "", "  ")
    if output := wording.gate_output(gate):
        yield from (styled(f"  │ {line}") for line in output)
        yield ""


def _left_out(files: list[FileResult]) -> Iterator[str]:
    for (state, reason), paths in wording.unreviewed(files).items():
        if state == "failed":
            yield from prose(f"{_STATE_LABELS[state]}: {wording.some_of(paths)}. {reason}", fg="yellow")
        else:
            yield from prose(f"{_STATE_LABELS[state]}: {wording.some_of(paths)} ({reason})", dim=True)
