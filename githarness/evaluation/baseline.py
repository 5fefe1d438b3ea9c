"""The review to beat: the same model and files, but one call and the diff alone."""

from githarness.evaluation.trial import Remark
from githarness.git.change import FileChange
from githarness.llm.client import Client
from githarness.review.listing import diff_rows, heading_of, render
from githarness.review.replies import Critique
from githarness.secrets import mask
from githarness.workflows.model_pass import ModelPass

_CONTEXT_LINES = 3  # as in `git diff`


def plain_review(model: ModelPass, client: Client) -> list[Remark]:
    if not model.files:
        return []
    reply = client.ask(
        "baseline",
        model.job.prompt("baseline"),
        "\n\n".join(map(plain_diff, model.files)),
        Critique,
        mode=model.plan.mode_for(model.plan.pieces),
    )
    return sorted(
        Remark(
            mask(each.path),
            each.line or 0,
            mask(each.title),
            mask(each.scenario),
            mask(each.quote),
            each.severity,
        )
        for each in reply.findings
    )


def plain_diff(file: FileChange) -> str:
    around = (range(edit.new.start - _CONTEXT_LINES, edit.new.stop + _CONTEXT_LINES) for edit in file.edits)
    return render(heading_of(file), diff_rows(file, around))
