"""How a run shows its progress to a person, and asks for their decisions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from githarness.report.model import Report


class Action(NamedTuple):
    """Something that leaves the proposal and the sandbox."""

    what: str
    reach: str
    undo: str


class ProposalChoice(NamedTuple):
    kind: Literal["accept", "reject", "revise", "later"]
    feedback: str = ""


class UserInterface:
    """The base class shows nothing, refuses every action and leaves every decision for later."""

    def tell(self, agent: str, activity: str) -> None:
        pass

    def show_diff(self, diff: str) -> None:
        """The proposal so far, whenever it changes."""

    def allows(self, action: Action) -> bool:
        return False

    def answers(self, questions: Sequence[str]) -> str | None:
        return None

    def decides(self, report: Report, *, checkpoint: bool) -> ProposalChoice:
        """At a checkpoint, to accept is to go on with the next stage."""
        return ProposalChoice("later")
