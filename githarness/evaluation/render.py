"""An evaluation's results, as JSON and as text."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from githarness.evaluation.case import Case
from githarness.evaluation.run import EvaluationResults
from githarness.evaluation.scores import (
    Accuracy,
    CaseResult,
    Estimate,
    ReviewerName,
    f1_gain,
    score,
    worth_of,
)
from githarness.report.data import camel_keys, dump
from githarness.report.model import Usage
from githarness.report.wording import money, spent
from githarness.secrets import mask
from githarness.text import escape_for_log, plural


def listing(cases: Mapping[str, Case], output: str) -> str:
    if output == "json":
        return dump({"version": 1, "dryRun": True, "cases": len(cases), "names": list(cases)})
    lines = [f"{name}: {plural(len(case.expected), 'expected finding')}" for name, case in cases.items()]
    return "\n".join(map(escape_for_log, [*lines, f"{plural(len(cases), 'case')}, not scored."]))


def as_json(results: EvaluationResults) -> str:
    baseline = results.of("baseline")
    data: dict[str, Any] = {
        "version": 1,
        "cases": len(results.cases),
        "reviewedBy": results.model,
        "judgedBy": results.judge,
        "notes": results.notes,
        **{reviewer: _reviewer(results.of(reviewer)) for reviewer in results.reviewers},
        **(_figures(f1Gain=f1_gain(results.of("model"), baseline)) if baseline else {}),
        "judgeUsage": camel_keys(_judge_usage(results)),
        "seconds": round(results.seconds, 3),
        "problems": [{"case": name, "reviewer": who, "problem": why} for name, who, why in results.problems],
        "results": [
            {
                "case": name,
                "tags": case.tags,
                "expected": [
                    each.model_dump() | {"description": mask(each.description)} for each in case.expected
                ],
                **{reviewer: _trial(result) for reviewer, result in results.case_results[name].items()},
            }
            for name, case in results.cases.items()
        ],
    }
    return dump(data)


def _reviewer(case_results: list[CaseResult]) -> dict[str, Any]:
    scored = score(case_results)
    return {
        "ran": bool(case_results),
        **_accuracy(scored.overall),
        "bySeverity": {severity: _accuracy(each) for severity, each in scored.by_severity.items()},
        "criticalAndMajor": _accuracy(scored.serious),
        "assessed": camel_keys(worth_of(case_results)),
        "falseAlarms": {"cleanCases": scored.clean_cases}
        | _figures(any=scored.alarms, criticalOrMajor=scored.serious_alarms),
        "perCase": _figures(tokens=scored.tokens, costUsd=scored.cost_usd, seconds=scored.seconds),
        "usage": camel_keys(sum((result.usage for result in case_results), Usage())),
    }


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    figures = _figures(precision=accuracy.precision, recall=accuracy.recall, f1=accuracy.f1)
    return figures | accuracy.counts._asdict()


def _figures(**estimates: Estimate | None) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for name, estimate in estimates.items():
        data[name] = estimate and round(estimate.value, 6)
        data[f"{name}Interval"] = estimate and [round(estimate.low, 6), round(estimate.high, 6)]
    return data


def _trial(result: CaseResult) -> dict[str, Any]:
    findings = []
    for index, finding in enumerate(result.findings):
        match, assessment = result.matches.get(index), result.assessments.get(index)
        findings.append(
            camel_keys(finding)
            | {"matched": match and match.expected, "why": match and match.reason}
            | {"assessment": assessment and assessment.model_dump(exclude={"finding"})}
        )
    return {
        "findings": findings,
        "missed": result.missed,
        "dropped": result.dropped,
        "problem": result.problem,
        "usage": camel_keys(result.usage),
        "seconds": round(result.seconds, 3),
    }


def _judge_usage(results: EvaluationResults) -> Usage:
    return sum(
        (result.judge_usage for reviewer in results.reviewers for result in results.of(reviewer)), Usage()
    )


def as_text(results: EvaluationResults) -> str:
    return "\n".join(escape_for_log(line) for line in _lines(results))


def _lines(results: EvaluationResults) -> Iterator[str]:
    who = f", reviewed by {results.model}, judged by {results.judge}" if results.model else ""
    yield f"{plural(len(results.cases), 'case')}{who}, in {results.seconds:.1f} s. Brackets hold 95 % intervals."
    yield from results.notes
    columns = {
        each: _column(case_results, each) for each in results.reviewers if (case_results := results.of(each))
    }
    rows = [["", *columns]]
    rows += [
        [label, *(each.get(label, "-") for each in columns.values())]
        for label in next(iter(columns.values()))
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    yield from ("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield ""
    if baseline := results.of("baseline"):
        gain = _shown(f1_gain(results.of("model"), baseline), lambda share: f"{share * 100:+.0f}")
        yield f"F1 over the baseline, in points: {gain}"
    if (judging := _judge_usage(results)).calls:
        yield f"Judging, not counted above: {plural(judging.calls, 'call')}, {spent(judging)}"
    yield from (f"{name} ({reviewer}) {problem}" for name, reviewer, problem in results.problems)
    if results.problems:
        yield "What those cases expect counts as missed."
    yield "`--format json` lists each case's findings and misses."


def _column(case_results: list[CaseResult], reviewer: ReviewerName) -> dict[str, str]:
    scored, worth = score(case_results), worth_of(case_results)
    counts = scored.overall.counts
    cells = {
        "Expected and found": f"{counts.found} of {counts.expected}",
        "Distinct real defects": str(worth.real_defects),
        "Findings wrong or trivial": f"{worth.wrong + worth.trivial} of {counts.findings - worth.unassessed}",
        "Critical and Major that deserve it": f"{worth.deserving_that_grade} of {worth.critical_and_major}",
        "Findings not assessed": str(worth.unassessed),
        "Findings that match": f"{counts.right} of {counts.findings}",
    }
    for name, each in [("All", scored.overall), *scored.by_severity.items()]:
        cells |= {
            f"{name.title()}: precision %": _percent(each.precision, each.counts.findings),
            f"{name.title()}: recall %": _percent(each.recall, each.counts.expected),
            f"{name.title()}: F1 %": _percent(each.f1, each.counts.findings + each.counts.expected),
        }
    cells |= {
        "Critical and Major: precision %": _percent(scored.serious.precision, scored.serious.counts.findings),
        "Clean cases reviewed": str(scored.clean_cases),
        "  with any finding %": _percent(scored.alarms, scored.clean_cases),
        "  with a Critical or Major %": _percent(scored.serious_alarms, scored.clean_cases),
    }
    if reviewer != "checks":
        cells |= {
            "Tokens a case": _shown(scored.tokens, "{:,.0f}".format),
            "Cost a case": _shown(scored.cost_usd, money) if scored.cost_usd else "price unknown",
            "Seconds a case": _shown(scored.seconds, "{:.1f}".format),
        }
    return cells


def _percent(estimate: Estimate, out_of: int) -> str:
    return _shown(estimate, lambda share: f"{share * 100:.0f}") if out_of else "-"


def _shown(estimate: Estimate, written: Callable[[float], str]) -> str:
    return "{} [{}, {}]".format(*map(written, estimate))
