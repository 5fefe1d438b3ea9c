"""Private keys: in a file of their own, escaped in a string, split over literals, or cut short."""

from binascii import a2b_base64
from collections.abc import Iterator

from githarness.secrets.values import SecretMatch, Stops, is_random
from githarness.text import pattern

_KIND = "private key"
_MARKER = (
    r"(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----|Private-Lines: \d+"
    r"|(?:BEGIN|END) [A-Z ]{3,30}---"  # any other block only bounds a key
)
# An escape comes first, so that the n of \n is not taken for the start of a piece.
_PIECE = r"\\[nrt]|(?P<piece>(?:[A-Za-z0-9+/]|\\/)++=*)"
_PUNCTUATION = r"(?:\\[nr]|[^A-Za-z]|[bu](?=[\"']))*+"
_LONG = 16
_HEADERS_ROOM = 300  # for Proc-Type, Version and Comment lines before the body
_GAP_ROOM = 160  # for indentation, quotes and calls between two lines of the body
_LARGEST_KEY = 14_000
_SMALLEST_KEY = 60


def private_keys(text: str) -> Iterator[SecretMatch]:
    if "LS0tLS1CRUdJTi" in text:
        yield from _encoded_keys(text)
    if "PRIVATE KEY" not in text and "Private-Lines" not in text:
        return
    markers = list(pattern(_MARKER).finditer(text))
    for index, marker in enumerate(markers):
        previous = markers[index - 1] if index else None
        if marker[1] == "BEGIN" or marker[0].startswith("Private"):
            limit = markers[index + 1].start() if index + 1 < len(markers) else len(text)
            if pieces := _body(text, marker.end(), limit):
                whole = sum(end - start for start, end in pieces) >= _SMALLEST_KEY
                stops = Stops.OUTSIDE_SAMPLES if whole else Stops.NOWHERE
                yield SecretMatch(_KIND, stops, marker.start(), pieces[-1][1], pieces, is_final=True)
        elif marker[1] == "END" and not (previous and previous[1] == "BEGIN"):
            # An excerpt that starts inside a key.
            start = max(previous.end() if previous else 0, marker.start() - _LARGEST_KEY)
            if pieces := _body(text, start, marker.start(), room=_LARGEST_KEY):
                yield SecretMatch(_KIND, Stops.NOWHERE, pieces[0][0], pieces[-1][1], pieces, is_final=True)


def _body(text: str, start: int, limit: int, room: int = _HEADERS_ROOM) -> tuple[tuple[int, int], ...]:
    pieces: list[tuple[int, int]] = []
    reached = start
    for match in pattern(_PIECE).finditer(text, start, limit):
        if match.start() - reached > room:
            break
        # A leading plus may be a diff's marker or a concatenation, and gives nothing away.
        piece = (match["piece"] or "").removeprefix("+")
        begins = match.end() - len(piece)
        if _is_full_line(piece, bool(pieces)) or (
            pieces and _is_last_line(text, reached, begins, match.end())
        ):
            pieces.append((begins, match.end()))
            reached, room = match.end(), min(room, _GAP_ROOM) if room < _LARGEST_KEY else room
    return tuple(pieces)


def _is_full_line(piece: str, inside_key: bool) -> bool:
    if len(piece) >= 60 and (inside_key or pattern(r"[\d+]").search(piece)):
        return True
    return len(piece) >= _LONG and (is_random(piece) or "AAAA" in piece)


def _is_last_line(text: str, previous_end: int, start: int, end: int) -> bool:
    """A short piece that follows the body and closes it."""
    piece, after = text[start:end], text[end : end + _GAP_ROOM]
    if len(piece) < 2 or (piece.isdigit() and pattern(r"[ \t:|]|-(?!-)").match(after)):  # a line number
        return False
    whole_groups = len(piece) % 4 == 0 or text[start - 1] == "+"
    quoted = pattern(r"[\"']\+?\Z").search(text[start - 2 : start]) and after.startswith(("\\", '"', "'"))
    if quoted and whole_groups and "END " in after:
        return True
    if not pattern(_PUNCTUATION).fullmatch(text, previous_end, start):
        return False
    if pattern(_PUNCTUATION + "END ").match(after) or text[start - 1] == "=":
        return True
    return whole_groups and (piece.endswith("=") or not (piece[1:].islower() and piece.isalpha()))


def _encoded_keys(text: str) -> Iterator[SecretMatch]:
    """A whole PEM file in base64, as Kubernetes stores it."""
    for match in pattern(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{80,}=*").finditer(text):
        if b"PRIVATE KEY" in a2b_base64(match[0][:64]):
            yield SecretMatch(_KIND, Stops.OUTSIDE_SAMPLES, *match.span(), is_final=True)
