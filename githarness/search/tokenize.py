"""The terms by which text is indexed and searched."""

import re
from collections import Counter
from collections.abc import Set
from functools import lru_cache
from itertools import chain

_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|at(?:e[sd]?|ing)|ions?|ing|ie[sd]|e[sd]|ers?|(?<!s)s|e|y)\Z")
_DOUBLED = re.compile(r"(?<=\w\w)([a-z])\1\Z")
_LONGEST_WORD = 64
_ONLY_WORDS = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_MOST_WORDS_KEPT = 300_000
_FILLER = re.compile(
    r"an|and|are|as|at|be|but|by|can|for|from|has|have|if|in|into|is|it|its|not|of|on|or|should|so|that|the"
    r"|there|this|to|was|we|when|which|will|with|would|you"
)


def words_in(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if len(word) <= _LONGEST_WORD]


def terms_in(text: str) -> list[str]:
    return [term for word in words_in(text) for term in terms_of(word)]


class TermCounter:
    """Counts a few terms in many texts, far sooner than `terms_in`: only a word that may hold one is stemmed."""

    def __init__(self, terms: Set[str]) -> None:
        self._terms, self._any_term = terms, re.compile("|".join(map(re.escape, terms)))
        self._seen: set[bytes] = set()
        self._holders: dict[bytes, list[str]] = {}

    def count(self, text: bytes) -> Counter[str]:
        words = text.translate(_ONLY_WORDS).split()
        if len(self._seen) > _MOST_WORDS_KEPT:
            self._seen.clear()
        for word in set(words) - self._seen:
            self._seen.add(word)
            spelled = word.decode(errors="replace")
            if self._any_term.search(spelled.lower().replace("_", "")):
                self._holders[word] = [term for term in terms_in(spelled) if term in self._terms]
        return Counter(chain.from_iterable(filter(None, map(self._holders.get, words))))


@lru_cache(maxsize=50_000)
def terms_of(word: str) -> tuple[str, ...]:
    """The stems of an identifier's parts and of the whole, so that `retryLimit` meets `retry_limits`."""
    parts = _PART.findall(word.lower() if not word.isascii() else word)
    spellings = [part.lower() for part in (*parts, "".join(parts) if len(parts) > 1 else "")]
    return tuple(
        _stem(spelling) for spelling in spellings if len(spelling) > 1 and not _FILLER.fullmatch(spelling)
    )


def _stem(word: str) -> str:
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word))
