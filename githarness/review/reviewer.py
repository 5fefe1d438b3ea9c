"""The review graph: each unit is critiqued, anchored and reflected on, beside the others."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from githarness.findings import Finding
from githarness.llm.budget import Budget, estimate_tokens
from githarness.llm.client import Client
from githarness.llm.errors import ModelError, OutOfTime, TooLarge
from githarness.review.batch_plan import BatchPlan
from githarness.review.batches import Batch, Chunk, halve
from githarness.review.cache import ReviewCache
from githarness.review.candidates import Candidate, without_repeats
from githarness.review.placing import place, source_of
from githarness.review.prompts import reflection_request, with_cited, with_look_ups
from githarness.review.replies import Critique, Reflection
from githarness.text import plural
from githarness.threads import run_parallel

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet

_MOST_SPLITS = 2
_GRACE_SECONDS = 3
_FINDINGS_PER_REFLECTION = 8

Reply = TypeVar("Reply", Critique, Reflection)


@dataclass
class BatchResult:
    findings: dict[Chunk, list[Finding]] = field(default_factory=dict)
    failures: dict[Chunk, ModelError] = field(default_factory=dict)
    context: list[tuple[Chunk, "Snippet"]] = field(default_factory=list)  # what each answer rests on
    dropped: Counter[str] = field(default_factory=Counter)

    def add(self, other: "BatchResult") -> None:
        for piece, findings in other.findings.items():
            self.findings.setdefault(piece, []).extend(findings)
        self.failures |= other.failures
        self.context += other.context
        self.dropped += other.dropped

    def keep(self, piece: Chunk, finding: Finding | None) -> None:
        if finding:
            self.findings.setdefault(piece, []).append(finding)
        else:
            self.dropped["invented"] += 1


@dataclass(frozen=True)
class Reviewer:
    packing: BatchPlan
    client: Client
    memory: ReviewCache

    def review(self, budget: Budget, progress: Callable[[str], None]) -> BatchResult:
        units = self.packing.units
        futures = run_parallel([partial(self._review_unit, unit) for unit in units], self.packing.concurrency)
        progress(f"reviewing {plural(len({piece.file for unit in units for piece in unit}), 'file')}")
        # Requests end at the deadline by themselves. This is for a thread that is stuck elsewhere.
        with suppress(TimeoutError):
            for done, _ in enumerate(as_completed(futures, budget.seconds_left + _GRACE_SECONDS), 1):
                progress(f"reviewing, {done} of {len(units)} parts done")
        total, late = BatchResult(), OutOfTime("The deadline came first.")
        for unit, future in zip(units, futures, strict=True):
            total.add(
                future.result()
                if future.done()
                else BatchResult(failures={piece.whole: late for piece in unit})
            )
        return total

    def _review_unit(self, unit: Batch, splits: int = 0) -> BatchResult:
        outcome, plan = BatchResult(), self.packing.plan
        outcome.context += [
            (piece.whole, each) for piece in unit for each in (piece.enclosing, *piece.related) if each
        ]
        try:
            critique = self._ask(
                "critique", plan.critique_prompt, self.packing.request(unit), Critique, unit, outcome
            )
        except ModelError as error:
            parts = halve(unit) if isinstance(error, TooLarge) and splits < _MOST_SPLITS else []
            if len(parts) < 2:
                return BatchResult(failures={piece.whole: error for piece in unit})
            for part in parts:
                outcome.add(self._review_unit(part, splits + 1))
            return outcome
        claims = [*critique.findings, *(claim for piece in unit for claim in self.memory.to_recheck(piece))]
        placed = [candidate for claim in claims if (candidate := place(claim, unit, plan))]
        outcome.dropped["invented"] += len(claims) - len(placed)
        candidates = without_repeats(placed)
        for start in range(0, len(candidates), _FINDINGS_PER_REFLECTION):
            self._reflect(candidates[start : start + _FINDINGS_PER_REFLECTION], unit, outcome)
        return outcome

    def _reflect(self, candidates: Sequence[Candidate], unit: Batch, outcome: BatchResult) -> None:
        plan = self.packing.plan
        guidance, most_files = self.packing.guidance_for(unit), plan.scope.settings.context.max_files
        request = reflection_request(candidates, unit, guidance, self.packing.room, most_files)
        if len(candidates) > 1 and self._room_beside(request, unit) < 0:
            self._reflect_in_halves(candidates, unit, outcome)
            return
        if most_files:
            claims = [candidate.claim for candidate in candidates]
            cited = self.packing.briefing.cited(claims, request, self._room_beside(request, unit))
            outcome.context += [(piece.whole, each) for piece in unit for each in cited]
            request = with_cited(request, cited)
        check = partial(_judges_each_once, len(candidates))
        try:
            reflection = self._ask(
                "reflection", plan.reflection_prompt, request, Reflection, unit, outcome, check
            )
        except ModelError as error:
            if isinstance(error, TooLarge) and len(candidates) > 1:
                self._reflect_in_halves(candidates, unit, outcome)
                return
            for candidate in candidates:
                outcome.failures[source_of(candidate, unit)] = error
                outcome.keep(source_of(candidate, unit), candidate.unverified())
            return
        verdicts = {verdict.finding: verdict for verdict in reflection.verdicts}
        for number, candidate in enumerate(candidates, 1):
            if verdicts[number].keep:
                outcome.keep(source_of(candidate, unit), candidate.confirmed(verdicts[number]))
            else:
                outcome.dropped["refuted" if candidate.anchor else "invented"] += 1

    def _reflect_in_halves(self, candidates: Sequence[Candidate], unit: Batch, outcome: BatchResult) -> None:
        self._reflect(candidates[::2], unit, outcome)
        self._reflect(candidates[1::2], unit, outcome)

    def _room_beside(self, request: str, unit: Batch) -> int:
        return self.packing.room + estimate_tokens(self.packing.guidance_for(unit)) - estimate_tokens(request)

    def _ask(
        self,
        stage: str,
        prompt: str,
        request: str,
        reply: type[Reply],
        unit: Batch,
        outcome: BatchResult,
        check: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """Ask, and once more if the reply names code that it lacks."""
        mode = self.packing.plan.mode_for(unit)
        answer = self.client.ask(stage, prompt, request, reply, mode=mode, check=check)
        if not answer.need or not self.packing.plan.scope.settings.context.max_files:
            return answer
        found = self.packing.briefing.look_up(
            answer.need, unit[0].file.path, self._room_beside(request, unit)
        )
        outcome.context += [(piece.whole, each) for piece in unit for each in found]
        return (
            self.client.ask(stage, prompt, with_look_ups(request, found), reply, mode=mode, check=check)
            if found
            else answer
        )


def _judges_each_once(findings: int, reflection: Reflection) -> None:
    judged = {verdict.finding for verdict in reflection.verdicts}
    if missing := set(range(1, findings + 1)) - judged:
        raise ValueError(f"no verdict for finding {', '.join(map(str, sorted(missing)))}")
    if len({(verdict.finding, verdict.keep) for verdict in reflection.verdicts}) > len(judged):
        raise ValueError("one finding is both kept and dropped")
