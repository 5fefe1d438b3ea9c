"""Putting a question to the reviewer, under a job's settings, policy and budget."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from githarness.errors import UsageError
from githarness.findings import Finding
from githarness.llm.client import Client
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run, running
from githarness.report.model import Usage
from githarness.review.answer import Question, answer_question
from githarness.review.investigation import ReviewedTree
from githarness.tools.visibility import Visibility


@dataclass(frozen=True)
class Answer:
    text: str  # masked
    usage: Usage
    model: str


def ask(job: Job, finding: Finding | None, question: str) -> Answer:
    """Answer in a run of its own. Raises as `answer_in` does."""
    with running(job.change, "ask") as run:
        text = answer_in(run, job, Question(question, finding))
        run.report.status = "SUCCEEDED"
    if "interrupted" in run.report.reasons:
        raise KeyboardInterrupt
    return Answer(text, run.report.usage, run.report.model or "")


def answer_in(run: Run, job: Job, question: Question) -> str:
    """Raises `UsageError` if no model may be asked, and `ModelError` if it gave no answer."""
    if not question.text.strip():
        raise UsageError("The question is empty.")
    review = ModelReview.of(job)
    if not review.route:
        raise UsageError(review.absence)
    if job.loaded_policy.source == "repair":  # the broken policy may have kept paths from hosted models
        raise UsageError("No model is asked while the base has a broken policy.")
    paths = _paths_of(question.finding) if question.finding else filter(None, [question.path])
    if withheld := _why_withheld(paths, review.scope):
        raise UsageError(withheld)
    visible = [
        finding for finding in question.open_findings if not _why_withheld(_paths_of(finding), review.scope)
    ]
    question = replace(question, open_findings=visible)
    budget = run.budget_for(job.settings, job.deadline)
    with Client(review.route, budget, on_event=run.record) as client:
        tree = ReviewedTree(job.change, review.scope, budget)
        text = answer_question(question, job.prompt("answer"), job.intent, client, tree)
    run.report.model = run.report.model or ", ".join(sorted(client.answered_by))
    return text


def _paths_of(finding: Finding) -> list[str]:
    """A finding's words describe the code that it rests on, so they are as confined as all these files."""
    return [finding.path, *(place.path for place in finding.related)]


def _why_withheld(paths: Iterable[str], scope: Visibility) -> str | None:
    for path in paths:
        if withheld := scope.why_not_sent(path):
            return f"The model may not see `{path}`: {withheld[1]}."
    return None
