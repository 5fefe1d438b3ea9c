"""A push: the pipeline for each pushed ref, and one report for them all."""

import shlex
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from itertools import starmap

from githarness.checks.secret_in_message import PushedMessage, check_messages
from githarness.git.pushing import Push, upcoming
from githarness.git.remotes import merge_base
from githarness.git.repository import Repository
from githarness.pipeline.checks import limit_passed, pushed_secret_checks
from githarness.pipeline.draft import save_push_record
from githarness.pipeline.events import Listener, ignore
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run, running
from githarness.pipeline.sequence import Pipeline, how_to_approve, run_pipeline
from githarness.policy.model import Gate
from githarness.report.model import Report
from githarness.text import plural

_WORST_LAST = ("SUCCEEDED", "BLOCKED", "FAILED")


@dataclass(kw_only=True)
class PushedRef(Pipeline):
    push: Push
    skip: Set[str]
    tested: list[tuple[str, Gate]]  # the commits and gates that have run so far, for all refs of the push

    def run_checks(self) -> None:
        """Also scan every pushed commit, since a secret that a later commit removes is still published."""
        self._take_limits_of_first_policy()
        super().run_checks()
        with self.run.checking():
            results = pushed_secret_checks(self.push, self.job.policy.ignore)
            results.run("secret", check_messages, starmap(PushedMessage, self.push.messages()))
        if self.push.commits and not self.job.change.files:
            self.report.notes.append(f"Scanned {plural(len(self.push.commits), 'commit')} for secrets.")
        in_history = {finding.id: finding for finding in results.findings}
        self.report.findings = [
            replace(finding, detail=in_history.pop(finding.id).detail)
            if finding.id in in_history
            else finding
            for finding in self.report.findings
        ]
        self.add_check_results(replace(results, findings=list(in_history.values())))

    def _take_limits_of_first_policy(self) -> None:
        """Where the remote has no policy, the only place to raise a limit is the push that passes it."""
        loaded = self.job.loaded_policy
        if loaded.source == "set-up" and loaded.proposed and limit_passed(self.job):
            self.job = self.job.with_policy(limits=loaded.proposed.limits, ignore=loaded.proposed.ignore)

    def run_gates(self) -> None:
        report, gated = self.report, self.push.gated
        if not gated or not any("push" in gate.on for gate in self.job.policy.gates):
            return
        if "gates" in self.skip:
            report.notes.append("The gates did not run: GITHARNESS_SKIP leaves them out.")
            return
        from githarness.pipeline.gates import is_called_for

        job = replace(self.job, change=gated)
        # Two refs at one commit gain different files, and so may call for different gates.
        gates = [gate for gate in job.policy.gates if (gated.head, gate) not in self.tested]
        self.tested += [(gated.head, gate) for gate in gates if is_called_for(gate, job)]
        Pipeline(job.with_policy(gates=gates), self.run, gates_of=self.gates_of).run_gates()
        if failed := [gate.id for gate in report.gates if gate.status == "failed" and gate.required]:
            task = shlex.quote(f"Make the gate {failed[0]} pass")
            report.next_step = f"For a proposed fix: githarness run --agent scaffolder {task}"


def judge_push(
    pushes: Sequence[Push],
    jobs: Sequence[Job],
    skip: Set[str],
    run_agents: Callable[[PushedRef, Run], None],
    listener: Listener = ignore,
) -> Report:
    """What costs nothing comes first. The agents never change the verdict."""
    with running(pushes[0].change, "pre-push", listener) as run:
        report, off_by = run.report, "GITHARNESS_SKIP" if "model" in skip else None
        tested: list[tuple[str, Gate]] = []
        refs = [
            PushedRef(
                job,
                run.part(),
                ("checks", "gates", "model"),
                "push",
                off_by,
                remembers="at-hook",
                push=push,
                skip=skip,
                tested=tested,
            )
            for push, job in zip(pushes, jobs, strict=True)
        ]
        reached_model = run_pipeline(*refs, stop_at_failure=True)
        _merge(refs, report)
        if not reached_model:
            report.notes.append("The model did not run, so this cost nothing.")
        elif not off_by and "agents" in skip:
            report.notes.append("The agents did not run: GITHARNESS_SKIP leaves them out.")
        elif not off_by and (chosen := _ref_for_agents(refs)):
            if len(refs) > 1:
                report.notes.append(f"The agents work on {chosen.push.ref} only.")
            run_agents(chosen, run)
        with_proofs = {finding.id: finding for finding in report.findings}
        for ref in refs:
            if ref.push.has_new_code:
                findings = [with_proofs.get(finding.id, finding) for finding in ref.report.findings]
                save_push_record(ref.job.change, replace(ref.report, findings=findings))
    return run.report


def _ref_for_agents(refs: Sequence[PushedRef]) -> PushedRef | None:
    """A proposal builds on one commit, so the agents take the reviewed ref with most to prove."""
    ref = max(refs, key=lambda ref: sum(each.is_worth_proving for each in ref.report.findings))
    states = {file.state for file in ref.report.files}
    return ref if "reviewed" in states and "failed" not in states else None


def _how_to_approve(ref: PushedRef) -> list[str]:
    change = ref.job.change
    if not (notes := how_to_approve(ref.job, ref.report)):
        return []
    usual = upcoming(change.repository)
    if usual and (usual.change.head, usual.commits) == (change.head, ref.push.commits):
        return notes
    # After a merge, the base exists only for this run, as may the default branch's newest commits.
    start: str | None = change.base
    if not Repository.find(change.repository.root).commit(change.base):
        start = change.trusted and merge_base(change.repository, change.trusted, change.head)
    named = f"{start[:12]}..{change.head[:12]}" if start else change.head[:12]
    return [note.replace("githarness approve", f"githarness approve {named}") for note in notes]


def _merge(refs: list[PushedRef], whole: Report) -> None:
    parts = [ref.report for ref in refs]
    whole.status = max((part.status for part in parts), key=_WORST_LAST.index)
    whole.findings = list({finding.id: finding for part in parts for finding in part.findings}.values())
    whole.files = list(dict.fromkeys(file for part in parts for file in part.files))
    whole.reasons = list(dict.fromkeys(reason for part in parts for reason in part.reasons))
    whole.notes = list(
        dict.fromkeys(note for ref in refs for note in [*ref.report.notes, *_how_to_approve(ref)])
    )
    for ref, part in zip(refs, parts, strict=True):
        whole.gates += part.gates
        whole.dropped |= {why: whole.dropped.get(why, 0) + number for why, number in part.dropped.items()}
        whole.model, whole.next_step = whole.model or part.model, whole.next_step or part.next_step
        if len(refs) > 1 and part.status != "SUCCEEDED":
            whole.notes.append(f"{part.status.title()}: {ref.push.ref}")
