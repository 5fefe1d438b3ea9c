"""What a review would send, to whom, and at what cost. Nothing is sent and no server is started."""

from githarness.errors import UsageError
from githarness.llm.budget import estimate_tokens
from githarness.llm.errors import ModelError
from githarness.llm.prices import price
from githarness.report.model import PlannedRequest, Preview
from githarness.secrets import mask
from githarness.workflows.job import Job
from githarness.workflows.limits import limit_passed
from githarness.workflows.model_pass import ModelPass

_USUAL_REPLY_TOKENS = {"standard": 200, "think": 2000, "think_max": 8000}


def preview(job: Job, model_off_by: str | None = None) -> Preview:
    if limit := limit_passed(job):
        return Preview(notes=[limit])
    model_pass = ModelPass.of(job, model_off_by)
    result = Preview(mode=model_pass.mode, left_out=list(model_pass.left_out.values()))
    if model_pass.files:
        try:
            plan, window = (
                model_pass.plan,
                job.settings.models.context_window or job.settings.context.max_tokens,
            )
            packing = model_pass.packing(plan.pieces, window)
        except ModelError as error:
            raise UsageError(str(error)) from None
        result.system_prompt = plan.critique_prompt
        for unit in packing.units:
            text = mask(packing.request(unit))
            paths = list(dict.fromkeys(piece.file.path for piece in unit))
            result.requests.append(PlannedRequest(paths, estimate_tokens(plan.critique_prompt + text), text))
    if route := model_pass.route:
        result.model, result.endpoint = route.primary.label, mask(route.primary.base_url or "") or None
        result.fallback = route.fallback.label if route.fallback else None
        replies = len(result.requests) * _USUAL_REPLY_TOKENS[model_pass.mode]
        result.cost_usd = price(route.primary, result.input_tokens, replies)
    else:
        result.notes.append(f"Nothing would be sent. {model_pass.absence}")
    return result
