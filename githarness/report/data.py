"""The report as JSON."""

import json
from dataclasses import asdict
from typing import Any

from githarness.findings import Finding
from githarness.report.model import FindingsReport, Preview, Report


def render(report: Report) -> str:
    return dump(as_data(report))


def as_data(report: Report) -> dict[str, Any]:
    return {
        "version": 1,
        "runId": report.run_id,
        "status": report.status,
        "reasons": report.reasons,
        "findings": [_finding(finding) for finding in report.findings],
        "overview": [camel_keys(note) for note in report.overview],
        "files": [asdict(file) for file in report.files],
        "gates": [camel_keys(gate) for gate in report.gates],
        "usage": camel_keys(report.usage),
        "dropped": report.dropped,
        "notes": report.notes,
        "stages": [camel_keys(stage) for stage in report.stages],
        "proposal": report.proposal and camel_keys(report.proposal),
        "briefing": report.briefing,
        "nextStep": report.next_step,
        "waivedBy": report.waived_by,
        "model": report.model,
        "seconds": round(report.seconds, 3),
    } | ({"reviews": list(map(camel_keys, report.reviews))} if isinstance(report, FindingsReport) else {})


def render_preview(preview: Preview) -> str:
    return dump({"version": 1, "dryRun": True, "inputTokens": preview.input_tokens} | camel_keys(preview))


def dump(data: object) -> str:
    # An Actions runner obeys `##[` anywhere in a log; the escape means the same to a JSON parser.
    return json.dumps(data, indent=2).replace("##[", "##\\u005b")


def camel_keys(record: Any) -> dict[str, Any]:
    return asdict(record, dict_factory=lambda items: {_camel(name): value for name, value in items})


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def _finding(finding: Finding) -> dict[str, Any]:
    fields = camel_keys(finding)
    del fields["excerpt"]
    excerpt = finding.excerpt
    return fields | {
        "code": excerpt and "\n".join(excerpt.code),
        "removed": bool(excerpt and excerpt.removed),
        "related": [vars(place) for place in finding.related],
    }
