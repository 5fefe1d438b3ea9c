"""A coding agent's turn: noting where it starts, and deciding at its end whether the agent may stop."""

import json
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from githarness.errors import UsageError
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.repository import Repository
from githarness.hooks.agent_review import Tests, review_turn, uncommitted_tests
from githarness.report import wording
from githarness.state.decisions import LocalDecisions
from githarness.state.store import Store
from githarness.text import printable

MOST_ROUNDS = 3
_NOT_REVIEWED = "not-reviewed"


@dataclass(frozen=True)
class Event:
    """What the agent's program tells a hook."""

    folder: Path
    session: str
    is_cursor: bool
    follows_a_hook: bool  # whether a stop hook, ours or another, has already made this turn go on
    is_aborted: bool

    @classmethod
    def parse(cls, text: bytes) -> "Event":
        try:
            told = json.loads(text)
            is_cursor = bool(told.keys() & {"workspace_roots", "loop_count", "cursor_version"})
            roots = [Path(root) for root in told.get("workspace_roots") or []]
            # Cursor lists every folder of its workspace, and starts a project's hook in that project.
            root = roots[0] if len(roots) == 1 and roots[0].is_dir() else Path.cwd()
            return cls(
                Path(told.get("cwd") or root),
                str(told.get("conversation_id") or told.get("session_id")),
                is_cursor,
                bool(told.get("stop_hook_active") or told.get("loop_count")),
                told.get("status") in ("aborted", "error"),
            )
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise UsageError("This hook expects a coding agent's JSON object on stdin.") from None


@dataclass(frozen=True)
class HookAnswer:
    for_agent: str = ""  # with this, the agent goes on
    for_person: str = ""

    def as_json(self, *, is_cursor: bool) -> str:
        if is_cursor:
            return json.dumps({"followup_message": self.for_agent} if self.for_agent else {})
        fields = {"decision": "block", "reason": self.for_agent} if self.for_agent else {}
        return json.dumps(fields | ({"systemMessage": self.for_person} if self.for_person else {}))


@dataclass(frozen=True)
class _Turn:
    tree: str  # the working tree at its start
    commit: str | None
    tests: Tests
    dismissed: list[str]
    has_ended: bool = False
    sent: list[list[str]] = field(default_factory=list)  # the ids that the agent was sent back with, by round
    tree_sent_back: str | None = None


class Session:
    """One conversation with an agent, in one working tree."""

    def __init__(self, event: Event) -> None:
        self._event = event
        self._repository = Repository.find(event.folder)
        self._store = Store(self._repository.state_dir, "agent-turns")
        self._key = sha256(json.dumps([event.session, str(self._repository.root)]).encode()).hexdigest()

    def start_turn(self) -> None:
        """A turn that was interrupted goes on, so that its edits are still reviewed."""
        if (turn := self._load()) is None or turn.has_ended:
            self._save(self._turn_from(selectors.worktree(self._repository)))

    def end_turn(self) -> HookAnswer:
        edits, stored = selectors.worktree(self._repository), self._load()
        now = self._turn_from(edits)
        turn = stored or replace(now, tree="")
        dismissed = [finding for finding in now.dismissed if finding not in turn.dismissed]
        notes = [_dismissal_note(dismissed)] if dismissed else []
        if turn.tree != edits.head or turn.sent:
            if not self._event.follows_a_hook and turn.tree_sent_back != edits.head:
                turn = replace(turn, sent=[])
            outcome = review_turn(edits, turn.commit, turn.tests)
            ids = [finding.id for finding in outcome.findings]
            # Cursor shows a person nothing that a hook prints, so there the agent has to tell them.
            if outcome.is_required or (self._event.is_cursor and not outcome.is_complete):
                ids.append(_NOT_REVIEWED)
            is_news = set(ids).difference(*turn.sent)
            if is_news and len(turn.sent) < MOST_ROUNDS:
                next_round = replace(turn, has_ended=False, sent=[*turn.sent, ids], tree_sent_back=edits.head)
                # Where rounds cannot be counted, only the program's own word keeps this from looping.
                if (self._save(next_round) and stored) or not self._event.follows_a_hook:
                    return HookAnswer(for_agent=outcome.for_agent())
            notes += filter(None, [outcome.summary])
        self._save(replace(now, has_ended=True))
        return HookAnswer(for_person="\n".join(notes))

    def _turn_from(self, edits: Change) -> _Turn:
        dismissed = LocalDecisions(self._repository.state_dir).dismissed
        return _Turn(edits.head, edits.trusted, uncommitted_tests(edits), list(dismissed))

    def _load(self) -> _Turn | None:
        stored = self._store.get(self._key)
        return _Turn(**stored) if stored else None

    def _save(self, turn: _Turn) -> bool:
        self._store.put(self._key, asdict(turn))
        return self._load() == turn


def _dismissal_note(ids: list[str]) -> str:
    return printable(
        f"githarness: dismissed since the turn began: {wording.some_of(ids)}. "
        "If that was not you, run `githarness dismiss ID --undo`."
    )
