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
from typing import TypeVar

from githarness.agents import store
from githarness.agents.proof import Fix, ProofAttempt, attempt_proof, propose_fix, run_stage
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.session import AgentSession
from githarness.agents.stage import (
    Inspection,
    inspect,
    review_proposal,
    reviews_local_code,
    run_gate,
    set_status,
)
from githarness.agents.task import plain_contract
from githarness.agents.tools import AgentFiles
from githarness.agents.user_interface import UserInterface
from githarness.errors import UsageError
from githarness.file_kinds import is_prose
from githarness.findings import Finding, Proof
from githarness.gates.test_runners import gate_for, least_tests
from githarness.llm.budget import Budget
from githarness.llm.errors import ModelError, NoModel
from githarness.pipeline.events import AgentActive, Listener, ignore
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.processes import interruptible
from githarness.report.model import Reason, Report, StageResult
from githarness.report.wording import location, some_of
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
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
_DIFF_CHARACTERS = 30_000
_NO_SANDBOX = "there is no sandbox here to run a model's code in"
_TESTS_FAIL_GATES = (
    "The new tests make a gate fail. `githarness apply --only scaffolder` takes the fix alone."
)
_GOAL = "Finish the proposed fixes, tests and documentation for the latest change."


class NoResult(Exception):
    """Background work failed or ran out of time. The message says why, as the end of a sentence."""


class _ProgressUI(UserInterface):
    """Tells a run's listener which agent is at work."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def tell(self, agent: str, activity: str) -> None:
        self._listener(AgentActive(agent))

    def close(self) -> None:
        self._listener = ignore


def result_of(work: Future[T], budget: Budget) -> T:
    """Wait for background work until the deadline. Raises `NoResult`."""
    if not wait([work], budget.seconds_left).done:
        raise NoResult("the deadline came first (`review.deadline`)")
    error = work.exception()
    if error is None:
        return work.result()
    log.debug("%s", mask("".join(format_exception(error))))
    is_foreseen = isinstance(error, NoResult | ModelError | NoModel | UsageError | OSError)
    said = str(error) if is_foreseen else f"internal error, please report it with --debug: {error!r}"
    raise NoResult(shorten(mask(said), 400).rstrip("."))


def run_agents(job: Job, run: Run, work: Mapping[str, str], findings: Sequence[Finding]) -> None:
    """`work` says what each agent is to do; `findings` are to be proved and fixed."""
    report, budget = run.report, run.budget_for(job.settings, job.deadline)
    verdict = Report(run_id=report.run_id)  # on the proposal, which has a status of its own
    with interruptible(), ExitStack() as cleanup:
        share = budget.within(budget.seconds_left * _SHARE_OF_AGENTS)
        try:
            session = result_of(in_background(partial(_start_session, job, run, share, cleanup)), share)
        except NoResult as why:
            report.notes.append(f"The agents did not run: {why}.")
            return
        if not session.sandbox and "test_engineer" in work:
            report.notes.append(f"The Test Engineer did not run: {_NO_SANDBOX}.")
        views = {
            name: AgentFiles.on_fork(session, name)
            for name in work
            if session.sandbox or name != "test_engineer"
        }
        known = "".join(f"\n- {location(finding)}: {finding.title}" for finding in findings)
        aside = known and f"\n\nOthers test and fix these defects, so leave them out:{known}"
        stages = {
            name: in_background(partial(run_stage, files, work[name] + aside, partial(_inspect, files)))
            for name, files in views.items()
        }
        proposal = session.start.fork()
        if findings:
            _prove_and_fix(session, findings, proposal, verdict)
        for name, files in views.items():
            try:
                result = result_of(stages[name], share)
            except NoResult as why:
                result = _stopped(name, why, share)
            if not result.reason:
                _join(proposal, files.proposal, report)
            elif not result.detail and files.proposal.parts:
                result = replace(result, detail="Its edits are left out of the proposal.")
            report.stages.append(result)
    if proposal.change.files:
        _supervise(session, proposal, budget, verdict)
        set_status(session.job, proposal, verdict)
        _save(session, proposal, _GOAL + known, verdict.status)
    report.model = report.model or session.models


def _start_session(job: Job, run: Run, budget: Budget, cleanup: ExitStack) -> AgentSession:
    change, ui = replace(job.change, repository=job.change.repository.scratch()), _ProgressUI(run.listener)
    cleanup.callback(ui.close)
    point = "pr" if change.stage == "pr" else "push"
    gates = [gate for gate in job.policy.gates if gate.required and point in gate.on]
    session = AgentSession(replace(job, change=change), run, budget, ui, cleanup, gates, is_unattended=True)
    # The review's findings may quote `localOnly` code, and then no role may use a hosted model.
    session.local_only = reviews_local_code(job)
    log.debug(
        "The agents' sandbox: %s", session.sandbox
    )  # finding it takes time, so it is done in this thread
    files = AgentFiles.on_fork(session, "scaffolder")
    guidance = Guidance(change, files.permissions.visibility).for_paths(list(change.by_path), GUIDANCE_TOKENS)
    diff = shorten(diff_of(change, files.may_search), min(_DIFF_CHARACTERS, job.settings.context.max_tokens))
    session.context = f"{guidance}\n\n# The change\n{diff}"
    return session


def _stopped(agent: str, why: NoResult, budget: Budget) -> StageResult:
    reason: Reason = "error" if budget.seconds_left else "deadline"
    return StageResult(agent=agent, reason=reason, detail=f"It did not finish: {why}.")


def _inspect(files: AgentFiles) -> Inspection:
    """Check an agent's work with the gates that run tests or, without one, by running its new tests."""
    session, proposal = files.session, files.proposal
    written = [file.new for file in proposal.change.files if file.new and not is_prose(file.path)]
    is_tested = written and session.sandbox and session.settings.hooks.auto_test
    gates = [gate for gate in session.gates if is_tested and least_tests(gate)]
    if not gates and files.persona.name == "test_engineer":
        gates = [gate for test in written if (gate := gate_for(test, proposal.files, session.job.policy))]
    return inspect(files, session.due_gates(proposal, gates))


def _prove_and_fix(
    session: AgentSession, findings: Sequence[Finding], proposal: Proposal, verdict: Report
) -> None:
    report, budget = session.run.report, session.budget
    attempts = _attempt_proofs(session, findings[:_MOST_PROOFS] if session.sandbox else [])
    try:
        fix = result_of(in_background(partial(propose_fix, session, findings, attempts)), budget)
    except NoResult as why:
        fix = Fix(stage=_stopped("scaffolder", why, budget))
    report.stages += filter(None, [fix.stage])
    passes = None
    if fix.work:
        _join(proposal, fix.work, report)
        # The proposal is judged as `apply` writes it, since a gate may also lint the new tests.
        tests = [each.failing.written for each in attempts if each.failing and each.finding.id in fix.fixed]
        try:
            if session.sandbox:
                passes = result_of(in_background(partial(passes_gates, session, fix.work, tests)), budget)
                if passes is False and tests:
                    verdict.reasons.append("gate-failed")
                    passes = None  # only the next run can tell whether the fix is at fault
                    passes = result_of(in_background(partial(passes_gates, session, fix.work, [])), budget)
                    if passes is not False:
                        report.notes.append(_TESTS_FAIL_GATES)
            else:
                report.notes.append(f"The proposed fix is untested: {_NO_SANDBOX}.")
                verdict.reasons.append("gate-blocked")
        except NoResult as why:
            report.notes.append(f"The gates did not judge the proposed fix: {why}.")
            verdict.reasons.append("gate-blocked")
    if passes is False:
        report.notes.append("The proposed fix does not pass the gates yet.")
        verdict.reasons.append("gate-failed")

    untried = f"only the {_MOST_PROOFS} gravest findings get a test" if session.sandbox else _NO_SANDBOX
    outcomes = {
        each.id: replace(each, proof=Proof(note=f"Not tried: {untried}.", has_fix=each.id in fix.fixed))
        for each in findings
    }
    for attempt in attempts:
        is_fixed = attempt.finding.id in fix.fixed
        outcome = outcomes[attempt.finding.id] = attempt.outcome(is_fixed, passes)
        if attempt.failing and outcome.evidence == "reproduced":
            _join(proposal, attempt.failing.written, report)
            if not is_fixed:
                verdict.reasons.append("gate-failed")  # the proposal holds a test that still fails
    report.findings = [outcomes.get(finding.id, finding) for finding in report.findings]


def _attempt_proofs(session: AgentSession, findings: Sequence[Finding]) -> list[ProofAttempt]:
    share, attempts = session.budget.within(session.budget.seconds_left * _SHARE_OF_PROOFS), []
    started = run_parallel(
        [partial(attempt_proof, session, finding) for finding in findings], _PROOFS_AT_ONCE
    )
    for finding, work in zip(findings, started, strict=True):
        try:
            attempts.append(result_of(work, share))
        except NoResult as why:
            attempts.append(ProofAttempt(finding, str(why)))
    return attempts


def passes_gates(session: AgentSession, fix: Proposal, tests: Sequence[Proposal]) -> bool | None:
    """Whether a fix with these tests passes the gates, or None if none applies. Raises `NoResult`."""
    files = AgentFiles.on_fork(session, "scaffolder")
    for work in (fix, *tests):
        files.proposal.absorb("scaffolder", work)
    gates = [run_gate(gate, files) for gate in session.due_gates(files.proposal)]
    if any(gate.status == "failed" and gate.exit_code is not None for gate in gates):
        return False
    if unfinished := next((gate for gate in gates if gate.status != "passed"), None):
        raise NoResult(f"{unfinished.id} did not finish ({(unfinished.reason or '').rstrip('.')})")
    return True if gates else None


def _join(proposal: Proposal, work: Proposal, report: Report) -> None:
    """Add an agent's work to the proposal, unless both change the same file."""
    if not work.parts:
        return
    author, paths = work.parts[-1][0], work.change.by_path
    taken = [path for path in proposal.change.by_path if path in paths]
    if taken:
        name = author.replace("_", " ").title()
        report.notes.append(f"Work by the {name} is left out: the proposal already changes {some_of(taken)}.")
    else:
        proposal.absorb(author, work)


def _supervise(session: AgentSession, proposal: Proposal, budget: Budget, verdict: Report) -> None:
    # The review ends a little early, so that it can stop a local model's server before the process ends.
    share, notes = budget.within(budget.seconds_left * _SHARE_OF_SUPERVISOR), session.run.report.notes
    try:
        review = result_of(in_background(partial(review_proposal, session, proposal, share)), budget)
    except NoResult:
        review = Report(run_id=verdict.run_id, reasons=["error"])
    for finding in review.findings:
        notes.append(f"{finding.severity.title()} in the proposal, {location(finding)}: {finding.title}")
    if review.reasons:
        notes.append("The Supervisor could not finish reviewing the proposal.")
    verdict.findings += review.findings
    verdict.reasons += review.reasons


def _save(session: AgentSession, proposal: Proposal, goal: str, status: str) -> None:
    report, contract = session.run.report, plain_contract(goal, session.settings, session.job.policy)
    stored = store.StoredProposal(id=report.run_id, contract=contract, status=status, stages=report.stages)
    try:
        store.prune(proposal.repository.state_dir)
        stored.save_work(session, proposal)
    except OSError as error:
        report.notes.append(f"The proposal could not be saved: {error}")
    else:
        report.proposal = proposal.view(stored.id)
