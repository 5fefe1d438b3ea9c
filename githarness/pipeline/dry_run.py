"""What a review would send, to whom, and at what cost. Nothing is sent and no server is started."""

from githarness.errors import UsageError
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import ModelError
from githarness.llm.prices import price
from githarness.pipeline.checks import limit_passed
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.report.model import FileResult, PlannedRequest, Preview
from githarness.review.batch_plan import BatchPlan
from githarness.review.batches import Batch
from githarness.review.cache import LocalCache
from githarness.review.plan import TOO_MUCH_TEXT
from githarness.review.prompts import related_to
from githarness.secrets import mask

_USUAL_REPLY_TOKENS = {"standard": 200, "think": 2000, "think_max": 8000}


def preview(job: Job, model_off_by: str | None = None) -> Preview:
    if limit := limit_passed(job):
        return Preview(notes=[limit])
    model_pass = ModelReview.of(job, model_off_by)
    result = Preview(left_out=list(model_pass.left_out.values()))
    if model_pass.files:
        plan, cache = model_pass.plan, LocalCache(job.change, read=job.uses_cache)
        result.left_out += [
            FileResult(file.path, "failed", TOO_MUCH_TEXT) for file in plan.files if file in plan.oversized
        ]
        try:
            packing = model_pass.packing(
                plan.pieces, job.settings.models.context_window or job.settings.context.max_tokens
            )
        except ModelError as error:
            raise UsageError(str(error)) from None
        result.system_prompt = plan.critique_prompt
        result.requests = [_request(unit, packing) for unit in packing.units]
        if cached := sum(cache.get(plan.key(piece), piece) is not None for piece in plan.pieces):
            result.notes.append(
                f"{cached} of these {len(plan.pieces)} pieces are cached, and sent only with --no-cache."
            )
    if route := model_pass.route:
        result.model, result.endpoint = route.primary.label, mask(route.primary.base_url or "") or None
        result.fallback = route.fallback.label if route.fallback else None
        replies = sum(_USUAL_REPLY_TOKENS[request.mode] for request in result.requests)
        result.cost_usd = price(route.primary, result.input_tokens, replies)
    else:
        result.notes.append(f"Nothing would be sent. {model_pass.absence}")
    return result


def _request(unit: Batch, packing: BatchPlan) -> PlannedRequest:
    plan, text = packing.plan, mask(packing.request(unit))
    snippets = [piece.enclosing for piece in unit if piece.enclosing]
    snippets += related_to(unit, plan.scope.settings.context.max_files)
    return PlannedRequest(
        paths=list(dict.fromkeys(piece.file.path for piece in unit)),
        tokens=estimate_tokens(plan.critique_prompt + text),
        text=text,
        mode=plan.mode_for(unit),
        context=[
            mask(
                f"{each.version.path}:{','.join(f'{span.start}-{span.stop - 1}' for span in each.spans)} {each.why}"
            )
            for each in snippets
        ],
    )
