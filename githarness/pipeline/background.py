"""Work that goes on after a hook has returned: the list of runs, and the process that takes them.

There is no daemon. A hook adds a run, and starts a process unless one with the same settings is at work.
That process takes its runs in turn and ends when none is left.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Literal

from githarness.findings import Finding
from githarness.git.change import Change, ReviewPoint
from githarness.git.repository import Repository
from githarness.globs import union
from githarness.pipeline.job import Job
from githarness.policy.model import POLICY_FILE
from githarness.processes import ProcessId, is_alive, process_id
from githarness.report.model import FileResult, Report
from githarness.report.stored import Data, finding_data, report_data, report_from
from githarness.review.code import Trace, is_traced, trace_of
from githarness.review.intent import Intent
from githarness.settings import SETTINGS_FILES, files_in
from githarness.state.store import JsonFile, write_atomically
from githarness.temporary import remove_tree

WorkKind = Literal["review", "agents"]
WorkState = Literal["running", "done", "failed", "killed"]

_KEPT_RUNS = 20  # besides those that are running or have failed
_KEPT_SECONDS = 30 * 86_400
_POLL_SECONDS = 0.03
# Hooks export these for the one commit or push, and the process outlives it.
_OF_THE_HOOK = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|OBJECT_DIRECTORY)$|PRE_COMMIT$")
_OF_THE_MODEL = re.compile(r"(?i)^GITHARNESS_|_API_KEY$|_PROXY$|^(XDG_CONFIG_)?HOME$")


@dataclass
class QueuedRun:
    """A change to review, or a pushed one for the agents."""

    id: str
    kind: WorkKind
    root: str
    git_dir: str
    base: str
    head: str
    stage: ReviewPoint
    trusted: str | None
    branch: str | None
    paths: list[str]  # those that wait for a review
    trace: Trace
    local_only: list[str]  # as the hook saw it, since the working tree may have changed by the time it runs
    settings: str  # a digest of the settings files, which are copied for the same reason
    group: str  # runs of one group can share a process
    findings: list[Data] = field(default_factory=list)  # for the agents to prove
    ancestors: list[ProcessId] = field(default_factory=list)  # of the hook, nearest first
    process: ProcessId = (0, 0)
    created: float = field(default_factory=time.time)
    ended: float | None = None
    result: Data | None = None
    is_seen: bool = False
    is_made_up_for: bool = False  # whether a later review has covered what this one missed

    @property
    def report(self) -> Report | None:
        return report_from(self.result) if self.result else None

    @property
    def state(self) -> WorkState:
        if self.result is None:
            return "running" if is_alive(self.process) else "killed"
        return "failed" if self.kind == "review" and self.paths else "done"

    @property
    def failure(self) -> str:
        """Why the review is missing, as sentences."""
        files = self.report.files if self.report else []
        reasons = dict.fromkeys(file.reason for file in files if file.state == "failed" and file.reason)
        return " ".join(reasons) or "Its process was killed, or could not save its result."

    def was_made_on(self, root: Path, branch: str | None) -> bool:
        """Whether it comes from this working tree, and not from a commit to another branch."""
        is_elsewhere = self.kind == "review" and branch and self.branch not in (None, branch)
        return self.root == str(root) and not is_elsewhere

    def is_in(self, change: Change, tree: str) -> bool:
        """Whether the tree has this run's edits."""
        return is_traced(self.trace, partial(change.version_in, tree))


class RunQueue:
    """The runs of one clone, in `background.json`. Each has a folder for its git objects and settings."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._file = state_dir, JsonFile(state_dir / "background.json")

    def all(self) -> list[QueuedRun]:
        """Oldest first."""
        return [QueuedRun(**fields) for fields in self._file.read().get("queue", [])]

    def unfinished(self) -> list[tuple[QueuedRun, WorkState]]:
        """Those that are running, and the reviews that are still missing."""
        queue = self.all()
        # A process that ends just now has saved its result, which the first reading lacks.
        states = {queued.id: queued.state for queued in queue if not queued.is_made_up_for}
        if "killed" in states.values():
            queue = self.all()
            states |= {queued.id: queued.state for queued in queue if queued.result and queued.id in states}
        return [
            (queued, state)
            for queued in queue
            if (state := states.get(queued.id, "done")) == "running"
            or (state != "done" and queued.kind == "review")
        ]

    def start(
        self,
        kind: WorkKind,
        job: Job,
        paths: Sequence[str],
        findings: Sequence[Finding] = (),
        since: float | None = None,
    ) -> QueuedRun:
        """Add a run, and see that a process will take it. Raises OSError if it cannot be stored."""
        change, repository = job.change, job.change.repository
        files = {name: content for name in SETTINGS_FILES if (content := job.read_repository_file(name))}
        variables = sorted(item for item in os.environ.items() if _OF_THE_MODEL.search(item[0]))
        queued = QueuedRun(
            f"{time.time_ns():x}",
            kind,
            str(repository.root),
            str(repository.git_dir),
            change.base,
            change.head,
            change.stage,
            change.trusted,
            job.intent.branch,
            list(paths),
            trace_of(change.by_path[path] for path in paths),
            job.policy.local_only,
            sha256(ascii(files).encode()).hexdigest(),
            sha256(ascii((kind, repository.root, variables)).encode()).hexdigest(),
            list(map(finding_data, findings)),
            _ancestors(),
            created=since or time.time(),
        )
        with self.editing() as queue:
            repository.copy_own_objects(self._folder(queued) / "objects")
            for name, content in files.items():
                write_atomically(self._folder(queued) / name, content)
            at_work = (other for other in queue if other.group == queued.group and other.state == "running")
            queued.process = next((other.process for other in at_work), None) or self._start_process(queued)
            queue.append(queued)
        return queued

    def is_running(self, is_meant: Callable[[QueuedRun], bool]) -> bool:
        return any(is_meant(queued) and queued.state == "running" for queued in self.all())

    def wait(self, is_awaited: Callable[[QueuedRun], bool], seconds: float) -> None:
        """Wait until none of these runs is running, or the time is up."""
        end = time.monotonic() + seconds
        while self.is_running(is_awaited) and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)

    def take(self, ended: Sequence[QueuedRun] = (), report: Report | None = None) -> list[QueuedRun]:
        """Save the result of the runs that ended, and return this process's next ones, to be done as one.

        Both happen under one lock, so that no hook gives a run to a process that is about to end.
        """
        own, ids = os.getpid(), {queued.id for queued in ended}
        with self.editing() as queue:
            for queued in queue:
                if queued.id in ids and report:
                    failed = {file.path for file in report.files if file.state == "failed"}
                    queued.paths = [path for path in queued.paths if path in failed]
                    queued.result, queued.ended = report_data(report), time.time()
            waiting = [queued for queued in queue if queued.process[0] == own and queued.state == "running"]
        together = waiting[:1]
        for queued in waiting[1:]:
            if not self._continues(together, queued):
                break
            together.append(queued)
        return together

    def job_of(self, queue: Sequence[QueuedRun]) -> Job:
        """The change from the first run's base to the last one's head."""
        first, last = queue[0], queue[-1]
        repository = self._repository(last)
        head = repository.commit_with_tree(last.head) or last.head  # a commit has the author's words

        def read(path: str) -> bytes | None:
            return copied.get(path) if path in SETTINGS_FILES else files_in(repository.root)(path)

        copied = {name: files_in(self._folder(last))(name) for name in SETTINGS_FILES}
        job = Job.of(Change(repository, first.base, head, last.stage, first.trusted), read=read)
        confined = union([job.policy.local_only, *(queued.local_only for queued in queue)])
        return replace(job.with_policy(local_only=confined), intent=Intent(branch=last.branch))

    def working_tree(self, queued: QueuedRun) -> Path:
        """The run's own, or the clone's first once that has been removed."""
        common_dir = self._state_dir.parent
        if Path(queued.root, ".git").exists() or queued.git_dir == str(common_dir):
            return Path(queued.root)
        return common_dir.parent if common_dir.name == ".git" else common_dir

    def make_up_for(self, change: Change, files: Sequence[FileResult]) -> None:
        """Note that a review of `change` has covered what earlier ones missed."""
        failed = {file.path for file in files if file.state == "failed"}
        covered = {
            queued.id
            for queued, state in self.unfinished()
            if state != "running"
            and failed.isdisjoint(queued.paths)
            and queued.is_in(change, change.head)
            and not queued.is_in(change, change.base)
        }
        self.mark(covered, is_made_up_for=True)

    def mark(self, ids: set[str], **fields: bool) -> None:
        if ids:
            with suppress(OSError), self.editing() as queue:  # at worst, something is said twice
                queue[:] = [replace(queued, **fields) if queued.id in ids else queued for queued in queue]  # type: ignore[arg-type]

    @contextmanager
    def editing(self) -> Iterator[list[QueuedRun]]:
        with self._file.editing() as data:
            queue = [QueuedRun(**fields) for fields in data.get("queue", [])]
            yield queue
            states = {queued.id: "done" if queued.is_made_up_for else queued.state for queued in queue}
            data["queue"] = [
                asdict(queued)
                for index, queued in enumerate(queue, -len(queue))
                if (index >= -_KEPT_RUNS or states[queued.id] != "done")
                and queued.created > time.time() - _KEPT_SECONDS
            ]
            for folder in self._state_dir.glob("background/*"):
                if states.get(folder.name) != "running":
                    remove_tree(folder)

    def _continues(self, earlier: Sequence[QueuedRun], queued: QueuedRun) -> bool:
        """Whether a commit builds on the last of these, under the same rules, so that one review does for all."""
        first, last = earlier[0], earlier[-1]
        repository = self._repository(queued)
        if queued.kind != "review" or queued.settings != first.settings or not repository.commit(first.base):
            return False
        policies = {
            repository.file_entry(tree, POLICY_FILE) for tree in (first.base, queued.base, queued.head)
        }
        return repository.tree(queued.base) == last.head and len(policies) == 1

    def _repository(self, queued: QueuedRun) -> Repository:
        objects = {"GIT_OBJECT_DIRECTORY": str(self._folder(queued) / "objects")}
        root, common_dir = self.working_tree(queued), self._state_dir.parent
        return Repository(
            root, Path(queued.git_dir) if str(root) == queued.root else common_dir, common_dir, objects
        )

    def _folder(self, queued: QueuedRun) -> Path:
        return self._state_dir / "background" / queued.id

    def _start_process(self, queued: QueuedRun) -> ProcessId:
        # -P keeps the repository's own folders off the import path, as does -E where the launcher gave it.
        python = [sys.executable, "-P", *(["-E"] if sys.flags.ignore_environment else [])]
        process = subprocess.Popen(
            [*python, "-m", "githarness", "hook", "background", str(self._state_dir)],
            cwd=queued.root,
            env={name: value for name, value in os.environ.items() if not _OF_THE_HOOK.match(name)},
            # Git, hook managers and GUI clients wait for as long as anything holds their pipes.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0)
            | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        return process_id(process.pid)


def _ancestors() -> list[ProcessId]:
    import psutil

    with suppress(psutil.Error):
        return [process_id(parent.pid) for parent in psutil.Process().parents()]
    return []
