"""Running what a model wrote: in the sandbox, on a copy of exactly one tree."""

import time
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from githarness.gates.run import GateRun, compared, run_gate
from githarness.gates.test_runners import build_command
from githarness.git.repository import GitError, Repository
from githarness.policy.model import Gate
from githarness.processes import CannotStart
from githarness.report.model import GateResult
from githarness.secrets import mask
from githarness.workspace.sandbox import Sandbox
from githarness.workspace.sandboxed import SandboxedWorkspace, create_sandboxed_workspace
from githarness.workspace.untrusted_checkout import Changes, SubmoduleEdits


@dataclass(frozen=True)
class SandboxResult:
    exit_code: int | None  # None after a timeout
    output: str  # bounded and masked
    changes: Changes  # each path's mode and content as git would store them; None if it was deleted
    overflow: bool  # there were more changes, or larger ones, than `changes` holds


def run_in_sandbox(
    repository: Repository,
    tree: str,
    arguments: Sequence[str],
    *,
    sandbox: Sandbox | None,
    timeout: float,
    key_variables: Collection[str] = (),
    submodule_edits: SubmoduleEdits | None = None,
) -> SandboxResult:
    """Without `sandbox` the command has the user's rights, so the user must have approved it."""
    if not arguments:
        raise CannotStart("The command is empty.")
    words = () if sandbox else arguments  # naming an environment must not bring it into the sandbox
    try:
        with create_sandboxed_workspace(
            repository, tree, sandbox, key_variables, words, submodule_edits=submodule_edits
        ) as workspace:
            command = list(map(workspace.redirect, arguments))
            env = workspace.environment()
            finished = workspace.run(command, cwd=workspace.root, env=env, timeout=timeout)
            notes = filter(None, [workspace.take_refusal(), finished.excess])
            output = finished.output + "".join(f"\n[{mask(note)}]" for note in notes)
            return SandboxResult(finished.exit_code, output, *workspace.changes())
    except (GitError, OSError) as error:
        raise CannotStart(_unusable(error)) from None


def run_gate_in_sandbox(
    repository: Repository,
    tree: str,
    gate: Gate,
    *,
    sandbox: Sandbox | None,
    key_variables: Collection[str] = (),
    base: str | None = None,
    compare: bool = True,
    submodule_edits: SubmoduleEdits | None = None,
) -> GateResult:
    """`base` is a tree whose code is trusted. With `compare`, the tests that fail are run on it too.

    The only build output that a gate starts with is the base's, since any other run could have forged it.
    """

    def workspace_on(
        tree: str, edits: SubmoduleEdits | None = None
    ) -> AbstractContextManager[SandboxedWorkspace]:
        return create_sandboxed_workspace(
            repository, tree, sandbox, key_variables, gate.run, judges=True, submodule_edits=edits
        )

    def run_on(tree: str, gate: Gate, edits: SubmoduleEdits | None = None) -> GateRun:
        with workspace_on(tree, edits) as workspace:
            return run_gate(gate, workspace)

    started = time.monotonic()

    def in_time_left(gate: Gate) -> Gate:
        left = gate.timeout_ms - int((time.monotonic() - started) * 1000)
        return gate.model_copy(update={"timeout_ms": max(1, left)})

    try:
        timed = gate
        if base and sandbox and (build := build_command(gate, repository, base)):
            with workspace_on(base) as workspace:
                workspace.keep_build_of(build, gate.cwd, gate.env, gate.timeout_ms / 1000)
            timed = in_time_left(gate)
        result, only_failed = run_on(tree, timed, submodule_edits)
        if base and compare and only_failed:
            return compared(result, run_on(base, in_time_left(only_failed)).result)
        return result
    except (GitError, OSError) as error:
        return GateResult(
            id=gate.id, status="blocked", required=gate.required, attempts=0, reason=_unusable(error)
        )


def _unusable(error: Exception) -> str:
    return mask(f"The copy could not be laid out or read. {error}")
