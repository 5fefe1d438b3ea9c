"""BM25 over files, chunks, defined names and paths, with the statistics of one tree alone."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import log
from statistics import fmean
from typing import NamedTuple

from githarness.context.sources import Source
from githarness.git.change import FileVersion
from githarness.search.index import SYMBOL, Index, IndexedFile, loaded
from githarness.search.tokenize import TermCounter, terms_in, terms_of, words_in

MAX_TERMS = 200
_BYTES_PER_TERM = 7
_SATURATION = 1.2
_LENGTH_EFFECT = 0.6
_FIRST_LINE_WEIGHT = 3.0
_CHUNK_WEIGHT = 0.7
_SYMBOL_WEIGHT = 0.2
_PATH_WEIGHT = 2.2


@dataclass
class KeywordMatch:
    score: float = 0
    chunks: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    words: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # as the query spells them


class Skimmed(NamedTuple):
    """A file that is not indexed. Its text was read unmasked, so this is never stored, and makes no hit."""

    length: int  # in terms, estimated
    counts: Counter[str]  # of the query's terms


def skim(versions: Sequence[FileVersion], query: str) -> dict[str, Skimmed]:
    """By path, for the files that indexing would not leave empty."""
    counter = TermCounter(_weighted_terms(query).keys())
    return {
        source.path: Skimmed(1 + len(source.data) // _BYTES_PER_TERM, counter.count(source.data))
        for source in map(Source, loaded(versions))
        if source.is_handwritten
    }


def match_keywords(
    index: Index, entries: Mapping[str, IndexedFile], skimmed: Mapping[str, Skimmed], query: str
) -> dict[str, KeywordMatch]:
    """A skimmed file is scored by its whole text and its path alone."""
    paths_by_id: dict[int, list[str]] = defaultdict(list)
    paths_by_term: dict[str, list[str]] = defaultdict(list)
    for path, entry in entries.items():
        paths_by_id[entry.id].append(path)
    lengths = {path: sum(chunk.length for chunk in entry.document.chunks) for path, entry in entries.items()}
    usual_chunk = sum(lengths.values()) / (sum(len(entry.document.chunks) for entry in entries.values()) or 1)
    totals_by_term: dict[str, dict[str, int]] = defaultdict(dict)
    for path, file in skimmed.items():
        lengths[path] = file.length
        for term, count in file.counts.items():
            totals_by_term[term][path] = count
    for path in lengths:
        for term in set(terms_in(path)):
            paths_by_term[term].append(path)
    usual_file = fmean(lengths.values() or [1])
    matches: dict[str, KeywordMatch] = defaultdict(KeywordMatch)

    def holders(term: str) -> dict[str, Counter[int]]:
        return {
            path: Counter(at) for file_id, at in index.postings(term) for path in paths_by_id.get(file_id, ())
        }

    def idf(files: int) -> float:
        return log(1 + (len(lengths) - files + 0.5) / (files + 0.5))

    for term, (word, weight) in _weighted_terms(query).items():
        gains: dict[str, float] = defaultdict(float)
        mentioning, defining, named = holders(term), holders(SYMBOL + term), paths_by_term.get(term, [])
        totals = totals_by_term[term] | {path: counts.total() for path, counts in mentioning.items()}
        worth = weight * idf(len(totals.keys() | named))
        for path, total in totals.items():
            gains[path] += worth * _tf(total, lengths[path] / usual_file)
        for path, counts in mentioning.items():
            chunks, in_names = entries[path].document.chunks, defining.get(path, ())
            for number in filter(range(len(chunks)).__contains__, counts):
                share = _tf(counts[number], chunks[number].length / usual_chunk)
                matches[path].chunks[number] += worth * (share + (number in in_names))
        for path in defining:
            gains[path] += _SYMBOL_WEIGHT * weight * idf(len(defining))
        for path in named:
            gains[path] += _PATH_WEIGHT * weight * idf(len(named))
        for path, gain in gains.items():
            matches[path].score += gain
            matches[path].words[word] += gain
    for match in matches.values():
        match.score += _CHUNK_WEIGHT * max(match.chunks.values(), default=0)
    return dict(matches)


def _weighted_terms(query: str) -> dict[str, tuple[str, float]]:
    """Each term with a word that gave it. The first line says what a brief is about."""
    subject = set(terms_in(query.strip().partition("\n")[0]))
    words: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for word in words_in(query):
        for term in terms_of(word):
            if term in words or len(words) < MAX_TERMS:
                words.setdefault(term, word)
                counts[term] += 1
    return {
        term: (word, _tf(counts[term], 1) * (_FIRST_LINE_WEIGHT if term in subject else 1))
        for term, word in words.items()
    }


def _tf(count: int, relative_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * relative_length)
    return count * (_SATURATION + 1) / (count + damping)
