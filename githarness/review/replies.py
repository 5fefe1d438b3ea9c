"""What the model answers. People who override a prompt rely on these: new fields must be optional."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from githarness.findings import Severity
from githarness.review.overview import ReportedOverview

_SEVERITIES = {
    "critical": ("critical", "blocker", "blocking", "fatal", "p0"),
    "major": ("major", "high", "medium", "error"),
    "minor": ("minor", "warning", "low", "nit", "nitpick", "info", "note", "suggestion", "style", "trivial"),
}


def _graded(given: object) -> str | None:
    words = set(re.findall(r"[a-z\d-]+", str(given).lower()))
    return next((severity for severity, synonyms in _SEVERITIES.items() if words & set(synonyms)), None)


def _first_line(given: object) -> int | None:
    """Models write `L12`, `12-14` and `[12, 14]` too. The quote places a finding that has no line."""
    number = re.search(r"\d{1,9}", str(given))
    return int(number[0]) if number else None


def _joined(given: object) -> object:
    return "\n".join(map(str, given)) if isinstance(given, list) else given


_Line = Annotated[int | None, BeforeValidator(_first_line)]
_Prose = Annotated[str, BeforeValidator(lambda given: _joined(given or ""))]


class _ReplyModel(BaseModel):
    model_config = ConfigDict(defer_build=True)


class ReportedPlace(_ReplyModel):
    path: str
    line: _Line = None
    quote: str | None = None


def _places(given: object) -> list[object]:
    """Accepts `path:line` too, and leaves out what is no place, which must not cost the finding."""
    places: list[object] = []
    for place in given if isinstance(given, list) else ():
        if isinstance(place, str) and (named := re.match(r"(.+?):(\d{1,9})", place)):
            place = {"path": named[1], "line": named[2]}
        with suppress(ValidationError):
            places.append(ReportedPlace.model_validate(place))
    return places


class ReportedFinding(_ReplyModel):
    path: str
    line: _Line = None
    quote: Annotated[str, BeforeValidator(_joined)]
    # An unknown word must not cost the finding, which reflection grades again.
    severity: Annotated[Severity, BeforeValidator(lambda given: _graded(given) or "major")]
    title: str
    scenario: _Prose = ""
    related: Annotated[list[ReportedPlace], BeforeValidator(_places)] = []
    suggestion: str | None = None


class Critique(_ReplyModel):
    findings: list[ReportedFinding]
    overview: ReportedOverview = []
    need: list[str] | None = None  # symbols or paths, with which a team's own prompt may ask for code


class Judgement(_ReplyModel):
    finding: int
    reason: _Prose = ""  # before `keep`, so that a model held to the schema reasons first
    keep: bool
    severity: Annotated[Severity | None, BeforeValidator(_graded)] = None
    quote: str | None = None
    fix_ok: bool | None = None


class Reflection(_ReplyModel):
    verdicts: list[Judgement]
    need: list[str] | None = None
