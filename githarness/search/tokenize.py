"""The terms by which text is indexed and searched."""

import re
from functools import lru_cache

_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|at(?:e[sd]?|ing)|ions?|ing|ie[sd]|e[sd]|ers?|(?<!s)s|e|y)\Z")
_DOUBLED = re.compile(r"(?<=\w\w)([a-z])\1\Z")
_LONGEST_WORD = 64
_FILLER = re.compile(
    r"an|and|are|as|at|be|but|by|can|for|from|has|have|if|in|into|is|it|its|not|of|on|or|should|so|that|the"
    r"|there|this|to|was|we|when|which|will|with|would|you"
)


def words_in(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if len(word) <= _LONGEST_WORD]


def terms_in(text: str) -> list[str]:
    return [term for word in words_in(text) for term in terms_of(word)]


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
