"""The reasons that a team gave for dismissing findings. Reflection is shown those that bear on a new one."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from githarness.findings import finding_id
from githarness.git.change import FileVersion
from githarness.review.candidates import Candidate
from githarness.review.guidance import lines_within, quoted
from githarness.secrets import mask
from githarness.text import collapse_whitespace, shorten
from githarness.tools.visibility import Visibility

_HEADING = (
    "Team guidance: why earlier findings were dismissed. Drop a finding only if the reason is true of it too"
)
_MOST_SHOWN = 6
_LEAST_SHARED_WORDS = 2
_STEM_LENGTH = 5
_COMMON_WORDS = (
    "the and for are but not was has had can its our out any all may now new one too that this with from when "
    "then than have does into only also will been here there which these they them never always would should "
    "before after because without code change line file function value call intended"
)


@dataclass(frozen=True)
class Precedent:
    """A dismissed finding. The policy records only its id and the reason."""

    id: str
    path: str
    title: str
    reason: str
    author: str  # who gave the reason


def precedents_for(
    candidates: Sequence[Candidate], from_host: Sequence[Precedent], scope: Visibility, tokens: int
) -> str:
    """The dismissals in these findings' files or of their kind, the most alike first."""
    versions = {candidate.target.version.path: candidate.target.version for candidate in candidates}
    known = [*from_host, *_from_policy(scope, list(versions.values()))]
    claims = [_stems(f"{candidate.claim.title} {candidate.claim.scenario}") for candidate in candidates]
    scores = {}
    for precedent in known:
        stems = _stems(f"{precedent.title} {precedent.reason}")
        shared = max(len(stems & claim) for claim in claims)
        is_here = any(path == precedent.path or path in precedent.reason for path in versions)
        # A finding's title describes its code, so it is as confined as that file.
        if (is_here or shared >= _LEAST_SHARED_WORDS) and not (
            precedent.path and scope.withheld_reason(precedent.path)
        ):
            scores[_line(precedent)] = shared + _LEAST_SHARED_WORDS * is_here
    lines = lines_within(sorted(scores, key=lambda line: -scores[line])[:_MOST_SHOWN], tokens)
    return quoted(_HEADING, lines) if lines else ""


def _from_policy(scope: Visibility, versions: Sequence[FileVersion]) -> Iterator[Precedent]:
    """An id is a hash of a path and a line, so the lines of these files tell which dismissals are theirs."""
    unplaced = {
        dismissal.id: Precedent(dismissal.id, "", "", dismissal.reason, "")
        for dismissal in scope.policy.dismissed
    }
    for version in versions if unplaced else ():
        for code, count in Counter(map(collapse_whitespace, version.lines)).items():
            for twins in range(count):
                found = finding_id("model", version.path, f"{code} #{twins}" if twins else code)
                if precedent := unplaced.pop(found, None):
                    yield replace(precedent, path=version.path, title=f"on the line `{code}`")
    yield from unplaced.values()


def _line(precedent: Precedent) -> str:
    about = f"{precedent.path}, {shorten(mask(precedent.title), 160)}: " if precedent.path else ""
    return collapse_whitespace(about + shorten(mask(precedent.reason), 400))


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"\w{3,}", text.lower())) - set(_COMMON_WORDS.split())
    return {word.removesuffix("s")[:_STEM_LENGTH] for word in words}
