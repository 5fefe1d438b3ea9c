"""Handing gates' results from the job that ran them, which holds no secrets, to the one that reports."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from githarness.pipeline.gates import is_called_for
from githarness.pipeline.job import Job
from githarness.policy.edits import PROPOSED
from githarness.policy.model import Gate
from githarness.report.model import GateResult
from githarness.secrets import mask
from githarness.text import shorten

_OUTPUT_TAIL = 1500
_MOST_TEST_NAMES = 20


class _GateOutput(BaseModel):
    head: str
    gates: list[GateResult]


def gates_due(job: Job) -> list[Gate]:
    return [gate for gate in job.policy.gates if "pr" in gate.on and is_called_for(gate, job)]


def completed(job: Job, results: Sequence[GateResult]) -> list[GateResult]:
    """One result for each gate that is due. The policy, not the job that ran the code, says which are required."""
    given, lost = {result.id: result for result in results}, "The gates job reported no result: see its log."
    if job.loaded_policy.source == "approved":  # the gates ran before the approval, in both of their forms
        given |= {
            name.removesuffix(PROPOSED): result for name, result in given.items() if name.endswith(PROPOSED)
        }
    return [
        replace(
            given.get(gate.id) or GateResult(id=gate.id, status="blocked", attempts=0, reason=lost),
            id=gate.id,
            required=gate.required,
        )
        for gate in gates_due(job)
    ]


def encode(head: str, gates: list[GateResult]) -> str:
    return _GateOutput(head=head, gates=list(map(_masked_and_shortened, gates))).model_dump_json()


def decode(text: str, head: str) -> list[GateResult]:
    """Read what `encode` wrote. Damaged text, or another head's, gives no results, so the gates block."""
    try:
        results = _GateOutput.model_validate_json(text)
    except ValueError:
        return []
    return list(map(_masked_and_shortened, results.gates)) if results.head == head else []


def _masked_and_shortened(gate: GateResult) -> GateResult:
    output = "" if gate.status == "passed" else mask(gate.output)[-_OUTPUT_TAIL:]
    return replace(
        gate,
        output=output,
        reason=gate.reason and shorten(mask(gate.reason), 400),
        failed_tests=_test_names(gate.failed_tests),
        failed_on_base=gate.failed_on_base and _test_names(gate.failed_on_base),
    )


def _test_names(names: Sequence[str]) -> list[str]:
    return [shorten(mask(name), 200) for name in names[:_MOST_TEST_NAMES]]
