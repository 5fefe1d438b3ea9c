"""Running the policy's gates on a change."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from posixpath import join, normpath
from typing import Literal, NamedTuple

from githarness.gates.run import compared, run_gate
from githarness.git.change import Change
from githarness.git.repository import GitError
from githarness.git.sparse import undownloaded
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
from githarness.text import plural, printable
from githarness.workspace.create import Workspace, create_workspace


class _Rerun(NamedTuple):
    position: int  # of the failure, in the report
    only_failed: Gate
    builds: list[Gate]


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
            _run_due(job, run, due)
    order = [gate.id for gate in gates]
    run.report.gates.sort(key=lambda result: order.index(result.id))


def _run_due(job: Job, run: Run, gates: list[Gate]) -> None:
    run.emit(GateStarted(gates[0].id))
    change, done = job.change, 0
    builds: list[Gate] = []  # the gates so far that left files, which later ones may need
    reruns: list[_Rerun] = []
    try:
        left_out = paths_not_to_fetch(change, gates)
        with _workspace(job, change.head, gates, left_out) as workspace:
            if absent := workspace.absent_submodules:
                run.report.notes.append(f"Submodules that are not checked out were empty: {some_of(absent)}.")
            if left_out:
                run.report.notes.append(
                    f"The gates ran without {plural(len(left_out), 'file')} outside your sparse checkout."
                )
            if names := [file.relative_to(workspace.root).as_posix() for file in workspace.redirected_files]:
                run.report.notes.append(
                    f"For the gates, paths to your own files led to the copy in: {printable(some_of(names))}."
                )
            for gate in gates:
                if done:
                    run.emit(GateStarted(gate.id))
                    workspace.restore()
                before = workspace.built() if gate is not gates[-1] else None
                result, only_failed = run_gate(gate, workspace)
                _add(run, result)
                done += 1
                if only_failed:
                    reruns.append(_Rerun(len(run.report.gates) - 1, only_failed, list(builds)))
                may_build = before is not None and result.tests is None
                # Cargo builds into a folder that is kept between runs, so nothing new need appear.
                if may_build and ("build" in gate.run or workspace.built() != before):
                    builds.append(gate)
    except (GitError, OSError) as error:
        for gate in gates[done:]:
            _add(run, _not_run(gate, "blocked", mask(f"The change could not be laid out. {error}")))
    if reruns and change.files and change.base != change.repository.empty_tree:
        with suppress(GitError, OSError):  # the failures stand, and `failed_on_base` stays unknown
            _compare_with_base(job, gates, reruns, run.report.gates)


def _compare_with_base(job: Job, gates: list[Gate], reruns: list[_Rerun], results: list[GateResult]) -> None:
    left_out, built = paths_not_to_fetch(job.change, gates), 0
    with _workspace(job, job.change.base, gates, left_out) as workspace:
        for position, only_failed, builds in reruns:
            for build in builds[built:]:
                if run_gate(build, workspace).result.status != "passed":
                    return
                workspace.restore()
            built = len(builds)
            results[position] = compared(results[position], run_gate(only_failed, workspace).result)
            workspace.restore()


def _workspace(
    job: Job, tree: str, gates: list[Gate], left_out: set[str]
) -> AbstractContextManager[Workspace]:
    key_variables = list(filter(None, [job.settings.models.api_key_env]))
    words = [word for gate in gates for word in (*gate.run, *gate.env.values())]
    return create_workspace(job.change.repository, tree, key_variables, words, left_out)


def paths_not_to_fetch(change: Change, gates: Sequence[Gate]) -> set[str]:
    """What a sparse clone has not downloaded, unless the change touches it or a gate names it."""
    named = {normpath(join(gate.cwd, word)) for gate in gates for word in (".", *" ".join(gate.run).split())}
    needed = tuple(f"{path}/" for path in [*named, *(path for file in change.files for path in file.paths)])
    return {
        path for path in undownloaded(change.repository, change.head) if not f"{path}/".startswith(needed)
    }


def is_called_for(gate: Gate, job: Job) -> bool:
    paths = [*job.queued_paths, *(path for file in job.change.files for path in file.paths)]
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
    if job.policy.gates:
        return []
    if change.version_in(change.head, POLICY_FILE):
        return [f"{POLICY_FILE} defines no gates, so nothing ran."]
    if (change.repository.root / POLICY_FILE).exists():
        return [f"This change has no {POLICY_FILE}, so nothing ran. Stage it, or use --worktree."]
    return [f"There is no {POLICY_FILE}, so nothing ran. `githarness init` proposes one."]
