"""Run records: sources, hashes, counts, timings and verdicts; never prompts, reasoning or secrets."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from githarness.errors import UsageError
from githarness.processes import start_of
from githarness.secrets import mask
from githarness.state.store import Entry, append_entry, read_entries

FORMAT_VERSION = 1
KEPT_RUNS = 500
KEPT_DAYS = 90


class RunRecord:
    """Call it with a type and fields to add an event."""

    def __init__(self, state_dir: Path, command: str, **fields: Any) -> None:
        # Ids sort by time, down to the millisecond.
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S%f}"[:-3] + f"-{os.urandom(2).hex()}"
        self._state_dir = state_dir
        self("run.started", version=FORMAT_VERSION, command=command, pid=os.getpid(), **fields)
        with suppress(OSError):
            _prune(state_dir)

    def __call__(self, kind: str, /, **fields: Any) -> None:
        add_event(self._state_dir, self.id, kind, **fields)


def add_event(state_dir: Path, run_id: str, kind: str, /, **fields: Any) -> None:
    masked = {key: mask(value) if isinstance(value, str) else value for key, value in fields.items()}
    with suppress(OSError):  # a full or read-only disk must not change a verdict
        append_entry(state_dir / "runs" / f"{run_id}.jsonl", {"runId": run_id, "type": kind} | masked)


@dataclass(frozen=True)
class PastRun:
    id: str
    events: list[Entry]

    @property
    def start(self) -> Entry:
        return self.events[0]

    @property
    def end(self) -> Entry:
        return next((event for event in reversed(self.events) if event["type"] == "run.finished"), {})

    @property
    def status(self) -> str:
        """The status that the run recorded. Without one, it is still running or was interrupted."""
        return str(self.end.get("status") or ("RUNNING" if self._is_alive() else "INTERRUPTED"))

    def _is_alive(self) -> bool:
        started = start_of(self.start["pid"])
        return started is not None and started <= datetime.fromisoformat(self.start["time"]).timestamp() + 2


def past_runs(state_dir: Path, id_part: str = "") -> Iterator[PastRun]:
    """Newest first."""
    for path in _records(state_dir):
        events = list(read_entries(path)) if id_part in path.stem else []
        if events and events[0]["type"] == "run.started":
            yield PastRun(path.stem, events)


def find_run(state_dir: Path, name: str) -> PastRun:
    """By `last`, or any part of its id; the newest if several match."""
    if run := next(past_runs(state_dir, "" if name == "last" else name), None):
        return run
    raise UsageError(f"There is no run `{name}`. `githarness runs` lists them.")


def _records(state_dir: Path) -> list[Path]:
    return sorted((state_dir / "runs").glob("*.jsonl"), key=str, reverse=True)


def _prune(state_dir: Path) -> None:
    oldest_kept = time.strftime("%Y%m%d", time.gmtime(time.time() - KEPT_DAYS * 86_400))
    for index, name in enumerate(sorted(os.listdir(state_dir / "runs"), reverse=True)):
        if index >= KEPT_RUNS or name < oldest_kept:
            (state_dir / "runs" / name).unlink(missing_ok=True)
