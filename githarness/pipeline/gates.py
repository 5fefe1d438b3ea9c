"""Running the policy's gates on a change."""

from collections.abc import Iterator
from typing import Literal

from githarness.gates.run import run_gate
from githarness.git.repository import GitError
from githarness.git.trees import has_uncommitted_work
from githarness.globs import matches
from githarness.pipeline.events import GateFinished, GateStarted
from githarness.pipeline.job import Job
from githarness.pipeline.run import Run
from githarness.policy.model import POLICY_FILE, Gate
from githarness.processes import interruptible
from githarness.report.model import GateResult
from githarness.report.wording import some_of
from githarness.secrets import mask
from githarness.workspace.create import create_workspace


def notes_on_gates(job: Job) -> list[str]:
    """What someone who ran only the gates might otherwise misread."""
    return _about_the_policy(job) + _about_unstaged_work(job)


def run_gates(job: Job, run: Run, stage: Literal["push", "pr"] | None) -> None:
    """Fill `run.report.gates` for the gates whose `on` includes `stage`; for all of them without one."""
    gates = [gate for gate in job.policy.gates if stage is None or stage in gate.on]
    due = [gate for gate in gates if is_called_for(gate, job)]
    for gate in gates:
        if gate not in due:
            _add(run, _not_run(gate, "skipped", "The change touches none of its `paths`."))
    if due:
        with interruptible():
            for result in _results(job, run, due):
                _add(run, result)
    order = [gate.id for gate in gates]
    run.report.gates.sort(key=lambda result: order.index(result.id))


def _results(job: Job, run: Run, gates: list[Gate]) -> Iterator[GateResult]:
    run.emit(GateStarted(gates[0].id))
    key_variables = list(filter(None, [job.settings.models.api_key_env]))
    words, done = [word for gate in gates for word in gate.run], 0
    try:
        with create_workspace(job.change.repository, job.change.head, key_variables, words) as workspace:
            if absent := workspace.absent_submodules:
                run.report.notes.append(f"Submodules that are not checked out were empty: {some_of(absent)}.")
            for gate in gates:
                if done:
                    run.emit(GateStarted(gate.id))
                    workspace.restore()
                yield run_gate(gate, workspace)
                done += 1
    except (GitError, OSError) as error:
        for gate in gates[done:]:
            yield _not_run(gate, "blocked", mask(f"The change could not be laid out. {error}"))


def is_called_for(gate: Gate, job: Job) -> bool:
    paths = (path for file in job.change.files for path in file.paths)
    return gate.paths == ["**"] or any(matches(gate.paths, path) for path in paths)


def _not_run(gate: Gate, status: Literal["skipped", "blocked"], reason: str) -> GateResult:
    return GateResult(id=gate.id, status=status, required=gate.required, attempts=0, reason=reason)


def _add(run: Run, result: GateResult) -> None:
    run.report.gates.append(result)
    run.emit(GateFinished(result))


def _about_unstaged_work(job: Job) -> list[str]:
    change = job.change
    if change.stage != "commit" or change.files or not job.policy.gates:
        return []
    if not has_uncommitted_work(change.repository):
        return []
    return ["Nothing is staged, so HEAD was tested, not your edits. Use --worktree to test them."]


def _about_the_policy(job: Job) -> list[str]:
    change = job.change
    if job.loaded_policy.source == "base" and POLICY_FILE in change.by_path:
        return [f"Gates come from the base's {POLICY_FILE}. This change's edit applies to later changes."]
    if job.policy.gates:
        return []
    if change.version_in(change.head, POLICY_FILE):
        return [f"{POLICY_FILE} defines no gates, so nothing ran."]
    if (change.repository.root / POLICY_FILE).exists():
        return [f"This change has no {POLICY_FILE}, so nothing ran. Stage it, or use --worktree."]
    return [f"There is no {POLICY_FILE}, so nothing ran. `githarness init` proposes one."]
