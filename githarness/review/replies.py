"""What the model answers. People who override a prompt rely on these: new fields must be optional."""

import re
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from githarness.findings import Severity
from githarness.review.overview import ReportedOverview

_SYNONYMS = {
    "blocker": "critical",
    "high": "major",
    "medium": "major",
    "error": "major",
    "warning": "minor",
    "low": "minor",
    "nit": "minor",
    "info": "minor",
}


def _graded(given: object) -> str:
    word = str(given).strip().lower()
    return _SYNONYMS.get(word, word)


_Severity = Annotated[Severity, BeforeValidator(_graded)]


class _Reply(BaseModel):
    model_config = ConfigDict(defer_build=True)


class ReportedPlace(_Reply):
    path: str
    line: int | None = None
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


class ReportedFinding(_Reply):
    path: str
    line: int | None = None
    quote: str
    severity: _Severity
    title: str
    scenario: str = ""
    related: Annotated[list[ReportedPlace], BeforeValidator(_places)] = []
    suggestion: str | None = None


class Critique(_Reply):
    findings: list[ReportedFinding]
    overview: ReportedOverview = []
    need: list[str] | None = None  # symbols or paths, with which a team's own prompt may ask for code


class Judgement(_Reply):
    finding: int
    reason: str = ""  # before `keep`, so that a model held to the schema reasons first
    keep: bool
    severity: _Severity | None = None
    quote: str | None = None
    fix_ok: bool | None = None


class Reflection(_Reply):
    verdicts: list[Judgement]
    need: list[str] | None = None
