"""The agents' part of a push, and of `review --prove`. It adds evidence and a proposal, never a verdict."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from githarness.agents import saved as store
from githarness.agents.desk import Desk
from githarness.agents.loop import Agent
from githarness.agents.permissions import Permissions
from githarness.agents.person import Person
from githarness.agents.personas import load_personas
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.workbench import Workbench
from githarness.findings import Finding, Proof
from githarness.gates.commands import least_tests
from githarness.llm.errors import ModelError, NoModel
from githarness.report.model import ProposalView, Report, StageResult
from githarness.review.cache import ReviewCache
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.review.scope import Scope
from githarness.secrets.paths import is_sample
from githarness.text import shorten
from githarness.threads import side_by_side
from githarness.workflows.job import Job
from githarness.workflows.model_pass import ModelPass
from githarness.workflows.proof import Trial, attempt_proof, described
from githarness.workflows.run import Progress, Run
from githarness.workflows.stage import Inspection, carry_out, inspect

_MOST_PROOFS = 8
_AGENTS_AT_ONCE = 6
_DIFF_CHARACTERS = 30_000
_NO_SANDBOX = "there is no sandbox here to run a model's code in"
_WRITES: dict[str, Callable[[str], bool]] = {"test_engineer": is_sample}


def help_with(job: Job, run: Run, work: Mapping[str, str], findings: Sequence[Finding]) -> None:
    """`work` says what each agent is to do; `findings` are to be proved and fixed."""
    budget = run.budget_for(job.settings, job.deadline)
    with ExitStack() as cleanup:
        # Code that may not leave this machine is only ever reviewed by a local model, so it stays with one.
        is_local = ModelPass.of(job).scope.model_is_local
        bench = Workbench(
            job.settings,
            job.policy,
            job.prompt,
            budget,
            run.record,
            _Bystander(run.progress),
            cleanup,
            is_local,
        )
        try:
            _Team(job, run, bench).conduct(work, findings)
        except (ModelError, NoModel) as error:
            run.report.notes.append(f"The agents stopped: {error}")


class _Bystander(Person):
    """A hook never asks."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def tell(self, agent: str, activity: str) -> None:
        self._progress(f"{agent} at work")


class _Team:
    def __init__(self, job: Job, run: Run, bench: Workbench) -> None:
        self.job = job = replace(job, change=replace(job.change, repository=job.change.repository.scratch()))
        self.run, self.report, self.bench = run, run.report, bench
        self.personas = load_personas(job.read_override)
        self.scope = Scope(job.settings, job.policy, bench.local_only)
        self.pushed = Proposal(job.change)
        self.gates = (
            [gate for gate in job.policy.gates if gate.required and "push" in gate.on]
            if bench.sandbox
            else []
        )
        paths = [file.path for file in job.change.files]
        diff = diff_of(job.change, self._desk("optimizer").may_search)
        guidance = Guidance(job.change, self.scope).for_paths(paths, GUIDANCE_TOKENS)
        room = min(_DIFF_CHARACTERS, job.settings.context.max_tokens)
        self.briefing = f"{guidance}\n\n# The change\n{shorten(diff, room)}"

    def conduct(self, work: Mapping[str, str], findings: Sequence[Finding]) -> None:
        report, proposal = self.report, self.pushed.fork()
        if not self.bench.sandbox and "test_engineer" in work:
            report.notes.append(f"The Test Engineer did not run: {_NO_SANDBOX}.")
        desks = {name: self._desk(name) for name in work if self.bench.sandbox or name != "test_engineer"}
        stages = side_by_side(
            [partial(self._stage, desk, work[name]) for name, desk in desks.items()], _AGENTS_AT_ONCE
        )
        trials = [
            each.result()
            for each in side_by_side(
                [partial(self._prove, *each) for each in enumerate(findings)], _AGENTS_AT_ONCE
            )
        ]
        fix_passes_gates = self._fix(trials, proposal) if trials else None
        outcomes = {trial.finding.id: trial.outcome(fix_passes_gates) for trial in trials}
        if not self.bench.sandbox:
            outcomes = {
                id: replace(each, proof=Proof(note=f"Not reproduced: {_NO_SANDBOX}."))
                for id, each in outcomes.items()
            }
        report.findings = [outcomes.get(each.id, each) for each in report.findings]
        for trial in trials:
            if trial.is_reproduced and trial.written:
                self._take(proposal, "test_engineer", trial.written)
        for (name, desk), stage in zip(desks.items(), stages, strict=True):
            result = stage.result()
            if not result.reason and not self._take(proposal, name, desk.proposal):
                result = replace(
                    result,
                    reason="conflict",
                    detail="Its edits were left out: they touch a file that the fix changes.",
                )
            report.stages.append(result)
        if proposal.change.files:
            self._hand_over(proposal)

    def _desk(self, name: str) -> Desk:
        """Only the Test Engineer writes tests, so nobody can bend one to fit, and their work can be joined."""
        allows = _WRITES.get(name, lambda path: not is_sample(path))
        persona = self.personas[name]
        if not self.bench.sandbox:
            persona = persona.model_copy(
                update={"tools": [each for each in persona.tools if each != "run_shell"]}
            )
        return Desk(
            self.bench,
            persona,
            self.pushed.fork(),
            Permissions(self.job.change.repository.root, self.scope, allows),
        )

    def _stage(self, desk: Desk, task: str, check: Callable[[], Inspection] | None = None) -> StageResult:
        tests = [gate for gate in self.gates if least_tests(gate) and self.job.settings.hooks.auto_test]
        limits = (
            f"You have {self.job.settings.permissions.max_iterations} turns, and nobody can answer questions."
        )
        agent = Agent(desk, f"# Task\n{task}\n\n# Limits\n{limits}", self.briefing, lambda: None)
        return carry_out(
            agent,
            check or (lambda: inspect(self.job, desk, tests) if desk.proposal.parts else Inspection()),
            2,
        )[0]

    def _prove(self, rank: int, finding: Finding) -> Trial:
        if not self.bench.sandbox or rank >= _MOST_PROOFS:
            return Trial(finding, f"only the {_MOST_PROOFS} gravest findings get a test")
        return attempt_proof(self.job, self._desk("test_engineer"), finding, self.briefing)

    def _fix(self, trials: Sequence[Trial], proposal: Proposal) -> bool | None:
        """Put a fix in `proposal`, and say whether it passes the gates; None if none ran."""
        desk, failing = self._desk("scaffolder"), [trial for trial in trials if not trial.obstacle]
        # The review's own suggestions cost nothing, so they are tried first.
        if len(failing) == len(trials) and all(trial.finding.suggestion for trial in trials):
            _apply_suggestions([trial.finding for trial in trials], desk.proposal)
        if not desk.proposal.parts or not all(trial.passes_on(desk) for trial in failing):
            desk = self._desk("scaffolder")
            tests = [
                f"This test fails now, and must pass after your fix:\n{trial.test.path}\n"
                + "\n".join(trial.test.lines[:120])
                for trial in failing
                if trial.test
            ]
            task = [
                "Fix these findings, and nothing else. Leave one alone if it is wrong, and say why.",
                described([trial.finding for trial in trials], desk.proposal),
                *tests,
            ]
            result = self._stage(desk, "\n\n".join(task), lambda: inspect(self.job, desk, []))
            self.report.stages.append(result)
            if result.reason or not desk.proposal.parts:
                return None
            failing = [trial for trial in failing if trial.passes_on(desk)]
        inspection = inspect(self.job, desk, self.gates)
        if inspection.violations:
            return None
        for trial in failing:
            trial.passes_with_fix = True
        proposal.absorb("scaffolder", desk.proposal)
        if inspection.reason:
            self.report.notes.append("The proposed fix does not pass the gates yet.")
        return inspection.reason is None if inspection.gates else None

    def _take(self, proposal: Proposal, author: str, work: Proposal) -> bool:
        if proposal.change.by_path.keys() & work.change.by_path.keys():
            return False
        proposal.absorb(author, work)
        return True

    def _hand_over(self, proposal: Proposal) -> None:
        report, state_dir = self.report, self.job.change.repository.state_dir
        review, job = (
            replace(self.run, report=Report(run_id=report.run_id)),
            replace(self.job, change=proposal.change),
        )
        ModelPass.of(job).run(review, ReviewCache(job.change))
        doubts = [
            f"{each.severity.title()} in the proposal, {each.path}:{each.line}: {each.title}"
            for each in review.report.findings
        ]
        report.notes += doubts + ["The Supervisor could not finish reviewing the proposal."] * bool(
            review.report.reasons
        )
        saved = store.Saved(
            id=report.run_id, status="BLOCKED" if review.report.reasons else "SUCCEEDED", stages=report.stages
        )
        saved.record(proposal)
        store.prune(state_dir)
        saved.save(state_dir)
        report.proposal = ProposalView(saved.id, list(proposal.change.by_path), diff_of(proposal.change))


def _apply_suggestions(findings: Sequence[Finding], proposal: Proposal) -> None:
    for finding in sorted(findings, key=lambda each: -each.line):
        if (version := proposal.files.get(finding.path)) and finding.suggestion:
            lines = version.data.split(b"\n")
            ending = b"\r" * lines[finding.line - 1].endswith(b"\r")
            lines[finding.line - 1 : finding.end_line] = [
                each.encode() + ending for each in finding.suggestion.split("\n")
            ]
            proposal.write("scaffolder", {finding.path: (version.mode, b"\n".join(lines))})
