"""Reading a call as claims, whichever assertion library spells it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from githarness.checks.weakened_test.claims import Claim, Strength
from githarness.checks.weakened_test.conditions import (
    TAUTOLOGY,
    Resolve,
    claim_of,
    of_comparison,
    of_condition,
    strength_of,
    tolerance,
)
from githarness.checks.weakened_test.tokens import (
    Link,
    Tokens,
    is_constant,
    is_literal,
    links,
    split,
)

_ENTRY = r"_*(debug_|prop_)?assert\w*|expect|require|should|verify(No\w+)?|then|assume_that|Assert\w+|Require"
_FLUENT = r"expect|assertThat\w*|assertWithMessage|verify|then|should"
_RAISES = r"raise|throw|thrown|reject|panic|warns|exception"
_TAP = r"(is|not|true|false|truthy|falsy|ok|notOk|same|like|regex|match|snapshot)$|.*([eE]qual|[tT]hrows)|rejects"
_SUITE = r"(Not?)?(Equal|Error|Nil|True|False|Len|Contains|Empty|Panics|Greater|Less|InDelta)\w*$"
_FILLER = {"to", "be", "been", "is", "that", "which", "and", "has", "have", "with", "deep", "at", "as"}
_FILLER |= {"resolves", "soft", "eventually", "strict", "await", "Assertions", "Assert", "Require"}
_FILLER |= {"describedAs", "withFailMessage", "extracting", "usingRecursiveComparison", "isThrownBy"}
_BROAD = {"Exception", "BaseException", "Throwable", "RuntimeException", "Error", "Warning"}


def of_call(tokens: Tokens, resolve: Resolve) -> list[Claim] | None:
    """The claims of a chain of calls, or None if it is no assertion."""
    chain = links(tokens)
    start = next((index for index, link in enumerate(chain) if _is_entry(chain, index, link)), None)
    if start is None:
        return None
    receiver = tuple(
        link.name for link in chain[:start] if link.name not in ("self", "pytest", "t", *_FILLER)
    )
    entry, rest = chain[start], chain[start + 1 :]
    if rest and rest[0].name in ("assertions", "hasAssertions"):
        return [Claim(frozenset(), incidental=True)]
    if rest and entry.arguments is None and rest[0].name == "soft":
        entry, rest = Link(entry.name, rest[0].arguments), rest[1:]
    arguments = entry.arguments or []
    if entry.name.startswith("assertThat") and len(arguments) > 1 and not rest:  # Hamcrest
        matcher = arguments[-1]
        while (
            matcher[:2] == ("is", "(")
            and len(matcher) < 200
            and strength_of("".join(matcher[2:3]))
            and "(" in matcher[2:]
        ):
            matcher = matcher[2:-1]
        return list(_matchers(links(matcher), [arguments[-2]], resolve))
    if rest and (entry.arguments is None or re.fullmatch(_FLUENT, entry.name)):
        if "Thrown" in entry.name or "Exception" in entry.name:
            details = [each for link in chain if link.name != "isThrownBy" for each in link.arguments or []]
            return _raises(details)
        subject = (
            [receiver] if entry.name == "should" else arguments[:1] if entry.name != "verify" else arguments
        )
        if entry.name in ("verify", "then") and not strength_of(rest[-1].name):
            return [claim_of([*subject, (rest[-1].name,), *(rest[-1].arguments or [])], Strength.EXACT)]
        return list(_matchers(rest, [] if subject[:1] == [("t",)] else subject, resolve))
    if entry.name in ("expect", "assertThat") or entry.arguments is None:
        return []  # nothing is asked of the value
    return _matcher(entry.name, [receiver, *arguments] if receiver else arguments, False, resolve)


def _is_entry(chain: list[Link], index: int, link: Link) -> bool:
    before = chain[index - 1].name if index else ""
    if link.name in ("expect", "require", "then", "verify"):
        is_root = before in ("", "chai", "Mockito", "inOrder", "BDDMockito")
        return is_root and (link.name == "expect" or index + 1 < len(chain))
    return bool(
        re.fullmatch(_ENTRY, link.name)
        or (index <= 1 and link.name in ("raises", "warns"))
        or (index == 1 and before == "t" and re.match(_TAP, link.name))
        or (index == 1 and before in ("s", "suite") and re.match(_SUITE, link.name))
    )


def _matchers(chain: list[Link], subject: list[Tokens], resolve: Resolve) -> Iterator[Claim]:
    negated = False
    for link in chain:
        if link.name == "not" and link.arguments is None:
            negated = True
        elif (
            link.name == "rejects"
            and link.arguments is None
            and not re.search(_RAISES, chain[-1].name.lower())
        ):
            yield from _raises(chain[-1].arguments or [])
            return
        elif link.arguments is None:
            if link is chain[-1] and not re.match("to[A-Z]", link.name):  # chai's `.to.be.true`
                yield from _matcher(link.name, subject, negated, resolve)
        elif link.name not in _FILLER or link.name == "is":
            skipped = [] if re.search(_RAISES, link.name.lower()) and not negated else subject
            found = _matcher(link.name, [*skipped, *link.arguments], negated, resolve)
            # chai's `.to.equal` is strict without saying so.
            yield from (replace(claim, matcher="") if chain[0].name == "to" else claim for claim in found)


def _matcher(spelling: str, arguments: list[Tokens], negated: bool, resolve: Resolve) -> list[Claim]:
    name = "not" * negated + re.sub("^(debug_|prop_)", "", spelling).lower().replace("_", "")
    if arguments[:1] == [("t",)] or (arguments[:1] and arguments[0][-3:] == ("T", "(", ")")):
        arguments = arguments[1:]
    if re.search(_RAISES, name):
        return [claim_of(arguments, about="absence")] if "not" in name else _raises(arguments)
    if truth := re.fullmatch(
        r"(not)?(?:assert|tobe|is)?((?<=assert)|ok|true|truthy|(false|falsy|notok))f?", name
    ):
        subject = next((each for each in arguments if not is_literal(each[0]) or len(each) > 1), None)
        found = of_condition(subject or (arguments or [()])[0], bool(truth[1]) == bool(truth[3]), resolve)
        coerces = frozenset({"coercion"} if name.endswith("y") else ())
        return [replace(claim, blurs=claim.blurs | coerces) for claim in found]
    strength = strength_of(name)
    if negated and strength == Strength.EXACT and "call" not in name:
        strength = Strength.VAGUE
    if "notcalled" in name or (negated and name.endswith("called")):
        strength = Strength.EXACT
    if name.endswith("property"):
        strength = Strength.EXACT if len(arguments) > 2 else Strength.VAGUE
    slack = tolerance(name, arguments, resolve)
    if len(arguments) > 1:
        if bound := re.search("(greater|above|least)|less|below|atmost", name):
            return of_comparison(
                arguments[0], (">" if bound[1] else "<") + "=" * ("eq" in name), arguments[1], resolve
            )
        if (
            strength == Strength.EXACT
            and slack is None
            and not re.search("call|len|size|prop|nil|null|no[ne]", name)
        ):
            message_first = len(arguments) == 3 and arguments[0][0][0] == '"' and arguments[2][0][0] != '"'
            left, right = arguments[1:] if message_first and spelling == "assertEquals" else arguments[:2]
            return [replace(claim, matcher=name) for claim in of_comparison(left, "==", right, resolve)]
    if re.search("nil|null|none|noerror|empty|^(assert)?error$", name):
        arguments = [each for each in arguments if each[0][0] != '"'][:1]
    about = (
        "absence"
        if re.search("nil|null|none|defined|error$", name)
        else "emptiness"
        if "empty" in name
        else "value"
    )
    claim = claim_of(arguments, Strength.PARTIAL if slack is not None else strength, about, slack)
    if re.search("(len|length|lengthof|size|calledonce|calledtimes)$", name):
        claim = replace(claim, blurs=claim.blurs | {"size"})
    pointless = strength and arguments and all(is_constant(each) for each in arguments)
    return [replace(claim, inert=TAUTOLOGY) if pointless else claim]


def _raises(arguments: list[Tokens]) -> list[Claim]:
    """One claim for the error's type, and one for its message."""
    details = [
        each for each in arguments if not {"=>", "->", "lambda", "function", "func"}.intersection(each)
    ]
    tokens = [token for each in details[:3] for token in each]
    types = {token for token in tokens if token[:1].isupper() and token.isidentifier()}
    strength = (
        Strength.VAGUE if types <= {"Error"} else Strength.PARTIAL if types & _BROAD else Strength.EXACT
    )
    alternatives = len(split(details[0][1:-1])) if details and details[0][0] == "(" else 1
    messages = [token for token in tokens if token[:1] == '"' and re.search(r"\w", token)]
    found = [Claim(frozenset(types), strength, "error", alternatives=alternatives)]
    return found + [Claim(frozenset(messages), Strength.PARTIAL, "message")] * bool(messages)


def of_mark(tokens: Tokens) -> list[Claim]:
    """`#[should_panic]` and `@Test(expected = ...)`."""
    expects = "should_panic" in tokens or (
        "Test" in tokens and any(each.startswith("expected") for each in tokens)
    )
    return _raises([tuple(token for token in tokens if token != "Test")]) if expects else []
