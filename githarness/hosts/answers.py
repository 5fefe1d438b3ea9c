"""Replying to people on a pull request. A reply is only words: it changes no finding and no decision."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from githarness.errors import UsageError
from githarness.findings import Finding
from githarness.git.change import FileVersion
from githarness.hosts.base import Comment
from githarness.hosts.commands import DECIDING_VERBS, MARKER_START, addresses_bot, parse_commands, question_in
from githarness.hosts.decisions import may_write
from githarness.hosts.publishing import line_url
from githarness.hosts.state import AnswerRecord, Discussion, PullRequestState, mark
from githarness.llm.errors import ModelError
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run
from githarness.report.markdown import fill
from githarness.report.model import Usage
from githarness.secrets import mask

MOST_ANSWERS = 20  # that a model gives on one pull request
_MOST_REPLIES_PER_RUN = 10
_MOST_EARLIER_COMMENTS = 8
_LINK = re.compile(r"\[(`[^`\n]+`)\]\([^\s)]+\)")


@dataclass
class Replies:
    """Replies once to each question, request for help and unknown command, whichever event started the run."""

    job: Job
    run: Run
    discussion: Discussion
    state: PullRequestState
    findings: Sequence[Finding]  # the dismissed ones too
    model_opted_out: bool

    def post(self, trigger_id: int | None) -> None:
        """The thread of the comment that started the run comes first, since others may have runs of their own."""
        host = self.discussion.host
        answered = sum(record.usage.calls > 0 for record in self.discussion.answers.values())
        due = {comment.id: comment.reply_to or comment.id for comment in self._waiting()}
        own_thread = due.get(trigger_id or 0)
        for _ in range(_MOST_REPLIES_PER_RUN):
            if not (waiting := [comment for comment in self._waiting() if comment.id in due]):
                return
            comment, usage = min(waiting, key=lambda comment: due[comment.id] != own_thread), Usage()
            if not (question := question_in(comment.body)):
                text = fill("pr_help.md.j2", unknown=_unknown_verb(comment), hint=host.comment_hint)
            elif self.discussion.pull.is_outsider and not ModelReview.of(self.job).route:
                del due[comment.id]  # this run has no key, so the question is left to one that has
                continue
            elif answered >= MOST_ANSWERS:
                text = _reply(comment, why=f"This pull request has had its {MOST_ANSWERS} answers.")
            elif self.model_opted_out:
                text = _reply(comment, why="The workflow turns the model off.")
            else:
                before = self._spent()
                text = self._answer(comment, question)
                usage = self._spent() - before
                answered += usage.calls > 0
                # Meanwhile the question may have been edited, deleted, or answered by another run.
                self.discussion = Discussion(host)
                if not any((now.id, now.body) == (comment.id, comment.body) for now in self._waiting()):
                    continue
            del due[comment.id]
            host.reply(comment, f"{mark('answer', AnswerRecord(question=comment.id, usage=usage))}\n{text}")
            self.run.report.notes.append(f"Replied to a comment by {comment.author}.")

    def _waiting(self) -> Iterator[Comment]:
        """An edited comment counts too: only people with write access can edit it, and a reply decides nothing."""
        for comment in self.discussion.comments:
            verbs = {verb for verb, _ in parse_commands(comment.body)}
            only_decides = verbs and verbs <= set(DECIDING_VERBS) and not question_in(comment.body)
            if (
                addresses_bot(comment.body)
                and not only_decides
                and comment.id not in self.discussion.answers
                and not comment.is_bot
                and may_write(self.discussion, comment.author)
            ):
                yield comment

    def _answer(self, comment: Comment, text: str) -> str:
        from githarness.pipeline.answer import answer_in
        from githarness.review.answer import Question

        finding, still_open = self._finding_meant(comment), self.run.report.findings
        earlier = self._earlier(comment)
        if finding and finding.id not in {other.id for other in still_open}:
            earlier.append("githarness: This finding has since been fixed or dismissed.")
        question = (
            Question(text, finding, earlier)
            if finding
            else Question(text, None, earlier, still_open, comment.place)
        )
        try:
            answer = answer_in(self.run, self.job, question)
        except (UsageError, ModelError) as error:
            return _reply(comment, why=str(error))
        return _reply(
            comment,
            answer=answer,
            link_to=partial(self._link_to, answer),
            finding=next((other for other in still_open if finding and other.id == finding.id), None),
            head=self.job.change.head,
        )

    def _finding_meant(self, comment: Comment) -> Finding | None:
        """The finding whose thread the comment is in, or else the one that it names."""
        records = self.state.records
        named = (id for id in re.findall(r"\b[0-9a-f]{8}\b", comment.body.lower()) if id in records)
        if not (record := records.get(self.discussion.finding_replied_to(comment) or next(named, ""))):
            return None
        as_reported = Finding(
            id=record.id,
            rule=record.rule,
            severity=record.severity,
            path=record.path,
            line=record.line,
            end_line=record.line,
            title=record.title,
            detail=record.detail,
            related=tuple(record.related),
        )
        return next((finding for finding in self.findings if finding.id == record.id), as_reported)

    def _earlier(self, question: Comment) -> list[str]:
        """What was said before a question: in its thread, or else among the general comments."""
        comments, said = self.discussion.comments, []
        for comment in comments[: comments.index(question)]:
            in_thread = question.reply_to and question.reply_to in (comment.id, comment.reply_to)
            if not (in_thread or not (question.reply_to or question.is_inline or comment.is_inline)):
                continue
            if comment.is_ours and comment.body.startswith(f"{MARKER_START}answer "):
                # Help and refusals have no footer, and say nothing about the code.
                if answer := comment.body.partition("\n")[2].rpartition("<sub>")[0]:
                    said.append(f"githarness: {_LINK.sub(lambda link: link[1], answer)}")
            elif not (comment.is_bot or comment.body.startswith(MARKER_START)):
                said.append(f"{comment.author}: {comment.body}")
        return said[-_MOST_EARLIER_COMMENTS:]

    def _link_to(self, answer: str, cited: str) -> str | None:
        """The address of `path:line`, if the head has that line."""
        change, files_url = self.job.change, self.discussion.pull.files_url
        if not (files_url and (place := re.fullmatch(r"([^:]+):(\d{1,7})(?:-\d+)?", cited))):
            return None
        version, line = self._file_meant(place[1].removeprefix("./"), answer), int(place[2])
        if not (version and 0 < line <= version.line_count):
            return None
        return line_url(files_url, change.head, version.path, line)

    def _file_meant(self, name: str, answer: str) -> FileVersion | None:
        """A path may be cut short, if only one file ends so, or only one that the answer names in full."""
        change = self.job.change
        if version := change.version_in(change.head, name):
            return version
        paths = [path for path in self._paths if path.endswith(f"/{name}")]
        if paths[1:]:
            paths = [path for path in paths if f"`{path}" in answer]
        return change.version_in(change.head, paths[0]) if len(paths) == 1 else None

    @cached_property
    def _paths(self) -> list[str]:
        change = self.job.change
        return [version.path for version in change.versions_in(change.head, lambda _: True)]

    def _spent(self) -> Usage:
        return self.run.budget.usage if self.run.budget else Usage()


def _unknown_verb(comment: Comment) -> str | None:
    verbs = (verb for verb, _ in parse_commands(mask(comment.body)))
    return next((verb for verb in verbs if verb not in (*DECIDING_VERBS, "ask", "help")), None)


def _reply(to: Comment, answer: str | None = None, **values: object) -> str:
    """The answer, or `why` there is none."""
    # Without a thread, nothing else shows what is being answered.
    question = None if to.is_inline or to.reply_to else mask(question_in(to.body) or "")
    return fill("pr_answer.md.j2", question=question, answer=answer, **values)
