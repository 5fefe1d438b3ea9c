"""Sentences that every format shares."""

from collections import Counter
from collections.abc import Iterable, Iterator

from githarness.findings import SEVERITIES, Finding, Proof
from githarness.report.model import FileResult, FindingsReport, GateResult, GatesReport, Report, Usage
from githarness.text import plural, shorten, split_lines

_NAMED_TESTS = 10
_OUTPUT_LINES = 40
_DROPPED = {"invented": "dropped as not in the code", "refuted": "refuted on reflection"}


def severities(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(f"{counts[level]} {level.title()}" for level in SEVERITIES if counts[level])


def next_step(findings: Iterable[Finding]) -> str | None:
    """The commands that deal with the model's findings."""
    by_model = [finding for finding in findings if finding.rule == "model"]
    if not by_model:
        return None
    named = "ID" if by_model[1:] else by_model[0].id
    fix = "fix" if any(finding.suggestion for finding in by_model) else "fix --agent"
    return (
        f'To fix: githarness {fix} · Unclear? githarness ask {named} "…"\n'
        f'Wrong or intended? githarness dismiss {named} --reason "…"'
    )


def headline(report: Report) -> str:
    found = severities(report.findings)
    if isinstance(report, FindingsReport):
        is_whole = report.status == "SUCCEEDED" and all(file.state == "reviewed" for file in report.files)
        return (f"Open: {found}" if found else "No open findings") + (
            "" if is_whole else "; not all is reviewed"
        )
    if report.status != "SUCCEEDED":
        return f"{report.status.title()}: {found}" if found else report.status.title()
    if report.waived_by:
        return f"Model review waived; {found}" if found else "Model review waived"
    if found:
        return f"{found}, not blocking"
    if report.briefing and not any(file.state == "reviewed" for file in report.files):
        return "Checks passed" if report.proposal else "No change proposed"
    if isinstance(report, GatesReport):
        return _gates_headline(report.gates)
    if not report.files:
        return "Nothing to review"
    return (
        "No findings" if any(file.state == "reviewed" for file in report.files) else "Built-in checks passed"
    )


def _gates_headline(gates: list[GateResult]) -> str:
    statuses = {gate.status for gate in gates} - {"skipped"}
    if not statuses:
        return "No gate applies to this change" if gates else "No gates"
    return "Gates passed" if statuses == {"passed"} else "No required gate failed"


def gate_totals(gates: list[GateResult]) -> list[str]:
    """Count gates by status. Those that did not pass are named, since their heading may have scrolled away."""
    parts: list[str] = []
    for status in ("failed", "blocked", "passed", "skipped"):
        if ids := [gate.id for gate in gates if gate.status == status]:
            names = f" ({some_of(ids, 3)})" if status in ("failed", "blocked") else ""
            parts.append(f"{len(ids) if parts else plural(len(ids), 'gate')} {status}{names}")
    return [", ".join(parts)] if parts else []


def gate_problems(gates: list[GateResult]) -> Iterator[tuple[GateResult, str]]:
    for gate in gates:
        if gate.status in ("failed", "blocked"):
            problem = f"Gate {gate.id} {gate.status}" + (f": {gate.reason}" if gate.reason else "")
            yield gate, "\n".join([problem, *failed_tests(gate)])


def gate_figures(gate: GateResult) -> list[str]:
    return [
        *([] if gate.tests is None else [plural(gate.tests, "test")]),
        *([plural(gate.attempts, "attempt")] if gate.attempts > 1 else []),
        *([f"{gate.seconds:.1f} s"] if gate.attempts else []),
        *([] if gate.required else ["not required"]),
    ]


def gate_output(gate: GateResult) -> list[str]:
    """The last lines, for a gate that did not pass, and then the tests that failed."""
    lines = [] if gate.status == "passed" else split_lines(gate.output.strip("\n"))
    shown = [shorten(line.expandtabs(4), 240) for line in lines[-_OUTPUT_LINES:]]
    if lines[_OUTPUT_LINES:]:
        shown.insert(0, "[earlier output left out; `githarness gates --format json` has more]")
    return [*shown, "", *failed_tests(gate)] if gate.failed_tests else shown


def failed_tests(gate: GateResult) -> list[str]:
    """Those that the change broke come first."""
    old = gate.failed_on_base or []
    new = [name for name in gate.failed_tests if name not in old]
    heading = (
        "Failed tests:" if gate.failed_on_base is None else "Failed with this change, and not on the base:"
    )
    lines = []
    for title, names in ((heading, new), ("Failed on the base too:", old)):
        if names:
            lines += [title, *(f"  {shorten(name, 200)}" for name in names[:_NAMED_TESTS])]
            lines += (
                ["  and more; `githarness gates --format json` lists them"] if names[_NAMED_TESTS:] else []
            )
    return lines


def coverage(report: Report) -> str:
    states, total = Counter(file.state for file in report.files), len(report.files)
    if states["reviewed"] == total:
        return f"{plural(total, 'file')} reviewed" if total else "no changed files"
    labels = {"reviewed": "reviewed", "failed": "not reviewed", "checked": "checked", "skipped": "skipped"}
    parts = [(number, labels[state]) for state in labels if (number := states[state])]  # type: ignore[index]
    return ", ".join(
        [f"{plural(parts[0][0], 'file')} {parts[0][1]}", *(f"{n:,} {label}" for n, label in parts[1:])]
    )


def figures(report: Report) -> list[str]:
    """Coverage, what was dropped, time and cost."""
    dropped = [f"{number} {_DROPPED.get(why, why)}" for why, number in report.dropped.items() if number]
    usage = report.usage
    covered = [] if isinstance(report, GatesReport) else [coverage(report)]
    return [
        *covered,
        *gate_totals(report.gates),
        *dropped,
        f"{report.seconds:.1f} s",
        *([spent(usage)] if usage.calls else []),
    ]


def spent(usage: Usage) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    return f"{tokens:,} tokens, price unknown" if usage.cost_usd is None else money(usage.cost_usd)


def follow_ups(report: Report) -> list[str]:
    """Where a task's results are, and what to do next."""
    lines = [f"Briefing: {report.briefing}"] if report.briefing else []
    if proposal := report.proposal:
        files = plural(len(proposal.files), "file")
        lines.append(
            {
                "saved": f"A proposal for {files} is saved, not applied. To apply it: githarness apply {proposal.id}",
                "applied": f"The proposal is applied to {files}. Nothing is staged.",
                "rejected": "The proposal is rejected; nothing is applied.",
            }[proposal.state]
        )
    return lines + ([report.next_step] if report.next_step else [])


def money(usd: float) -> str:
    return f"${usd:.2f}" if usd >= 0.1 or usd == 0 else f"${max(usd, 0.0001):.4f}"


def proof_note(proof: Proof) -> str:
    gates = {None: "", True: " The fix passes the gates.", False: " The fix does not pass the gates."}
    return proof.note + gates[proof.fix_passes_gates]


def proof_listings(proof: Proof) -> list[tuple[str, list[str]]]:
    if not proof.test:
        return []
    output = [line for line in split_lines(proof.output or "") if line.strip()]
    return [
        (f"The test, {proof.test_path}:", _both_ends(split_lines(proof.test), 60)),
        (f"Output of {proof.command}:", _both_ends(output, 24)),
    ]


def _both_ends(lines: list[str], most: int) -> list[str]:
    if len(lines) > most + 1:
        lines = [*lines[: most // 2], f"… {plural(len(lines) - most, 'more line')}", *lines[-most // 2 :]]
    return [shorten(line, 200) for line in lines]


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
