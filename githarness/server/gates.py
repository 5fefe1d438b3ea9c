"""A pull request's gates on a worker: in the sandbox, or not at all."""

from githarness.gates.sandboxed import run_gate_in_sandbox
from githarness.hosts.gate_results import decode, encode, gates_due
from githarness.pipeline.gates import record_gate
from githarness.pipeline.job import Job
from githarness.processes import interruptible
from githarness.report.model import GateResult
from githarness.state.runs import RunRecord
from githarness.workspace.sandbox import find_sandbox

_NO_SANDBOX = "It runs the pull request's code, and this worker has no sandbox. Install bubblewrap there."


def confined_gates(job: Job) -> list[GateResult]:
    change, due, results = job.change, gates_due(job), []
    if not due:
        return []
    sandbox, keys = find_sandbox(job.settings), list(filter(None, [job.settings.models.api_key_env]))
    record = RunRecord(change.repository.state_dir, "gates", base=change.base, head=change.head)
    with interruptible():
        for gate in due:
            results.append(
                run_gate_in_sandbox(change.repository, change.head, gate, sandbox=sandbox, key_variables=keys)
                if sandbox
                else GateResult(id=gate.id, status="blocked", attempts=0, reason=_NO_SANDBOX)
            )
            record_gate(record, results[-1])
    return decode(encode(change.head, results), change.head)  # cut to what a comment can hold
