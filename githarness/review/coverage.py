"""Telling whether an edit is made up of edits that were reviewed, whatever commits now hold them.

An edit's digest is the sum of the hashes of the runs of four lines that it makes, less those that it breaks.
So the digests of successive edits add up to that of their squash, and a rebase changes none unless the new
base differs within three lines of the edit.
"""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import accumulate, combinations
from typing import NamedTuple

from githarness.git.change import FileChange, FileVersion
from githarness.text import split_lines

_RUN = 4
_MODULUS = 2**96
_MOST_STEPS = 200  # of one file, since every chain of them is summed
_MOST_CHOSEN = 10  # of the newest steps, since every choice among them is summed


class Step(NamedTuple):
    """One file's reviewed edit."""

    path: str
    old_path: str
    old: str  # blob ids; empty where there is no file
    new: str
    digest: int
    question: str  # a digest of the model, prompts and guidance; empty for a move, which needs no review
    dismissals: str = ""  # the last of the `dismissal_marks` that it was reviewed under

    @classmethod
    def of(cls, file: FileChange, question: str, dismissals: str = "") -> "Step":
        old, new = (version.id if version else "" for version in (file.old, file.new))
        made = _sum_of_runs(file.new, (edit.new for edit in file.edits))
        broken = _sum_of_runs(file.old, (edit.old for edit in file.edits))
        return cls(file.path, file.paths[-1], old, new, (made - broken) % _MODULUS, question, dismissals)


def dismissal_marks(ids: Sequence[str]) -> list[str]:
    """A digest of each start of the policy's dismissals. Adding one keeps the marks, and withdrawing one does not."""
    return list(
        accumulate(ids, lambda mark, id: sha256(ascii(mark + id).encode()).hexdigest()[:12], initial="")
    )


class Coverage:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._by_path: dict[str, list[tuple[int, Step]]] = {}
        for index, step in enumerate(steps):
            self._by_path.setdefault(step.path, []).append((index, step))

    def covers(self, file: FileChange, question: str | None) -> bool:
        """Whether reviewed steps add up to the file's edit. With no question, any review counts."""
        steps = [step for step in self._steps_of(file) if question is None or step.question in (question, "")]
        if not steps:
            return False
        steps = steps[-_MOST_STEPS:]
        chains, wanted = list(_chains(steps)), Step.of(file, "")
        if any(chain[:2] == (wanted.old, wanted.new) for chain in chains):
            return True
        # A rebase ends a chain, so steps that only follow each other in time are summed too.
        totals = accumulate((step.digest for step in steps), initial=0)
        sums = {0, *(chain[2] for chain in chains), *((b - a) % _MODULUS for a, b in combinations(totals, 2))}
        chosen = {0}
        for step in steps[-_MOST_CHOSEN:]:
            chosen |= {digest + step.digest for digest in chosen}
        rests = ((wanted.digest - digest) % _MODULUS for digest in sums | chosen)
        # Swapping two blocks between equal surroundings sums to nothing, as no edit does.
        return bool(wanted.digest) and not sums.isdisjoint(rests)

    def _steps_of(self, file: FileChange) -> list[Step]:
        """Under any of the names that it has had, oldest first."""
        paths, found = list(file.paths), []
        for path in paths:
            found += self._by_path.get(path, [])
            paths += {step.old_path for _, step in self._by_path.get(path, [])}.difference(paths)
        return [step for _, step in sorted(found)]


def _chains(steps: Sequence[Step]) -> Iterator[tuple[str, str, int]]:
    """The first blob, last blob and digest of each run of steps in which one starts where the last ended."""
    leading_to: dict[tuple[str, str], dict[str, int]] = {}
    for step in steps:
        starts = {**leading_to.get((step.old_path, step.old), {}), step.old: 0}
        sums = {start: (digest + step.digest) % _MODULUS for start, digest in starts.items()}
        leading_to.setdefault((step.path, step.new), {}).update(sums)
        yield from ((start, step.new, digest) for start, digest in sums.items())


def _sum_of_runs(version: FileVersion | None, spans: Iterable[range]) -> int:
    if not version:
        return 0
    margin = ["\0"] * (_RUN - 1)
    lines = [*margin, *split_lines(version.text), *margin]
    # With the margin, the run at index n ends at line n + 1.
    starts = {start for span in spans for start in range(span.start - 1, span.stop + _RUN - 2)}
    runs = ("\n".join(lines[start : start + _RUN]) for start in starts)
    return sum(
        int.from_bytes(sha256(run.encode(errors="replace")).digest()[:12])
        for run in runs
        if run.strip("\0\n")
    )
