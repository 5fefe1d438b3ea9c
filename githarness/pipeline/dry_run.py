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
    model_review = ModelReview.of(job, model_off_by)
    result = Preview(left_out=list(model_review.left_out.values()))
    if model_review.files:
        plan, cache = model_review.plan, LocalCache(job.change, read=job.uses_cache)
        result.left_out += [
            FileResult(file.path, "failed", TOO_MUCH_TEXT) for file in plan.files if file in plan.oversized
        ]
        try:
            batch_plan = model_review.batch_plan(
                plan.chunks, lambda _: job.settings.models.context_window or job.settings.context.max_tokens
            )
        except ModelError as error:
            raise UsageError(str(error)) from None
        result.system_prompt = batch_plan.prompts["critique"]
        result.requests = [_request(batch, batch_plan) for batch in batch_plan.batches]
        if cached := sum(cache.get(plan.key(chunk), chunk) is not None for chunk in plan.chunks):
            result.notes.append(
                f"{cached} of these {len(plan.chunks)} chunks are cached, and sent only with --no-cache."
            )
    if route := model_review.route:
        result.model, result.endpoint = route.primary.label, mask(route.primary.base_url or "") or None
        result.fallback = route.fallback.label if route.fallback else None
        replies = sum(_USUAL_REPLY_TOKENS[request.mode] for request in result.requests)
        result.cost_usd = price(route.primary, result.input_tokens, replies)
    else:
        result.notes.append(f"Nothing would be sent. {model_review.absence}")
    return result


def _request(batch: Batch, batch_plan: BatchPlan) -> PlannedRequest:
    plan, text = batch_plan.plan, mask(batch_plan.request(batch))
    snippets = [chunk.enclosing for chunk in batch if chunk.enclosing]
    snippets += related_to(batch, plan.visibility.settings.context.max_files)
    return PlannedRequest(
        paths=list(dict.fromkeys(chunk.file.path for chunk in batch)),
        tokens=estimate_tokens(batch_plan.prompts["critique"] + text),
        text=text,
        mode=batch_plan.mode,
        context=[
            mask(
                f"{each.version.path}:{','.join(f'{span.start}-{span.stop - 1}' for span in each.spans)} {each.why}"
            )
            for each in snippets
        ],
    )
