"""What the agents of a push or a proof work with: what each may see and write, and what all are told."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from githarness.agents.files import AgentFiles
from githarness.agents.loop import Agent
from githarness.agents.personas import load_personas
from githarness.agents.proposal import Proposal, diff_of
from githarness.agents.session import AgentSession
from githarness.agents.stage import Inspection, carry_out, permissions_for
from githarness.agents.user_interface import UserInterface
from githarness.file_kinds import is_prose, is_test
from githarness.llm.budget import Budget
from githarness.pipeline.events import AgentActive, Listener, ignore
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run
from githarness.report.model import StageResult
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance
from githarness.text import shorten

NO_SANDBOX = "there is no sandbox here to run a model's code in"
TEST_FILES = "test files: those in a `tests` folder, or named like `test_x.py`, `x_test.go` or `x.test.ts`"
_DIFF_CHARACTERS = 30_000
_ATTEMPTS = 2


class Crew:
    def __init__(self, job: Job, run: Run, budget: Budget, cleanup: ExitStack) -> None:
        change = replace(job.change, repository=job.change.repository.scratch())
        self.job, self.start = replace(job, change=change), Proposal(change)
        # If the review could see `localOnly` code, its findings quote it, so every role stays local.
        is_local = bool(job.policy.local_only) and ModelReview.of(job).scope.model_is_local
        person = _Bystander(run.listener)
        cleanup.callback(person.leave)
        self.session = AgentSession(
            job.settings, job.policy, job.prompt, budget, run.record, person, cleanup, is_local
        )
        self._permissions = permissions_for(self.job, lambda _: False, is_local=is_local)
        self._personas = load_personas(job.read_override)
        moment = "pr" if change.stage == "pr" else "push"
        self.gates = [gate for gate in job.policy.gates if gate.required and moment in gate.on]
        guidance = Guidance(change, self._permissions.scope).for_paths(list(change.by_path), GUIDANCE_TOKENS)
        diff = diff_of(change, self.desk("scaffolder").may_search)
        room = min(_DIFF_CHARACTERS, job.settings.context.max_tokens)
        self.briefing = f"{guidance}\n\n# The change\n{shorten(diff, room)}"

    def desk(self, name: str, may_write: Callable[[str], bool] | None = None) -> AgentFiles:
        """With an empty proposal on top of the change."""
        persona = self._personas[name]
        if not self.session.sandbox:
            tools = [each for each in persona.tools if each != "run_shell"]
            persona = persona.model_copy(update={"tools": tools})
        allowed = may_write or (lambda path: _is_its_own(name, path))
        permissions = replace(self._permissions, task_allows=allowed)
        return AgentFiles(self.session, persona, self.start.fork(), permissions)

    def agent(self, desk: AgentFiles, task: str, may_write: str | None = None) -> Agent:
        """`may_write` puts into words what its desk was given."""
        turns = self.job.settings.permissions.max_iterations
        limits = ["# Limits", f"You have {turns} turns, and nobody can answer questions."]
        if desk.persona.writes:
            its_own = TEST_FILES if desk.persona.name == "test_engineer" else "files that are not tests"
            limits += [f"You may write only {may_write or its_own}.", *desk.where_to_write()]
        return Agent(desk, "\n".join([task, "", *limits]), self.briefing, lambda: None)

    def stage(self, desk: AgentFiles, task: str, check: Callable[[], Inspection]) -> StageResult:
        agent = self.agent(desk, f"# Task\n{task}")
        return carry_out(agent, lambda: check() if desk.proposal.parts else Inspection(), _ATTEMPTS)[0]


def _is_its_own(agent: str, path: str) -> bool:
    """Only the Test Engineer writes tests, and nothing else: nobody can bend a test to fit their code."""
    return is_test(path) if agent == "test_engineer" else not is_test(path) or is_prose(path)


class _Bystander(UserInterface):
    """Hears who is at work, and is never asked."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def tell(self, agent: str, activity: str) -> None:
        self._listener(AgentActive(agent))

    def leave(self) -> None:
        self._listener = ignore
