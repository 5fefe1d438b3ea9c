"""The model's review in a clone that remembers: it skips what was reviewed, and keeps findings until they are fixed."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from githarness.checks.registry import CODE_CHECKS
from githarness.findings import RANK, Finding, finding_id
from githarness.git.change import FileChange
from githarness.pipeline.background import RunQueue
from githarness.pipeline.decisions import Dismissals
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run
from githarness.pipeline.tracking import History, Located, Record, Tracker, tree_id
from githarness.report.model import FileResult
from githarness.review.batches import Chunk
from githarness.review.cache import LocalCache, names_in
from githarness.review.candidates import alike, claim_of
from githarness.review.code import Trace, statement_id, trace_of
from githarness.review.coverage import Coverage, Step, dismissal_marks
from githarness.review.overview import ChunkNote
from githarness.review.replies import ReportedFinding

if TYPE_CHECKING:
    from githarness.context.snippets import Snippet

_NEARBY_LINES = 25


class TrackedReview(LocalCache):
    """One change's review, and the cache that it uses.

    At a hook, files whose edits were reviewed are not sent, findings that the change may have fixed are
    judged again, and the result is every open finding that the change brings. Elsewhere, the result is the
    model's alone, and is only recorded.
    """

    def __init__(self, review: ModelReview, *, at_hook: bool) -> None:
        job = review.job
        super().__init__(job.change, read=job.uses_cache)
        self._review, self._at_hook = review, at_hook
        self._history = History.read(job.change.repository.state_dir)
        self._tracker = Tracker(job.change, self._history.records, quick=job.change.stage == "commit")
        self._complete: set[Chunk] = set()
        self._rechecked: set[str] = set()

    @cached_property
    def covered(self) -> set[FileChange]:
        review = self._review
        files = review.files if self._at_hook and review.route else []
        # The reason of a dismissal that has since been withdrawn may have dropped a finding.
        coverage = Coverage([step for step in self._history.steps if step.dismissals in self._marks])
        return {file for file in files if coverage.covers(file, review.plan.question(file.path))}

    @cached_property
    def unreviewed(self) -> list[FileChange]:
        """The files that a model is to review."""
        return [file for file in self._review.files if self._review.route and file not in self.covered]

    @property
    def left_out(self) -> dict[str, FileResult]:
        return self._review.left_out

    def run(self, run: Run, *, must_record: bool = False) -> None:
        """With `must_record`, a result that cannot be stored raises OSError, since nobody else would see it."""
        report, earlier = run.report, list(run.report.findings)
        self._review.run(run, self, self.covered)
        fresh = [self._with_known_id(finding) for finding in report.findings[len(earlier) :]]
        fresh = list({finding.id: finding for finding in reversed(fresh)}.values())[::-1]
        report.findings = [*earlier, *(self._brought(fresh) if self._at_hook else fresh)]
        if fixed := self._fixed(fresh):
            report.dropped["fixed"] = len(fixed)
        try:
            self.record([*earlier, *fresh])
            if self._review.route:
                RunQueue(self._change.repository.state_dir).make_up_for(self._change, report.files)
        except OSError as error:
            if must_record:
                raise
            report.notes.append(f"This review could not be recorded, so a push will repeat it. {error}")

    def get(self, key: str, chunk: Chunk) -> Sequence[ReportedFinding] | None:
        claims = None if self.to_recheck(chunk) else super().get(key, chunk)
        if claims is not None:
            self._complete.add(chunk)
        return claims

    def to_recheck(self, chunk: Chunk) -> Sequence[ReportedFinding]:
        doubted = self._doubts.get(chunk.whole, []) if self._at_hook else []
        return list(map(_claim, doubted))

    def put(
        self,
        key: str,
        chunk: Chunk,
        findings: Sequence[Finding],
        context: Sequence["Snippet"],
        read: Sequence["Snippet"],
        notes: Sequence[ChunkNote],
    ) -> None:
        doubted = self._doubts.get(chunk, []) if self._at_hook else []
        self._complete.add(chunk)
        self._rechecked |= {located.reported.id for located in doubted}
        # What the base already had is no result of this chunk.
        old = {
            located.reported.title for located in doubted if located.reported.id in self._tracker.inherited
        }
        super().put(
            key, chunk, [finding for finding in findings if finding.title not in old], context, read, notes
        )

    @cached_property
    def _marks(self) -> list[str]:
        loaded = self._review.job.loaded_policy
        return dismissal_marks([dismissal.id for dismissal in (loaded.proposed or loaded.policy).dismissed])

    @cached_property
    def _open(self) -> dict[str, Located]:
        return {located.reported.id: located for located in self._tracker.open_in(self._change.head)}

    @cached_property
    def _doubts(self) -> dict[Chunk, list[Located]]:
        """The open findings that the change may have fixed beside their lines, each with a chunk that bears on it."""
        review, head = self._review, tree_id(self._change, self._change.head)
        doubts: dict[Chunk, list[Located]] = {}
        dismissals = Dismissals(review.job)
        for located in self._open.values():
            if dismissals.cover(located.reported, located.record.statement_id):
                continue
            is_old = located.reported.rule == "model" and located.record.judged_at != head
            if is_old and located.version and review.scope.may_send(located.path):
                chunks = (chunk for file in self.unreviewed for chunk in review.plan.chunks_in(file))
                if chunk := next((chunk for chunk in chunks if _bears_on(chunk, located)), None):
                    doubts.setdefault(chunk, []).append(located)
        return doubts

    def _with_known_id(self, finding: Finding) -> Finding:
        """A defect that is reported again keeps its first id, and so its dismissal."""
        nearby = [
            located
            for located in self._open.values()
            if located.reported.rule == "model" and located.path == finding.path
        ]
        if not nearby or any(
            located.reported.id == finding.id for located in nearby if finding.line in located.span
        ):
            return finding
        statement = statement_id(finding, self._change.version_in(self._change.head, finding.path))
        for located in nearby:
            is_there = located.span.start <= finding.end_line and finding.line < located.span.stop
            title = located.reported.title
            is_repeat = title == finding.title and located.reported.id in self._rechecked
            if is_repeat or (
                is_there and (alike(title, finding.title) or located.record.statement_id == statement)
            ):
                return replace(finding, id=located.reported.id)
        # Twin lines are numbered from the top, so a new one above an open one would take its id.
        taken = {located.reported.id for located in nearby if not located.record.is_removal}
        while finding.id in taken:
            finding = replace(finding, id=finding_id("model", finding.path, finding.id))
        return finding

    def _fixed(self, fresh: Sequence[Finding]) -> set[str]:
        return self._rechecked - {finding.id for finding in fresh}

    def _superseded(self) -> set[str]:
        """The unverified findings that the change brings, in files whose review is now complete."""
        reviewed = {step.path for step in self._steps() if step.question}
        return {
            id
            for id, located in self._open.items()
            if located.reported.evidence == "unverified"
            and located.path in reviewed
            and id not in self._tracker.inherited
        }

    def _replaces_known(self, finding: Finding) -> bool:
        """Whether it is new, better founded or graver than the open finding with its id."""
        known = self._open.get(finding.id)
        if not known or known.reported.evidence == "unverified":
            return True
        return finding.evidence != "unverified" and RANK[finding.severity] > RANK[known.reported.severity]

    def _brought(self, fresh: Sequence[Finding]) -> list[Finding]:
        """The model's findings, new and earlier, that the base does not have."""
        inherited, closed = self._tracker.inherited, self._fixed(fresh) | self._superseded()
        found = {
            id: located.finding
            for id, located in self._open.items()
            if located.reported.rule == "model" and id not in inherited and id not in closed
        }
        for finding in fresh:
            if self._replaces_known(finding):
                found[finding.id] = finding
        return list(found.values())

    def record(self, findings: Sequence[Finding], cause: Trace | None = None) -> None:
        """Save these findings, and what has been reviewed or found fixed so far. Raises OSError.

        `cause` stands for the change's own edits as what brought the findings about.
        """
        change, fixed = self._change, self._fixed(findings)
        head, steps = tree_id(change, change.head), self._steps()
        tracked = [finding for finding in findings if finding.rule == "model" or finding.rule in CODE_CHECKS]
        if not (tracked or steps):
            return
        new = [Record.of(finding, change, cause) for finding in tracked if self._is_news(finding)]
        judged = {finding.id for finding in tracked}
        causes = {
            located.reported.id: chunk.file
            for chunk, doubted in (self._doubts.items() if fixed else [])
            for located in doubted
        }
        searched = {record.key: record.absent_from for record in self._history.records}
        still_open = {located.record.key: located for located in self._open.values()}
        with History.editing(change.repository.state_dir) as history:
            for record in history.records:
                record.absent_from = searched.get(record.key, record.absent_from)
                if located := still_open.get(record.key):
                    record.last_open = time.time()
                    record.paths = list(dict.fromkeys([*record.paths, located.path]))
                    if record.finding.id in fixed:
                        record.fix = [*record.fix, *trace_of([causes[record.finding.id]])]
                    elif record.finding.id in judged and self._at_hook:
                        record.judged_at = head
            ids = self._superseded() | {record.finding.id for record in new}
            replaced = {located.record.key for id, located in self._open.items() if id in ids}
            history.records = [*(record for record in history.records if record.key not in replaced), *new]
            known = set(steps)
            history.steps = [*(step for step in history.steps if step not in known), *steps]

    def _is_news(self, finding: Finding) -> bool:
        if self._replaces_known(finding):
            return True
        known = self._open[finding.id]
        if finding.evidence == "unverified":
            return False
        # After a reformat, the earlier suggestion no longer fits.
        is_as_grave = finding.severity == known.reported.severity and not known.record.is_removal
        return is_as_grave and bool(finding.suggestion) and not known.finding.suggestion

    def _steps(self) -> list[Step]:
        """The edits whose review is complete. One that leaves a finding in doubt is for a hook to review."""
        review, steps = self._review, []
        for file in self.unreviewed if self._complete else []:
            chunks = review.plan.chunks_in(file)
            is_settled = self._at_hook or self._doubts.keys().isdisjoint(chunks)
            if chunks and is_settled and self._complete.issuperset(chunks):
                steps.append(Step.of(file, review.plan.question(file.path), self._marks[-1]))
        moves = (file for file in self._change.files if file.keeps_content and file.paths[1:])
        return [*steps, *(Step.of(file, "") for file in moves)]


def _bears_on(chunk: Chunk, located: Located) -> bool:
    finding, path = located.reported, chunk.file.path
    places = [(located.path, line) for line in (located.span.start, located.span[-1])]
    places += [(place.path, place.line) for place in finding.related]
    edited = [row for row in chunk.rows if row.mark != " "]
    if any(
        abs(row.line - line) <= _NEARBY_LINES for other, line in places if other == path for row in edited
    ):
        return True
    if path != located.path and any(path == cause for cause, _ in located.record.cause):
        return True
    names = names_in(finding) if finding.reaches("major") else set()
    return any(not names.isdisjoint(re.findall(r"\w+", row.text)) for row in edited)


def _claim(located: Located) -> ReportedFinding:
    claim = claim_of(located.finding)
    if located.record.is_removal and located.version:
        # The removed lines are in neither side of this change, so they cannot be located as a quote.
        lines = located.version.lines[min(located.span.start, len(located.version.lines)) - 1 :]
        scenario = f"{claim.scenario} An earlier commit removed, near this line: {claim.quote}"
        return claim.model_copy(update={"quote": next(filter(str.strip, lines), ""), "scenario": scenario})
    return claim
