"""The cheap model picks the persona; the task's complexity picks the mode."""

import logging
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from githarness.agents.personas import Persona
from githarness.agents.session import AgentSession
from githarness.llm.errors import BadReply
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import shorten

log = logging.getLogger(__name__)

DEFAULT_AGENT = "scaffolder"
MODES: dict[str, Mode] = {"simple": "standard", "moderate": "think", "hard": "think_max"}
ESCALATED: dict[Mode, Mode] = {"standard": "think", "think": "think_max", "think_max": "think_max"}


class Routing(BaseModel):
    agent: str
    complexity: Literal["simple", "moderate", "hard"] = "simple"
    questions: list[str] = []


def route(
    session: AgentSession, task: str, personas: dict[str, Persona], likely_files: Sequence[str]
) -> Routing:
    def names_a_persona(routing: Routing) -> None:
        if routing.agent not in personas:
            raise ValueError(f"`agent` must be one of {', '.join(personas)}")

    agents = (f"- {name}: {persona.job}" for name, persona in personas.items())
    request = "\n".join(["# Agents", *agents, "", "# Files that may be relevant", *likely_files, "", task])
    try:
        routing = session.client("route").ask(
            "route", session.prompt("route"), request, Routing, check=names_a_persona
        )
    except BadReply as error:
        log.debug("Using the default agent: %s", error)
        routing = Routing(agent=DEFAULT_AGENT)
    routing.questions = [shorten(mask(each), 400) for each in routing.questions[:5] if each.strip()]
    session.record(
        "route.finished", agent=routing.agent, complexity=routing.complexity, questions=len(routing.questions)
    )
    return routing
