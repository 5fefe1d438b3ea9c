"""The agents' part of a push, and of `review --prove`. It adds evidence and a proposal, never a verdict.

All work is done in the background, and only this thread writes the report. So no wait outlasts the
deadline, and no error in an agent's work reaches the caller.
"""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from traceback import format_exception
from typing import TypeVar, get_args

from githarness.agents import store
from githarness.agents.contract import plain_contract
from githarness.agents.crew import NO_SANDBOX, Crew
from githarness.agents.files import AgentFiles
from githarness.agents.proof import Fix, ProofAttempt, attempt_proof, passes_gates, propose_fix
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.stage import Inspection, called_for, inspect, review_proposal
from githarness.errors import UsageError
from githarness.file_kinds import is_prose
from githarness.findings import Finding, Proof
from githarness.gates.test_runners import gate_for, least_tests
from githarness.llm.budget import Budget
from githarness.llm.errors import ModelError, NoModel
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.pipeline.verdict import fails
from githarness.processes import interruptible
from githarness.report.model import FailureReason, ProposalView, Reason, Report, StageResult
from githarness.report.wording import location, some_of
from githarness.secrets import mask
from githarness.text import shorten
from githarness.threads import in_background, run_parallel

log = logging.getLogger(__name__)

T = TypeVar("T")
_MOST_PROOFS = 8
_PROOFS_AT_ONCE = 4
# Shares of the time that is left. A stalled step must leave some to those that follow it.
_SHARE_OF_AGENTS = 0.85
_SHARE_OF_PROOFS = 0.7
_SHARE_OF_SUPERVISOR = 0.9
_GOAL = "Finish the proposed fixes, tests and documentation for the latest change."


def result_or_error(work: Future[T], budget: Budget) -> T | str:
    """Its result, or why there is none."""
    if not wait([work], budget.seconds_left).done:
        return "the deadline came first (`review.deadline`)"
    error = work.exception()
    if error is None:
        return work.result()
    log.debug("%s", mask("".join(format_exception(error))))
    is_foreseen = isinstance(error, ModelError | NoModel | UsageError | OSError)
    said = str(error) if is_foreseen else f"internal error, please report it with --debug: {error!r}"
    return shorten(mask(said), 400).rstrip(".")


def run_agents(job: Job, run: Run, work: Mapping[str, str], findings: Sequence[Finding]) -> None:
    """`work` says what each agent is to do; `findings` are to be proved and fixed."""
    report, budget = run.report, run.budget_for(job.settings, job.deadline)
    with interruptible(), ExitStack() as cleanup:
        share = budget.within(budget.seconds_left * _SHARE_OF_AGENTS)
        crew = result_or_error(in_background(partial(Crew, job, run, share, cleanup)), share)
        if isinstance(crew, str):
            report.notes.append(f"The agents did not run: {crew}.")
            return
        if not crew.session.sandbox and "test_engineer" in work:
            report.notes.append(f"The Test Engineer did not run: {NO_SANDBOX}.")
        desks = [crew.desk(name) for name in work if crew.session.sandbox or name != "test_engineer"]
        known = "".join(f"\n- {location(each)}: {each.title}" for each in findings)
        aside = known and f"\n\nOthers test and fix these defects, so leave them out:{known}"
        stages = [
            in_background(partial(_stage, crew, desk, work[desk.persona.name] + aside)) for desk in desks
        ]
        proposal = crew.start.fork()
        doubts = _prove_and_fix(crew, findings, proposal, report) if findings else set()
        for desk, stage in zip(desks, stages, strict=True):
            result = result_or_error(stage, share)
            if isinstance(result, str):
                result = _stopped(desk.persona.name, result, share)
            if not result.reason:
                _join(proposal, desk.proposal, report)
            elif not result.detail and desk.proposal.parts:
                result = replace(result, detail="Its edits are left out of the proposal.")
            report.stages.append(result)
    if proposal.change.files:
        doubts |= _supervise(crew.job, run, budget, proposal)
        _hand_over(crew, report, proposal, _GOAL + known, doubts)


def _stopped(agent: str, why: str, budget: Budget) -> StageResult:
    reason: Reason = "error" if budget.seconds_left else "deadline"
    return StageResult(agent=agent, reason=reason, detail=f"It did not finish: {why}.")


def _stage(crew: Crew, desk: AgentFiles, task: str) -> StageResult:
    def check() -> Inspection:
        written = [file.new for file in desk.proposal.change.files if file.new and not is_prose(file.path)]
        is_tested = written and crew.session.sandbox and crew.job.settings.hooks.auto_test
        gates = [gate for gate in crew.gates if is_tested and least_tests(gate)]
        if not gates and desk.persona.name == "test_engineer":
            gates = [
                gate for each in written if (gate := gate_for(each, desk.proposal.files, crew.job.policy))
            ]
        return inspect(crew.job, desk, called_for(gates, crew.job, desk.proposal))

    return crew.stage(desk, task, check)


def _prove_and_fix(crew: Crew, findings: Sequence[Finding], proposal: Proposal, report: Report) -> set[str]:
    """Returns each status that the work deserves, other than success."""
    budget, has_sandbox = crew.session.budget, bool(crew.session.sandbox)
    tried = findings[:_MOST_PROOFS] if has_sandbox else []
    share = budget.within(budget.seconds_left * _SHARE_OF_PROOFS)
    attempts = run_parallel([partial(attempt_proof, crew, each) for each in tried], _PROOFS_AT_ONCE)
    trials = [
        ProofAttempt(finding, trial) if isinstance(trial := result_or_error(attempt, share), str) else trial
        for finding, attempt in zip(tried, attempts, strict=True)
    ]
    fix = result_or_error(in_background(partial(propose_fix, crew, findings, trials)), budget)
    if isinstance(fix, str):
        fix = Fix(stage=_stopped("scaffolder", fix, budget))
    report.stages += filter(None, [fix.stage])
    is_sound, doubts = None, set()
    if fix.work:
        _join(proposal, fix.work, report)
        passes = _gates_on(crew, fix.work)
        if isinstance(passes, str):
            report.notes.append(passes)
            doubts.add("BLOCKED")
        elif (is_sound := passes) is False:
            report.notes.append("The proposed fix does not pass the gates yet.")
            doubts.add("FAILED")

    why_untried = f"only the {_MOST_PROOFS} gravest findings get a test" if has_sandbox else NO_SANDBOX
    outcomes = {each.id: replace(each, proof=Proof(note=f"Not tried: {why_untried}.")) for each in findings}
    for trial in trials:
        outcome = outcomes[trial.finding.id] = trial.outcome(trial.finding.id in fix.cured, is_sound)
        if trial.failing and outcome.evidence == "reproduced":
            _join(proposal, trial.failing.written, report)
            if trial.finding.id not in fix.cured:
                doubts.add("FAILED")  # it holds a test that still fails
    report.findings = [outcomes.get(each.id, each) for each in report.findings]
    return doubts


def _gates_on(crew: Crew, fix: Proposal) -> bool | str | None:
    """None if no gate applies; a note if they could not say."""
    if not crew.session.sandbox:
        return f"The proposed fix is untested: {NO_SANDBOX}."
    passes = result_or_error(in_background(partial(passes_gates, crew, fix)), crew.session.budget)
    return f"The gates did not judge the proposed fix: {passes}." if isinstance(passes, str) else passes


def _join(proposal: Proposal, work: Proposal, report: Report) -> None:
    """Work that was done side by side cannot be joined within one file."""
    if not work.parts:
        return
    author, paths = work.parts[-1][0], work.change.by_path
    taken = [path for path in proposal.change.by_path if path in paths]
    if taken:
        name = author.replace("_", " ").title()
        report.notes.append(f"Work by the {name} is left out: the proposal already changes {some_of(taken)}.")
    else:
        proposal.absorb(author, work)


def _supervise(job: Job, run: Run, budget: Budget, proposal: Proposal) -> set[str]:
    job, report, doubts = replace(job, change=proposal.change), run.report, set()
    # It ends a little early, so that it can stop a local model's server before the process ends.
    reviewing = replace(run, budget=budget.within(budget.seconds_left * _SHARE_OF_SUPERVISOR))
    review = result_or_error(in_background(partial(review_proposal, job, reviewing, proposal)), budget)
    if not isinstance(review, str):
        report.notes += [
            f"{each.severity.title()} in the proposal, {location(each)}: {each.title}"
            for each in review.findings
        ]
        doubts = {"FAILED" for each in review.findings if fails(job, each)}
    if isinstance(review, str) or set(review.reasons) - set(get_args(FailureReason)):
        report.notes.append("The Supervisor could not finish reviewing the proposal.")
        doubts.add("BLOCKED")
    return doubts


def _hand_over(crew: Crew, report: Report, proposal: Proposal, goal: str, doubts: set[str]) -> None:
    job = crew.job
    saved = store.StoredProposal(
        id=report.run_id,
        contract=plain_contract(goal, job.settings, job.policy),
        local_only=crew.session.local_only,
        status="FAILED" if "FAILED" in doubts else "BLOCKED" if doubts else "SUCCEEDED",
        stages=report.stages,
    )
    saved.record(proposal)
    try:
        store.prune(job.change.repository.state_dir)
        saved.save(job.change.repository.state_dir)
    except OSError as error:
        report.notes.append(f"The proposal could not be saved: {error}")
    else:
        report.proposal = ProposalView(saved.id, list(proposal.change.by_path), diff_of(proposal.change))
