"""One ranking from keywords, imports, recency and meaning."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from itertools import filterfalse, islice
from math import log1p
from typing import NamedTuple

from githarness.context.snippets import spans_of
from githarness.context.sources import Snapshot
from githarness.context.syntax import MAX_PARSED_BYTES
from githarness.file_kinds import is_source_code, is_test_or_example
from githarness.git.blobs import blob_sizes
from githarness.git.change import Change, FileVersion
from githarness.git.repository import GitError
from githarness.git.search import recently_changed
from githarness.languages import family_of
from githarness.search import semantic
from githarness.search.index import Index, IndexedFile, is_searchable, with_index
from githarness.search.keywords import Skimmed, match_keywords, skim
from githarness.secrets import mask
from githarness.settings import Settings
from githarness.text import printable
from githarness.threads import in_background

_COMMITS = 200
_HALF_LIFE_COMMITS = 60
# One search indexes the most of these three. The share lets a tree of any size be indexed in ten searches.
INDEXED_BYTES, INDEXED_FILES, INDEXED_SHARE = 700_000, 30, 0.1
CHUNKS_PER_HIT = 3
STANDING_CHUNKS = 600  # embedded whatever the query
_STANDING_FILES = 150  # enough to hold those chunks
CANDIDATE_FILES = 20  # whose best chunks are embedded as well
_SEMANTIC_WEIGHT = 0.3
_UNRELATED, _ALIKE = 0.2, 0.6  # cosines
_IMPORTERS = 5
_IMPORT_WEIGHT = 0.1
_RECENCY_WEIGHT = 0.6
_SECONDARY_SHARE = 0.9  # tests, examples and prose repeat the words of the code that they are about
_WORTH_MENTIONING = 0.25


def recency(change: Change) -> dict[str, float]:
    """How much each path changed lately, from 0 to 1."""
    # Only trusted history counts, so that a change cannot promote its own files.
    if change.trusted is None:
        return {}
    try:
        history = recently_changed(change.repository.offline, change.trusted, _COMMITS)
    except GitError:  # a treeless clone would have to download each commit's folders
        return {}
    heat: dict[str, float] = defaultdict(float)
    for age, paths in history.items():
        for path in paths:
            # A sweep over many files says little about each.
            heat[path] += 0.5 ** (age / _HALF_LIFE_COMMITS) / len(paths) ** 0.5
    return {path: min(1, log1p(value) / 2) for path, value in heat.items()}


class Hit(NamedTuple):
    version: FileVersion
    spans: tuple[range, ...]  # of 1-based lines
    why: str


@dataclass
class _RankedFile:
    score: float = 0
    chunks: dict[int, float] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)


class Search:
    """Searches one tree. Nothing is read before the first query."""

    def __init__(
        self, change: Change, tree: str, may_send: Callable[[str], bool], settings: Settings
    ) -> None:
        self.change, self.tree, self.may_send, self.settings = change, tree, may_send, settings
        self._found: dict[str, list[Hit]] = {}

    @cached_property
    def files(self) -> dict[str, FileVersion]:
        """Every file of the tree, refused ones included."""
        return {version.path: version for version in self.change.versions_in(self.tree, lambda _: True)}

    def find(self, query: str, limit: int = 10) -> list[Hit]:
        """The best files, best first."""
        if limit < 1 or not query.strip():
            return []
        if len(self._found.get(query, ())) < limit:
            self._found[query] = with_index(
                self.change.repository.state_dir, lambda index: self._find(index, mask(query), limit)
            )
        return self._found[query][:limit]

    def _find(self, index: Index, query: str, limit: int) -> list[Hit]:
        history = self._recency  # git reads it meanwhile
        entries, unread = index.look_up(self._searchable)
        chosen, skimmed = self._worth_indexing(index, unread, query)
        if not (entries := entries | index.add(chosen)):
            return []
        candidates = _by_keywords(index, entries, skimmed, query)
        if self.settings.context.semantic and semantic.is_installed():
            standing = self._standing(entries.keys() | skimmed.keys())[:_STANDING_FILES]
            entries |= index.add([self.files[path] for path in standing if path in skimmed])
            self._add_semantic(index, entries, candidates, query)
        self._add_imports(entries, entries.keys() | skimmed.keys(), candidates)
        for path, candidate in candidates.items():
            heat = history.result().get(path, 0)
            candidate.score = _weighed(candidate.score, heat)
            if heat >= _WORTH_MENTIONING:
                candidate.reasons.append("changed lately")
        best = _best(candidates, limit)
        entries |= index.add([self.files[path] for path in best if path not in entries])
        return [
            Hit(self.files[path], _best_spans(entries[path], candidates[path]), _why(candidates[path]))
            for path in best
            if path in entries
        ]

    def _worth_indexing(
        self, index: Index, unread: list[FileVersion], query: str
    ) -> tuple[list[FileVersion], dict[str, Skimmed]]:
        """The files to index now, and the rest. Indexing is slow, so if there are many, the best matches go first."""
        room = max(INDEXED_BYTES, INDEXED_SHARE * self._bytes_of(self._searchable))
        if self._bytes_of(unread) <= room:
            return unread, {}
        skimmed = skim(unread, query)
        scores = {path: match.score for path, match in match_keywords(index, {}, skimmed, query).items()}
        heat = self._recency.result()
        ranked = sorted(skimmed, key=lambda path: -_weighed(scores.get(path, 0), heat.get(path, 0)))
        for rank, path in enumerate(ranked):
            if room <= 0 and rank >= INDEXED_FILES:
                break
            room -= self._sizes[self.files[path].id]
            del skimmed[path]
        return [version for version in unread if version.path not in skimmed], skimmed

    def _bytes_of(self, versions: Iterable[FileVersion]) -> int:
        return sum(self._sizes[version.id] for version in versions)

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """By blob id, for the plain files that this clone holds."""
        repository = self.change.repository
        ids = (version.id for version in self.files.values() if version.mode.startswith("100"))
        return blob_sizes(repository, filterfalse(repository.is_missing, ids))

    @cached_property
    def _searchable(self) -> list[FileVersion]:
        return [
            version
            for path, version in self.files.items()
            if version.mode.startswith("100") and 0 < self._sizes.get(version.id, 0) <= MAX_PARSED_BYTES
            if is_searchable(path) and self.may_send(path)
        ]

    @cached_property
    def _recency(self) -> Future[dict[str, float]]:
        return in_background(lambda: recency(self.change))

    def _standing(self, paths: Iterable[str]) -> list[str]:
        """In the order in which they are embedded whatever the query."""
        heat = self._recency.result()
        return sorted(paths, key=lambda path: (-_share(path), -heat.get(path, 0), path))

    def _add_semantic(
        self, index: Index, entries: Mapping[str, IndexedFile], candidates: dict[str, _RankedFile], query: str
    ) -> None:
        if not (embed := semantic.embedder(self.change, self.settings)):
            return
        everything = (
            (path, number)
            for path in self._standing(entries)
            for number in range(len(entries[path].document.chunks))
        )
        chunk_ids = list(islice(everything, STANDING_CHUNKS))
        for path in _best(candidates, CANDIDATE_FILES):
            chunk_ids += [(path, number) for number in _best_chunks(candidates[path])]
        nearest: dict[str, tuple[float, int]] = {}
        for (path, number), cosine in semantic.similarities(
            index, embed, query, chunk_ids, entries, self.files
        ).items():
            if cosine > nearest.get(path, (_UNRELATED, 0))[0]:
                nearest[path] = cosine, number
        for path, (cosine, number) in nearest.items():
            nearness = (cosine - _UNRELATED) / (_ALIKE - _UNRELATED)
            candidate = candidates.setdefault(path, _RankedFile())
            candidate.score += _SEMANTIC_WEIGHT * nearness * _share(path)
            if nearness >= _WORTH_MENTIONING or not candidate.reasons:
                candidate.chunks[number] = max(candidate.chunks.values(), default=0) + nearness
                candidate.reasons.append("close in meaning")

    def _add_imports(
        self, entries: Mapping[str, IndexedFile], readable: Set[str], candidates: dict[str, _RankedFile]
    ) -> None:
        snapshot = Snapshot(self.change, self.tree, {})
        lifted = set()
        for importer, score in [(path, candidates[path].score) for path in _best(candidates, _IMPORTERS)]:
            for path in _imported(snapshot, importer, entries[importer]):
                if path in readable and path not in lifted and path != importer:
                    lifted.add(path)
                    candidate = candidates.setdefault(path, _RankedFile())
                    candidate.score += _IMPORT_WEIGHT * score
                    candidate.reasons.append(f"imported by {importer}")


def _by_keywords(
    index: Index, entries: Mapping[str, IndexedFile], skimmed: Mapping[str, Skimmed], query: str
) -> dict[str, _RankedFile]:
    """Skimmed files count towards how rare a term is, but only masked text may make a hit."""
    matches = {
        path: match
        for path, match in match_keywords(index, entries, skimmed, query).items()
        if path in entries
    }
    top = max((match.score for match in matches.values()), default=1)
    return {
        path: _RankedFile(
            match.score / top * _share(path),
            match.chunks,
            ["matches " + ", ".join(nlargest(4, match.words, key=match.words.__getitem__))],
        )
        for path, match in matches.items()
    }


def _weighed(score: float, heat: float) -> float:
    return score * (1 + _RECENCY_WEIGHT * heat)


def _share(path: str) -> float:
    return 1 if is_source_code(path) and not is_test_or_example(path) else _SECONDARY_SHARE


def _imported(snapshot: Snapshot, importer: str, entry: IndexedFile) -> Iterator[str]:
    for module, name in entry.document.imports:
        first, *inner = module.split("::")  # of a Rust path, only the first segment is located
        if target := snapshot.locate(importer, first):
            for segment in filter(None, (*inner, name)):
                target = snapshot.submodule(target, segment) or target
            package = (
                member for member in snapshot.paths_in(target) if family_of(member) and _share(member) == 1
            )
            yield from (target, *package)


def _best(candidates: Mapping[str, _RankedFile], limit: int) -> list[str]:
    return sorted(candidates, key=lambda path: (-candidates[path].score, path))[:limit]


def _best_chunks(candidate: _RankedFile) -> list[int]:
    scores = candidate.chunks or {0: 1}
    best = nlargest(CHUNKS_PER_HIT, scores, key=scores.__getitem__)
    return [number for number in best if 2 * scores[number] >= scores[best[0]]]


def _best_spans(entry: IndexedFile, candidate: _RankedFile) -> tuple[range, ...]:
    return spans_of(
        line for number in _best_chunks(candidate) for line in entry.document.chunks[number].lines
    )


def _why(candidate: _RankedFile) -> str:
    return printable("; ".join(candidate.reasons))
