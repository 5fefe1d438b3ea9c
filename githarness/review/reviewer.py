"""The Supervisor: each batch is critiqued, anchored and reflected on, beside the others."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from githarness.context.snippets import Snippet
from githarness.llm.backend import objects_in
from githarness.llm.budget import Budget
from githarness.llm.client import Client
from githarness.llm.errors import BadReply, ModelError, OutOfTime, TooLarge
from githarness.llm.replies import answer_in
from githarness.review.batch_plan import BatchPlan
from githarness.review.batches import Batch, halve
from githarness.review.cache import BatchResult, ReviewCache
from githarness.review.candidates import Candidate, place, source_of, without_repeats
from githarness.review.investigation import Investigation, LoopLimits, Reply, ReviewedTree
from githarness.review.overview import attached
from githarness.review.replies import Critique, Reflection, ReportedFinding
from githarness.threads import in_background, run_parallel

_MOST_SPLITS = 3
_GRACE_SECONDS = 3
_FINDINGS_PER_REFLECTION = 12
_REFLECTION_ROUNDS = 3
_SHARE_OF_REFLECTION = 0.35  # of the time that is left when a critique starts


class Reviewer:
    def __init__(self, batch_plan: BatchPlan, client: Client, cache: ReviewCache, budget: Budget) -> None:
        self._batch_plan, self._plan = batch_plan, batch_plan.plan
        self._client, self._cache, self._budget = client, cache, budget
        self._tree = ReviewedTree(self._plan.change, self._plan.visibility, budget)
        self._unfinished = len(batch_plan.batches)

    def review(self) -> Iterator[tuple[Batch, BatchResult]]:
        """Yield each batch with its result, as it ends."""
        batches = self._batch_plan.batches
        if self._batch_plan.rounds:
            in_background(self._tree.preload)
        jobs = [partial(self._review_batch, batch) for batch in batches]
        pending = dict(zip(run_parallel(jobs, self._batch_plan.concurrency), batches, strict=True))
        # Requests end at the deadline by themselves. This timeout is for a thread that is stuck elsewhere.
        with suppress(TimeoutError):
            for future in as_completed(list(pending), self._budget.seconds_left + _GRACE_SECONDS):
                self._unfinished -= 1
                yield pending.pop(future), future.result()
        late = OutOfTime("The deadline came first.")
        for batch in pending.values():
            yield batch, BatchResult(failures={chunk.whole: late for chunk in batch})

    def _review_batch(self, batch: Batch, splits: int = 0) -> BatchResult:
        result, batch_plan = BatchResult(), self._batch_plan
        for chunk in batch:
            result.context[chunk.whole] += filter(None, (chunk.enclosing, *chunk.related))
        # Batches that still wait for a thread need their share of the time too.
        turns = max(1, -(-self._unfinished // batch_plan.concurrency))
        kept = self._budget.seconds_left * (1 - (1 - _SHARE_OF_REFLECTION) / turns)
        limits = LoopLimits(batch_plan.rounds, batch_plan.capacity, kept, 2 * max(1, self._unfinished))
        critique = self._investigation("critique", batch_plan.request(batch), Critique, limits)
        try:
            answer = critique.answer()
        except ModelError as error:
            parts = halve(batch) if isinstance(error, TooLarge) and splits < _MOST_SPLITS else []
            if len(parts) > 1 and not critique.first_answer:
                for part in parts:
                    result.add(self._review_batch(part, splits + 1))
                return result
            result.failures = {chunk.whole: error for chunk in batch}
            # The batch counts as not reviewed, but what the model did find is still judged and shown.
            texts = error.texts if isinstance(error, BadReply) else ()
            if not (partial_answer := next(filter(None, map(_readable_part, texts)), critique.first_answer)):
                return result
            answer = partial_answer
        result.notes |= attached(answer.overview, batch, self._plan.intent)
        earlier = [claim for chunk in batch for claim in self._cache.to_recheck(chunk)]
        located = [place(claim, batch, self._plan) for claim in answer.findings]
        located += [place(claim, batch, self._plan, is_known=True) for claim in earlier]
        placed = list(filter(None, located))
        result.dropped["invented"] += len(located) - len(placed)
        candidates, read = without_repeats(placed), list(critique.reader.served)
        for start in range(0, len(candidates), _FINDINGS_PER_REFLECTION):
            group = candidates[start : start + _FINDINGS_PER_REFLECTION]
            read += self._reflect(group, batch, critique.reader.served, result)
        for whole in {chunk.whole for chunk in batch}:
            result.read[whole] += read
            if critique.was_cut_short:
                result.cut_short.add(whole)
        return result

    def _reflect(
        self, candidates: Sequence[Candidate], batch: Batch, relied_on: Sequence[Snippet], result: BatchResult
    ) -> list[Snippet]:
        """Put the candidates that survive into `result`, and return the code that was read to judge them."""
        batch_plan = self._batch_plan
        request, shown = batch_plan.reflection_request(candidates, batch, relied_on)
        limits = LoopLimits(min(batch_plan.rounds, _REFLECTION_ROUNDS), batch_plan.capacity, calls_kept=1)
        reflection = self._investigation("reflection", request, Reflection, limits)
        try:
            if len(candidates) > 1 and not batch_plan.holds(request):
                raise TooLarge("These findings do not fit in one request.")
            verdicts = reflection.answer(partial(_judges_each_once, len(candidates))).verdicts
        except ModelError as error:
            if isinstance(error, TooLarge) and len(candidates) > 1:
                halves = candidates[::2], candidates[1::2]
                return [
                    snippet for half in halves for snippet in self._reflect(half, batch, relied_on, result)
                ]
            for candidate in candidates:
                result.failures[source_of(candidate, batch)] = error
                result.keep(source_of(candidate, batch), candidate.unverified())
            return []
        by_number = {verdict.finding: verdict for verdict in verdicts}
        for number, candidate in enumerate(candidates, 1):
            if by_number[number].keep:
                result.keep(source_of(candidate, batch), candidate.confirmed(by_number[number]))
            else:
                result.dropped["refuted" if candidate.anchor else "invented"] += 1
        return [*shown, *reflection.reader.served]

    def _investigation(
        self, stage: str, request: str, reply: type[Reply], limits: LoopLimits
    ) -> Investigation[Reply]:
        prompt, mode = self._batch_plan.prompts[stage], self._batch_plan.mode
        return Investigation(stage, prompt, request, reply, self._client, self._tree, mode, limits)


def _readable_part(text: str) -> Critique | None:
    """The well-formed findings of a reply that cannot be used as a whole."""
    findings = []
    with suppress(ValueError, RecursionError):
        for item in objects_in(json.loads(answer_in(text, Critique)).get("findings")):
            with suppress(ValidationError):
                findings.append(ReportedFinding.model_validate_json(json.dumps(item)))
    return Critique(findings=findings) if findings else None


def _judges_each_once(findings: int, reflection: Reflection) -> None:
    judged = {verdict.finding for verdict in reflection.verdicts}
    if missing := set(range(1, findings + 1)) - judged:
        raise ValueError(f"no verdict for finding {', '.join(map(str, sorted(missing)))}")
    if len({(verdict.finding, verdict.keep) for verdict in reflection.verdicts}) > len(judged):
        raise ValueError("one finding is both kept and dropped")
