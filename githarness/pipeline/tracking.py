"""What a clone's reviews found and covered, and which of those findings a tree still has.

Findings are followed by their code and not by commit, so amends, rebases and squashes change nothing.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from githarness.checks.registry import CODE_CHECKS, CheckResults
from githarness.findings import Excerpt, Finding, Place
from githarness.git.change import Change, FileVersion
from githarness.git.trees import edited_tree
from githarness.report.stored import Data, finding_data, finding_from
from githarness.review.anchor import QuotedFile
from githarness.review.code import Passage, Trace, code_reader, is_traced, passages_of, statement_id, trace_of
from githarness.review.coverage import Step
from githarness.state.store import JsonFile

_FILE = "findings.json"
_KEPT_STEPS = 5000
_KEPT_SECONDS = 180 * 86_400  # for a finding that no reviewed tree has had since
_KEPT_BLOBS = 4
_MOST_CAUSES = 50


@dataclass(eq=False)
class Record:
    """A finding as it was reported, and what is needed to find it again."""

    finding: Finding
    blob: str  # its file as it was then; empty if the change deleted it
    paths: list[str]  # every name that the file has had
    passages: list[Passage]
    statement_id: str | None
    # The edits that brought it about, where its own lines do not show that.
    cause: Trace
    # For a built-in check: each changed file's mode and blob before, and its blob after.
    edited: dict[str, tuple[tuple[str, str] | None, str]]
    fix: Trace = field(default_factory=list)  # the edits after which reflection dropped it
    judged_at: str = ""  # the tree on which a model last kept it
    absent_from: list[str] = field(default_factory=list)  # blobs that were searched in vain
    last_open: float = field(default_factory=time.time)
    is_seen: bool = False
    key: str = ""  # two records of one id may hold on different branches

    @classmethod
    def of(cls, finding: Finding, change: Change, cause: Trace | None = None) -> "Record":
        file, excerpt = change.by_path.get(finding.path), finding.excerpt
        version = change.version_in(change.head, finding.path)
        quoted = file.old if file and excerpt and excerpt.removed else version
        is_by_model = finding.rule == "model"
        passages = passages_of(quoted, excerpt.marked) if is_by_model and quoted and excerpt else []
        is_new_code = file and excerpt and not excerpt.removed and file.added_lines & set(excerpt.marked)
        related = [change.by_path[place.path] for place in finding.related if place.path in change.by_path]
        causes = [file] if file and finding.rule != "broken-reference" else related or change.files
        edited = {
            path: (
                (other.old.mode, other.old.id) if other.old and other.old.path == path else None,
                other.new.id if other.new and other.new.path == path else "",
            )
            for other in ([] if is_by_model else causes[:_MOST_CAUSES])
            for path in other.paths
        }
        return cls(
            finding,
            version.id if version else "",
            [finding.path],
            passages,
            statement_id(finding, version),
            cause or ([] if is_by_model and is_new_code and passages else trace_of(causes)),
            edited,
            judged_at=tree_id(change, change.head),
            key=f"{finding.id}-{time.time_ns()}",
        )

    @property
    def is_removal(self) -> bool:
        return bool(self.finding.excerpt and self.finding.excerpt.removed)


def tree_id(change: Change, revision: str) -> str:
    return change.repository.tree(revision) or revision


@dataclass
class History:
    """The contents of `findings.json`."""

    records: list[Record]
    steps: list[Step]

    @staticmethod
    def exists(state_dir: Path) -> bool:
        return (state_dir / _FILE).exists()

    @classmethod
    def read(cls, state_dir: Path) -> "History":
        return cls._parse(JsonFile(state_dir / _FILE).read())

    @classmethod
    @contextmanager
    def editing(cls, state_dir: Path) -> Iterator["History"]:
        """Findings and what was covered are written in one step, so neither is ever there without the other."""
        with JsonFile(state_dir / _FILE).editing() as data:
            history = cls._parse(data)
            yield history
            kept = (record for record in history.records if record.last_open > time.time() - _KEPT_SECONDS)
            data["records"] = [asdict(record) | {"finding": finding_data(record.finding)} for record in kept]
            data["steps"] = history.steps[-_KEPT_STEPS:]

    @classmethod
    def _parse(cls, data: Data) -> "History":
        def record(fields: Data) -> Record:
            parts: Data = {
                "finding": finding_from(fields["finding"]),
                "passages": [Passage(**passage) for passage in fields["passages"]],
            }
            return Record(**fields | parts)

        return cls(
            list(map(record, data.get("records", []))), [Step(*step) for step in data.get("steps", [])]
        )


@dataclass(frozen=True)
class Located:
    """A record's finding in one tree."""

    record: Record
    reported: Finding
    version: FileVersion | None
    lines: range | None = None  # None if they are as reported

    @property
    def path(self) -> str:
        return self.version.path if self.version else self.reported.path

    @property
    def span(self) -> range:
        return self.lines or range(self.reported.line, self.reported.end_line + 1)

    @cached_property
    def finding(self) -> Finding:
        """Its file is masked only now, since counting findings needs no excerpt."""
        reported, lines = replace(self.reported, path=self.path), self.lines
        if not (lines and self.version and reported.excerpt):
            return reported
        excerpt = Excerpt.of(self.version.lines, lines.start, lines[-1])
        suggestion = reported.suggestion if excerpt.code == reported.excerpt.code else None
        related = tuple(filter(None, map(self._place_now, reported.related)))
        return replace(
            reported,
            line=lines.start,
            end_line=lines[-1],
            excerpt=excerpt,
            suggestion=suggestion,
            related=related,
        )

    def _place_now(self, place: Place) -> Place | None:
        if not self.version or place.path not in self.record.paths:
            return place
        anchor = QuotedFile(self.version).locate(place.code.removesuffix("…"), place.line)
        return replace(place, path=self.version.path, line=anchor.span.start) if anchor else None


class Tracker:
    """Finds records in the trees of one change."""

    def __init__(self, change: Change, records: Sequence[Record], *, quick: bool = False) -> None:
        """With `quick`, a file that is gone is sought only among the change's own renames."""
        self._quick, self._since = (
            quick,
            cache(lambda earlier, tree: _renames(replace(change, base=earlier, head=tree))),
        )
        self._change, self._records, self._code = change, records, code_reader()
        self._version_in = cache(change.version_in)
        self._found: dict[str, list[Located]] = {}

    def open_in(self, tree: str) -> list[Located]:
        """One for each id: the newest record that the tree has."""
        if tree not in self._found:
            found = filter(None, (self._locate(record, tree) for record in self._records))
            self._found[tree] = list({located.reported.id: located for located in found}.values())
        return self._found[tree]

    @cached_property
    def inherited(self) -> dict[str, Located]:
        """By id, the findings that the change's base already has."""
        return {located.reported.id: located for located in self.open_in(self._change.base)}

    def _locate(self, record: Record, tree: str) -> Located | None:
        def version_of(path: str) -> FileVersion | None:
            names = self._names(record, tree) if path in record.paths else [path]
            return next(filter(None, (self._version_in(tree, name) for name in names)), None)

        version = version_of(record.finding.path)
        if (record.cause and not is_traced(record.cause, version_of)) or is_traced(record.fix, version_of):
            return None
        if record.edited:
            return self._check_again(record, tree, version)
        if record.blob == (version.id if version else ""):
            return Located(record, record.finding, version)
        if record.is_removal or not record.passages:
            is_back = version and self._find(record, version)
            return Located(record, record.finding, version) if version and not is_back else None
        if version and (lines := self._find(record, version)):
            return Located(record, record.finding, version, lines)
        return self._moved(record, has_file=bool(version)) if tree == self._change.head else None

    def _names(self, record: Record, tree: str) -> Iterator[str]:
        """What the record's file may now be called. The base of a rebase may have renamed it."""
        yield from reversed(record.paths)
        starts = [self._change.base]
        if not self._quick and self._change.repository.info(record.judged_at):
            starts.append(record.judged_at)
        for start in starts:
            yield from filter(None, map(self._since(start, tree).get, record.paths))

    def _find(self, record: Record, version: FileVersion) -> range | None:
        if version.id in record.absent_from:
            return None
        for passage in record.passages:
            lines = self._code(version, passage.literal).find(passage, record.finding.line)
            if lines and not _has_suggestion(record.finding, version, lines):
                return lines
        record.absent_from = [version.id, *record.absent_from][:_KEPT_BLOBS]
        return None

    def _moved(self, record: Record, *, has_file: bool) -> Located | None:
        """Code that the change takes from its file may be among the lines that it adds to another."""
        edited = [file for file in self._change.files if not set(file.paths).isdisjoint(record.paths)]
        if self._change.base == self._change.head or not edited:
            return None
        if record.finding.id not in self.inherited:
            return None
        for file in self._change.files:
            if file.new and file.added_lines and file not in edited and file.new.is_text:
                lines = self._find(replace(record, absent_from=[]), file.new)
                # A line as short as `return None` turns up in any file.
                is_telling = not has_file or record.passages[0].length >= 20
                if lines and is_telling and file.added_lines.issuperset(lines):
                    return Located(record, record.finding, file.new, lines)
        return None

    def _check_again(self, record: Record, tree: str, version: FileVersion | None) -> Located | None:
        """Run the built-in check on the tree, against what its files were before the edit that it reported."""
        repository, finding = self._change.repository, record.finding
        now = {
            path: entry.id if (entry := repository.file_entry(tree, path)) else "" for path in record.edited
        }
        is_same_file = record.blob == (version.id if version else "")
        if is_same_file and all(now[path] == after for path, (_, after) in record.edited.items()):
            return Located(record, finding, version)
        before = {path: old and (old[0], old[1]) for path, (old, _) in record.edited.items()}
        if not all(repository.offline.info(old[1]) for old in before.values() if old):
            return None  # git has pruned the earlier content
        scratch = repository.scratch()
        change = Change(
            scratch, edited_tree(scratch, tree_id(self._change, tree), before), tree, "commit", None
        )
        results = CheckResults()
        results.run(finding.rule, lambda files: CODE_CHECKS[finding.rule](change, files), change.files)
        again = next((other for other in results.findings if other.id == finding.id), None)
        return Located(record, again or finding, version) if again or results.failures else None


def _renames(change: Change) -> dict[str, str]:
    return {file.paths[1]: file.path for file in change.files if file.paths[1:]}


def _has_suggestion(finding: Finding, version: FileVersion, lines: range) -> bool:
    """Whether the suggested fix stands there. One that adds a guard leaves the quoted lines in place."""
    if not finding.suggestion or not finding.excerpt:
        return False
    wanted, reach = f"\n{finding.suggestion}\n", finding.suggestion.count("\n")
    was, now = finding.excerpt.lines, version.lines[max(0, lines.start - 1 - reach) : lines.stop - 1 + reach]
    return wanted in "\n".join(["", *now, ""]) and wanted not in "\n".join(["", *was, ""])
