"""What routes and handlers work with."""

from collections.abc import Callable
from dataclasses import dataclass

from githarness.server.config import Config
from githarness.server.database import Database


@dataclass(frozen=True)
class Service:
    config: Config
    database: Database
    wake: Callable[[], None] = lambda: None  # call it after committing a run, or it waits for the next sweep
