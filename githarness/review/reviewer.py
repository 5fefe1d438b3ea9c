"""The review graph: each unit is critiqued, anchored and reflected on, beside the others."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from githarness.llm.budget import Budget, estimate_tokens
from githarness.llm.client import Client
from githarness.llm.errors import ModelError, OutOfTime, TooLarge
from githarness.review.batch_plan import BatchPlan
from githarness.review.batches import Batch, halve
from githarness.review.cache import BatchResult, ReviewCache
from githarness.review.candidates import Candidate, place, source_of, without_repeats
from githarness.review.prompts import reflection_request, with_cited, with_look_ups
from githarness.review.replies import Critique, Reflection
from githarness.threads import run_parallel

if TYPE_CHECKING:
    pass

_MOST_SPLITS = 2
_GRACE_SECONDS = 3
_FINDINGS_PER_REFLECTION = 8

Reply = TypeVar("Reply", Critique, Reflection)


@dataclass(frozen=True)
class Reviewer:
    batch_plan: BatchPlan
    client: Client
    cache: ReviewCache

    def review(self, budget: Budget) -> Iterator[tuple[Batch, BatchResult]]:
        """Yield each batch with its result, as it ends."""
        batches = self.batch_plan.batches
        futures = run_parallel(
            [partial(self._review_batch, batch) for batch in batches], self.batch_plan.concurrency
        )
        pending = dict(zip(futures, batches, strict=True))
        # Requests end at the deadline by themselves. This timeout is for a thread that is stuck elsewhere.
        with suppress(TimeoutError):
            for future in as_completed(futures, budget.seconds_left + _GRACE_SECONDS):
                yield pending.pop(future), future.result()
        for batch in pending.values():
            yield (
                batch,
                BatchResult(failures={chunk.whole: OutOfTime("The deadline came first.") for chunk in batch}),
            )

    def _review_batch(self, batch: Batch, splits: int = 0) -> BatchResult:
        result, plan = BatchResult(), self.batch_plan.plan
        result.context += [
            (chunk.whole, each) for chunk in batch for each in (chunk.enclosing, *chunk.related) if each
        ]
        try:
            critique = self._ask(
                "critique", plan.critique_prompt, self.batch_plan.request(batch), Critique, batch, result
            )
        except ModelError as error:
            parts = halve(batch) if isinstance(error, TooLarge) and splits < _MOST_SPLITS else []
            if len(parts) < 2:
                return BatchResult(failures={chunk.whole: error for chunk in batch})
            for part in parts:
                result.add(self._review_batch(part, splits + 1))
            return result
        claims = [*critique.findings, *(claim for chunk in batch for claim in self.cache.to_recheck(chunk))]
        placed = [candidate for claim in claims if (candidate := place(claim, batch, plan))]
        result.dropped["invented"] += len(claims) - len(placed)
        candidates = without_repeats(placed)
        for start in range(0, len(candidates), _FINDINGS_PER_REFLECTION):
            self._reflect(candidates[start : start + _FINDINGS_PER_REFLECTION], batch, result)
        return result

    def _reflect(self, candidates: Sequence[Candidate], batch: Batch, result: BatchResult) -> None:
        plan = self.batch_plan.plan
        guidance, most_files = self.batch_plan.guidance_for(batch), plan.scope.settings.context.max_files
        request = reflection_request(candidates, batch, guidance, self.batch_plan.room, most_files)
        if len(candidates) > 1 and self._room_beside(request, batch) < 0:
            self._reflect_in_halves(candidates, batch, result)
            return
        if most_files:
            claims = [candidate.claim for candidate in candidates]
            cited = self.batch_plan.briefing.cited(claims, request, self._room_beside(request, batch))
            result.context += [(chunk.whole, each) for chunk in batch for each in cited]
            request = with_cited(request, cited)
        check = partial(_judges_each_once, len(candidates))
        try:
            reflection = self._ask(
                "reflection", plan.reflection_prompt, request, Reflection, batch, result, check
            )
        except ModelError as error:
            if isinstance(error, TooLarge) and len(candidates) > 1:
                self._reflect_in_halves(candidates, batch, result)
                return
            for candidate in candidates:
                result.failures[source_of(candidate, batch)] = error
                result.keep(source_of(candidate, batch), candidate.unverified())
            return
        verdicts = {verdict.finding: verdict for verdict in reflection.verdicts}
        for number, candidate in enumerate(candidates, 1):
            if verdicts[number].keep:
                result.keep(source_of(candidate, batch), candidate.confirmed(verdicts[number]))
            else:
                result.dropped["refuted" if candidate.anchor else "invented"] += 1

    def _reflect_in_halves(self, candidates: Sequence[Candidate], batch: Batch, result: BatchResult) -> None:
        self._reflect(candidates[::2], batch, result)
        self._reflect(candidates[1::2], batch, result)

    def _room_beside(self, request: str, batch: Batch) -> int:
        return (
            self.batch_plan.room
            + estimate_tokens(self.batch_plan.guidance_for(batch))
            - estimate_tokens(request)
        )

    def _ask(
        self,
        stage: str,
        prompt: str,
        request: str,
        reply: type[Reply],
        batch: Batch,
        result: BatchResult,
        check: Callable[[Reply], None] | None = None,
    ) -> Reply:
        """Ask, and once more if the reply names code that it lacks."""
        mode = self.batch_plan.plan.mode_for(batch)
        answer = self.client.ask(stage, prompt, request, reply, mode=mode, check=check)
        if not answer.need or not self.batch_plan.plan.scope.settings.context.max_files:
            return answer
        found = self.batch_plan.briefing.look_up(
            answer.need, batch[0].file.path, self._room_beside(request, batch)
        )
        result.context += [(chunk.whole, each) for chunk in batch for each in found]
        if not found:
            return answer
        try:
            return self.client.ask(
                stage, prompt, with_look_ups(request, found), reply, mode=mode, check=check
            )
        except ModelError as error:
            # The first answer's findings still stand, though the review of these files is not complete.
            result.failures |= {chunk.whole: error for chunk in batch}
            return answer


def _judges_each_once(findings: int, reflection: Reflection) -> None:
    judged = {verdict.finding for verdict in reflection.verdicts}
    if missing := set(range(1, findings + 1)) - judged:
        raise ValueError(f"no verdict for finding {', '.join(map(str, sorted(missing)))}")
    if len({(verdict.finding, verdict.keep) for verdict in reflection.verdicts}) > len(judged):
        raise ValueError("one finding is both kept and dropped")
