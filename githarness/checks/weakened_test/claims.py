"""What an assertion claims, and when one claim is looser than another."""

from dataclasses import dataclass
from enum import IntEnum

from githarness.checks.weakened_test.tokens import literals


class Strength(IntEnum):
    UNKNOWN = 0
    VAGUE = 1
    PARTIAL = 2
    EXACT = 3


@dataclass(frozen=True)
class Claim:
    terms: frozenset[str]
    strength: Strength = Strength.UNKNOWN
    about: str = "value"  # or "error", "message", "absence", "emptiness", "truth"
    slack: float | None = None  # a tolerance or bound: more lets more through
    blurs: frozenset[str] = frozenset()  # words that discard part of a value
    alternatives: int = 1
    matcher: str = ""
    steps: int = 0  # fields and indexes taken on the way to the value
    line: int = 0
    inert: str | None = None  # why it cannot fail
    guards: int = 0  # conditions that must hold for it to be reached
    incidental: bool = False  # part of setting up
    narrows: bool = False  # it only tells a type checker that a value is there

    @property
    def key(self) -> object:
        return self.terms, self.strength, self.slack, self.blurs, self.alternatives, "strict" in self.matcher

    @property
    def values(self) -> frozenset[str]:
        return literals(self.terms)


def loosening(old: Claim, new: Claim) -> str | None:
    """How `new` lets through what `old` did not, if it does."""
    abouts = {old.about, new.about}
    if abouts & {"error", "message"} and len(abouts) > 1:
        return None  # another outcome is expected
    if abouts == {"message"}:
        before, after = (" ".join(sorted(term[1:] for term in claim.terms)) for claim in (old, new))
        is_part = after in before and len(after) * 2 <= len(before)
        return "accepts more messages" if is_part or after.count("|") > before.count("|") else None
    if new.matcher and old.matcher != new.matcher == old.matcher.replace("strict", ""):
        return "is less exact"
    if new.steps > old.steps and len(old.values) > 1 and new.values - {"0"} < old.values:
        return "ignores part of the value"
    if new.alternatives > old.alternatives:
        return "accepts more outcomes"
    if old.slack is not None and new.slack is not None and old.strength == new.strength:
        return "has a wider tolerance" if new.slack > old.slack + abs(old.slack) / 1000 else None
    if "coercion" in new.blurs - old.blurs and new.terms == old.terms:
        return "is less exact"
    if not new.strength or abouts in ({"absence"}, {"emptiness"}, {"emptiness", "truth"}):
        return None
    if "type" in old.blurs and new.terms >= old.terms - {"type", "typeof", "getClass"}:
        return None  # one way of checking a type for another
    if new.strength < old.strength:
        return "accepts a broader error" if old.about == "error" else "is less exact"
    if (
        new.strength == old.strength
        and new.blurs - old.blurs
        and old.about != "truth"
        and "emptiness" not in abouts
    ):
        return "ignores part of the value"
    return None
