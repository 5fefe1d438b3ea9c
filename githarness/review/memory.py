"""What earlier runs found, so that no content is paid for twice."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from githarness.findings import Finding
from githarness.review.replies import Claim
from githarness.review.units import Piece

if TYPE_CHECKING:
    from githarness.context.engine import Snippet


class Memory:
    """This one remembers nothing."""

    def recall(self, key: str, piece: Piece) -> Sequence[Claim] | None:
        """The confirmed claims about a piece, or None if it has not been reviewed."""
        return None

    def remember(
        self, key: str, piece: Piece, findings: Sequence[Finding], context: Sequence["Snippet"]
    ) -> None:
        """Called only for a piece whose review is complete."""

    def doubts(self, piece: Piece) -> Sequence[Claim]:
        """Earlier findings that reflection should judge again, along with this piece's new ones."""
        return ()
