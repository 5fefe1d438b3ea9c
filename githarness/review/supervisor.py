"""The review graph: each unit is critiqued, anchored and reflected on, beside the others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field
from functools import partial
from posixpath import normpath

from githarness.findings import Finding
from githarness.git.change import Change, FileChange
from githarness.llm.client import Client
from githarness.llm.errors import ModelError, TooLarge
from githarness.review.anchor import Target
from githarness.review.candidates import Candidate, merged, without_repeats
from githarness.review.plan import Plan
from githarness.review.replies import Claim, Critique, Reflection
from githarness.review.requests import reflection_request
from githarness.review.units import Unit, halve
from githarness.text import count, printable
from githarness.threads import side_by_side

_MOST_SPLITS = 2
_FINDINGS_PER_REFLECTION = 8


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    failures: dict[str, ModelError] = field(default_factory=dict)  # by path
    dropped: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Outcome") -> None:
        self.findings += other.findings
        self.failures = other.failures | self.failures
        self.dropped += other.dropped

    def keep(self, finding: Finding | None) -> None:
        if finding:
            self.findings.append(finding)
        else:
            self.dropped["invented"] += 1

    def fail(self, files: Iterable[FileChange], error: ModelError) -> None:
        self.failures |= {file.path: error for file in files}


@dataclass(frozen=True)
class Supervisor:
    change: Change
    plan: Plan
    client: Client

    def review(self, progress: Callable[[str], None]) -> Outcome:
        units = self.plan.units
        futures = side_by_side([partial(self._review_unit, unit) for unit in units], self.plan.concurrency)
        progress(f"reviewing {count(len(self.plan.files), 'file')}")
        for done, _ in enumerate(as_completed(futures), 1):
            progress(f"reviewing, {done} of {len(units)} parts done")
        total = Outcome()
        for future in futures:
            total.add(future.result())
        total.findings = merged(total.findings)
        return total

    def _review_unit(self, unit: Unit, splits: int = 0) -> Outcome:
        outcome, plan = Outcome(), self.plan
        try:
            critique = self.client.ask(
                "critique", plan.critique_prompt, plan.request(unit), Critique, mode=plan.mode
            )
        except ModelError as error:
            parts = halve(unit) if isinstance(error, TooLarge) and splits < _MOST_SPLITS else []
            if len(parts) < 2:
                outcome.fail((piece.file for piece in unit), error)
            else:
                for part in parts:
                    outcome.add(self._review_unit(part, splits + 1))
            return outcome
        placed = [candidate for claim in critique.findings if (candidate := self._place(claim, unit))]
        outcome.dropped["invented"] += len(critique.findings) - len(placed)
        candidates = without_repeats(placed)
        for start in range(0, len(candidates), _FINDINGS_PER_REFLECTION):
            self._reflect(candidates[start : start + _FINDINGS_PER_REFLECTION], unit, outcome)
        return outcome

    def _place(self, claim: Claim, unit: Unit) -> Candidate | None:
        target = self._target(claim.path, unit)
        return Candidate(claim, target, target.locate(claim.quote, claim.line)) if target else None

    def _target(self, named: str, unit: Unit) -> Target | None:
        cleaned = normpath(named.strip().replace("\\", "/")).lstrip("/")
        for path in (named, cleaned, cleaned.removeprefix("a/").removeprefix("b/")):
            if pieces := [piece for piece in unit if path in piece.file.paths]:
                shown = {row.line for piece in pieces for row in piece.rows}
                return Target(pieces[0].file.latest, pieces[0].file, shown)
            if file := self.change.by_path.get(path):
                return Target(file.latest, file) if file in self.plan.files else None
            if version := self.change.version_in(self.change.head, path):
                return Target(version) if self.plan.scope.may_send(path) and version.is_text else None
        namesakes = {piece.file.path for piece in unit if _means(cleaned, piece.file.path)}
        return self._target(namesakes.pop(), unit) if len(namesakes) == 1 else None

    def _reflect(self, candidates: Sequence[Candidate], unit: Unit, outcome: Outcome) -> None:
        plan = self.plan
        request = reflection_request(candidates, plan.guidance_for(unit), plan.room)
        check = partial(_judges_all, len(candidates))
        try:
            reflection = self.client.ask(
                "reflection", plan.reflection_prompt, request, Reflection, mode=plan.mode, check=check
            )
        except ModelError as error:
            if isinstance(error, TooLarge) and len(candidates) > 1:
                self._reflect(candidates[::2], unit, outcome)
                self._reflect(candidates[1::2], unit, outcome)
                return
            files = [piece.file for piece in unit]
            outcome.fail(
                [each.target.file for each in candidates if each.target.file in files] or files, error
            )
            for candidate in candidates:
                outcome.keep(candidate.unverified())
            return
        verdicts = {verdict.finding: verdict for verdict in reflection.verdicts}
        for number, candidate in enumerate(candidates, 1):
            if verdicts[number].keep:
                outcome.keep(candidate.confirmed(verdicts[number]))
            else:
                outcome.dropped["refuted" if candidate.anchor else "invented"] += 1


def _means(named: str, path: str) -> bool:
    """Models shorten a path, or add a heading's remark, a line number, quotes or a made-up root."""
    named, path = named.casefold(), printable(path).replace("\\", "/").casefold()
    return path.endswith(f"/{named}") or bool(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w./-])", named))


def _judges_all(findings: int, reflection: Reflection) -> None:
    if missing := set(range(1, findings + 1)) - {verdict.finding for verdict in reflection.verdicts}:
        raise ValueError(f"no verdict for finding {', '.join(map(str, sorted(missing)))}")
    if len({(each.finding, each.keep) for each in reflection.verdicts}) > len(
        {each.finding for each in reflection.verdicts}
    ):
        raise ValueError("one finding is both kept and dropped")
