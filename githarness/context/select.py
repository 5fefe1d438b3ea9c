"""Choosing the code that a reviewer needs beside a diff."""

from collections import Counter
from collections.abc import Callable, Sequence

from githarness.context.neighbours import Neighbours
from githarness.context.snippets import (
    Packer,
    Snippet,
    SnippetOption,
    use_option,
)
from githarness.context.sources import Source
from githarness.context.stale_uses import Affected, Confidence, stale_uses_of
from githarness.file_kinds import is_test_or_example
from githarness.git.change import Change, Edit, FileChange
from githarness.languages import family_of

STALE_USE_TOKENS = 1500
_USES_PER_CONFIDENCE = {
    Confidence.STALE: 12,
    Confidence.DEDUCED: 10,
    Confidence.LIKELY: 10,
    Confidence.POSSIBLE: 5,
    Confidence.REMOTE: 3,
}


class ContextSelector:
    def __init__(self, change: Change, files: Sequence[FileChange], may_send: Callable[[str], bool]) -> None:
        self._files, self._may_send = files, may_send
        self._stale_uses, self._is_prepared = stale_uses_of(change), False
        self._references = self._stale_uses.references
        self._neighbours = Neighbours(self._references, files, self._is_shown)

    def related(self, file: FileChange, edits: Sequence[Edit], tokens: int) -> list[Snippet]:
        with self._references.lock:
            if not any(map(family_of, file.paths)):
                return []
            if not self._is_prepared:
                self._references.prepare(self._files, with_edited=True)
                self._is_prepared = True
            packer, source = Packer(), self._references.source_of(file)
            if source:
                packer.assume(source, (range(edit.new.start - 3, edit.new.stop + 3) for edit in edits))
            affected = self._affected(file, edits)
            packer.fill(map(_stale_option, affected), tokens + STALE_USE_TOKENS)
            if source and packer.used < tokens:
                callees = self._neighbours.callees(source, edits)
                callers, tests = self._neighbours.callers_and_tests(source, file, edits)
                packer.fill([*callees[:2], *callers[:2], *callees[2:], *callers[2:], *tests], tokens)
            return packer.snippets

    def _is_shown(self, source: Source) -> bool:
        return self._may_send(source.path) and source.is_handwritten

    def _affected(self, file: FileChange, edits: Sequence[Edit]) -> list[Affected]:
        old_lines = {line for edit in edits for line in edit.old or [edit.old.start]}
        found = [
            affected
            for broken in self._references.broken(file)
            if len(file.paths) > 1 or not old_lines.isdisjoint(broken.old.signature)
            for affected in self._stale_uses.affected(broken)
            if self._is_shown(affected.source)
            and (affected.confidence <= Confidence.DEDUCED or not self._is_updated(affected))
        ]
        # Names and files take turns, so that one much-used name or one file cannot crowd out the others.
        turns: Counter[object] = Counter()
        ranked = []
        for affected in sorted(found, key=lambda affected: (affected.confidence, affected.use.is_import)):
            in_file, of_name = (affected.broken, affected.source), (affected.broken, affected.confidence)
            turns[in_file] += 1
            rank = affected.confidence, is_test_or_example(affected.source.path), turns[in_file]
            ranked.append((rank, of_name, affected))
        chosen = []
        for rank, of_name, affected in sorted(ranked, key=lambda entry: entry[0]):
            turns[of_name] += 1
            if turns[of_name] <= _USES_PER_CONFIDENCE[affected.confidence]:
                chosen.append(((*rank[:2], turns[of_name]), affected))
        return [affected for _, affected in sorted(chosen, key=lambda entry: entry[0])]

    def _is_updated(self, affected: Affected) -> bool:
        file, use = self._references.change.by_path.get(affected.source.path), affected.use
        return file is not None and not file.added_lines.isdisjoint(range(use.line, use.last + 1))


def _stale_option(affected: Affected) -> SnippetOption:
    broken = affected.broken
    verb = "may use" if affected.confidence > Confidence.STALE else "still uses"
    return use_option(
        affected.source,
        affected.use,
        f"{verb} `{broken.old.title}`, "
        + ("whose parameters changed" if broken.new else "which was removed or renamed"),
    )
