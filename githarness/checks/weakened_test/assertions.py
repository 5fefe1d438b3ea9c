"""Reading conditions and calls as assertions, in any library's style, and comparing how exact they are."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from githarness.checks.weakened_test.tokens import (
    BOOLEANS,
    NOTHING,
    ChainLink,
    CodeTokens,
    is_constant,
    is_enclosed,
    is_literal,
    links,
    literals,
    number,
    outermost,
    split,
    terms,
)

Resolve = Callable[[CodeTokens], CodeTokens]  # a variable's value; anything else as it is

TAUTOLOGY = "is always true"
_MAX_NESTING = 8
_ENTRY = r"_*(debug_|prop_)?assert\w*|expect|require|should|verify(No\w+)?|then|assume_that|Assert\w+|Require"
_FLUENT = r"expect|assertThat\w*|assertWithMessage|verify|then|should"
_RAISES = r"raise|throw|thrown|reject|panic|warns|exception"
_TAP = r"(is|not|true|false|truthy|falsy|ok|notOk|same|like|regex|match|snapshot)$|.*([eE]qual|[tT]hrows)|rejects"
_SUITE = r"(Not?)?(Equal|Error|Nil|True|False|Len|Contains|Empty|Panics|Greater|Less|InDelta)\w*$"
_FILLER = {"to", "be", "been", "is", "that", "which", "and", "has", "have", "with", "deep", "at", "as"}
_IGNORED_PARTS = (
    r"(?P<size>len|length|size|count)|(?P<type>type|typeof|getClass|TypeOf)|(?P<order>sorted|set|keys)"
    r"|(?P<case>lower|toLowerCase|ToLower|to_lowercase)|(?P<rounding>round|Round|toFixed|bool|Boolean)"
    r"|(?P<wildcard>ANY|any([A-Z]\w*)?|anything|Any|Anything\w*|\w+Containing|stringMatching|_|\.\.|atLeast\w*|atMost\w*"
    r"|unwrap_or\w*|ignoringFields|IgnoreFields)"
)
_EMPTY = {("0",), ('"',), ("[", "]"), ("{", "}"), ("(", ")"), ("vec", "!", "[", "]")}
_OPPOSITE = {"==": "!=", "<": ">=", ">": "<="}
_OPPOSITE |= {after: before for before, after in _OPPOSITE.items()}
_OPERATORS = {"===": "==", "!==": "!=", "is": "==", "in": "in", "instanceof": "instanceof"}
_OPERATORS |= {operator: operator for operator in _OPPOSITE}

_FILLER |= {"resolves", "soft", "eventually", "strict", "await", "Assertions", "Assert", "Require"}
_FILLER |= {"describedAs", "withFailMessage", "extracting", "usingRecursiveComparison", "isThrownBy"}
_BROAD = {"Exception", "BaseException", "Throwable", "RuntimeException", "Error", "Warning"}


class Strength(IntEnum):
    UNKNOWN = 0
    VAGUE = 1
    PARTIAL = 2
    EXACT = 3


@dataclass(frozen=True)
class Assertion:
    terms: frozenset[str]
    strength: Strength = Strength.UNKNOWN
    about: str = "value"  # or "error", "message", "absence", "emptiness", "truth"
    slack: float | None = None  # a tolerance or bound: more lets more through
    ignored_parts: frozenset[str] = frozenset()  # words that discard part of a value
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
        return (
            self.terms,
            self.strength,
            self.slack,
            self.ignored_parts,
            self.alternatives,
            "strict" in self.matcher,
        )

    @property
    def values(self) -> frozenset[str]:
        return literals(self.terms)


def loosening(old: Assertion, new: Assertion) -> str | None:
    """How `new` lets through what `old` did not, if it does."""
    abouts = {old.about, new.about}
    if abouts & {"error", "message"} and len(abouts) > 1:
        return None  # another outcome is expected
    if abouts == {"message"}:
        before, after = (" ".join(sorted(term[1:] for term in assertion.terms)) for assertion in (old, new))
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
    if "coercion" in new.ignored_parts - old.ignored_parts and new.terms == old.terms:
        return "is less exact"
    if not new.strength or abouts in ({"absence"}, {"emptiness"}, {"emptiness", "truth"}):
        return None
    if "type" in old.ignored_parts and new.terms >= old.terms - {"type", "typeof", "getClass"}:
        return None  # one way of checking a type for another
    if new.strength < old.strength:
        return "accepts a broader error" if old.about == "error" else "is less exact"
    if (
        new.strength == old.strength
        and new.ignored_parts - old.ignored_parts
        and old.about != "truth"
        and "emptiness" not in abouts
    ):
        return "ignores part of the value"
    return None


# Matchers' names, in lower case and without underscores. The first pattern found decides.
_STRENGTHS = [
    (
        Strength.EXACT,
        r"exactly$|equalerror|erroris|erroras|noerror|(?<!not)called(once)?with|calledtimes|calledonce",
    ),
    (
        Strength.VAGUE,
        r"not(be|to)?(strict|deep)?(null|none|nil|undefined|empty|blank|zero|eq|same|$)|isnt|^(assert)?ne$",
    ),
    (Strength.EXACT, r"snapshot|undefined|^matches!$"),
    (
        Strength.VAGUE,
        r"defined|exist|instance|type|truthy|falsy|present|called$|^(assert)?error$|^an?$|anything|hasattr",
    ),
    (
        Strength.PARTIAL,
        r"contain|includ|match|regex|startsw|endsw|prefix|suffix|subset|anycall|^(assert)?(not)?in$|isin$",
    ),
    (
        Strength.PARTIAL,
        r"greater|less|above|below|least|most$|between|positive|negative|oneof|anyof|hasitem|haskey|like",
    ),
    (
        Strength.PARTIAL,
        r"almost|approx|close|delta|epsilon|within|countequal|ignoringcase|equalfold|ignorecase",
    ),
    (Strength.EXACT, r"eq|same|^(to)?be$|^(assert)?is$|null|none|nil|empty|zero|len(gth|gthof)?$|size$"),
]


def of_condition(tokens: CodeTokens, holds: bool, resolve: Resolve, depth: int = 0) -> list[Assertion]:
    """The assertions made by requiring `tokens` to be true (`holds`) or false."""
    if depth > _MAX_NESTING or not tokens:
        return [assertion_of([tokens])]
    if tokens[0] == "(" and is_enclosed(tokens):
        if len(split(tokens[1:-1])) > 1:
            return [replace(assertion_of([tokens]), inert=TAUTOLOGY)]
        return of_condition(tokens[1:-1], holds, resolve, depth + 1)
    if holds and tokens[0] == "all" and is_enclosed(tokens[1:]):
        condition, *loops = split(tokens[2:-1], ("for",)) or [()]
        if loops and "if" not in tokens:
            return of_condition(condition, holds, resolve, depth + 1)
    for separators, all_hold in ((("or", "||"), not holds), (("and", "&&"), holds)):
        if len(parts := split(tokens, separators)) > 1:
            found = [
                assertion for part in parts for assertion in of_condition(part, holds, resolve, depth + 1)
            ]
            if all_hold:
                return found
            inert = next((assertion.inert for assertion in found if assertion.inert), None)
            return [replace(found[0], terms=terms(tokens), alternatives=len(parts), inert=inert)]
    if tokens[0] in ("not", "!"):
        return of_condition(tokens[1:], not holds, resolve, depth + 1)
    for index, token in outermost(tokens):
        if (operator := _OPERATORS.get(token)) and "::" not in tokens[index - 1 : index]:
            left, right = tokens[:index], tokens[index + 1 :]
            if "not" in (*left[-1:], *right[:1]):
                left, right = (left[:-1], right) if token == "in" else (left, right[1:])
                holds = not holds
            return of_comparison(
                left, operator if holds else _OPPOSITE.get(operator, operator), right, resolve
            )
    if len(tokens) == 1 and is_constant(tokens):
        passes = BOOLEANS.get(tokens[0], tokens[0] != "0") == holds
        return [Assertion(frozenset(), inert=TAUTOLOGY if passes else None)]
    last = (links(tokens) or [ChainLink("", None)])[-1]
    strength = (
        strength_of(last.name + ("!" if tokens[1:2] == ("!",) else ""))
        if last.arguments is not None
        else None
    )
    if not strength or (not holds and strength == Strength.EXACT):
        return [assertion_of([tokens], Strength.VAGUE, "truth")]
    about = "emptiness" if "empty" in last.name.lower() else "value"
    return [assertion_of([tokens], strength, about, tolerance(last.name, last.arguments or [], resolve))]


def of_comparison(left: CodeTokens, operator: str, right: CodeTokens, resolve: Resolve) -> list[Assertion]:
    sides = [left, right]
    if not (left and right):
        return [assertion_of(sides)]
    values = [resolve(side) for side in sides]
    assertion = assertion_of(sides, Strength.PARTIAL)
    # A variable may have changed since it was set, as counters and collections do.
    copies = [value for value, other in zip(values, sides[::-1], strict=True) if value == other]
    same = left == right or any(
        value not in _EMPTY and value[0] not in {*BOOLEANS, *NOTHING} for value in copies
    )
    if (same and "=" in operator and operator != "!=") or (is_constant(left) and is_constant(right)):
        return [replace(assertion, inert=TAUTOLOGY)]
    if operator in ("==", "!="):
        for side, other in (sides, sides[::-1]):
            if len(side) == 1 and side[0] in BOOLEANS:
                return of_condition(other, BOOLEANS[side[0]] == (operator == "=="), resolve, _MAX_NESTING - 2)
            approximate = next((link for link in links(side) if link.name == "approx"), None)
            if approximate:
                slack = tolerance("approx", approximate.arguments or [], resolve)
                return [replace(assertion, slack=slack)]
        absent = any(len(side) == 1 and side[0] in NOTHING for side in sides)
        about = "absence" if absent else "emptiness" if _EMPTY.intersection(sides) else "value"
        steps = max(sum(token in ("[", ".") for at, token in outermost(side) if at) for side in sides)
        return [
            replace(
                assertion_of(sides, Strength.EXACT if operator == "==" else Strength.VAGUE, about),
                steps=steps,
            )
        ]
    if operator == "instanceof" or '"' in ("".join(left), "".join(right)):
        return [replace(assertion, strength=Strength.VAGUE)]
    if operator == "in":
        choices = len(split(right[1:-1])) if is_enclosed(right) else 1
        return [replace(assertion, alternatives=choices)]
    small, large = values if "<" in operator else values[::-1]
    lower, upper = number(small), number(large)
    if lower == 0 and "size" in assertion.ignored_parts:
        return [replace(assertion, strength=Strength.VAGUE, inert=TAUTOLOGY if "=" in operator else None)]
    return [replace(assertion, slack=upper if lower is None else -lower)]


def strength_of(name: str) -> Strength:
    name = name.lower().replace("_", "")
    return next((strength for strength, pattern in _STRENGTHS if re.search(pattern, name)), Strength.UNKNOWN)


def tolerance(name: str, arguments: list[CodeTokens], resolve: Resolve) -> float | None:
    name = name.lower()
    in_digits = bool(re.search("almost|tobecloseto", name))
    for index, argument in reversed(list(enumerate(arguments))):
        keyword = argument[0] if argument[1:2] in (("=",), ("(",)) else ""
        if re.fullmatch("abs|rel|delta|[ar]tol|(abs|rel)_tol|epsilon|within|offset|places|decimal", keyword):
            value = number(resolve(tuple(token for token in argument[2:] if token != ")")))
            in_digits = keyword in ("places", "decimal")
        elif index == 2 and re.search("almost|close|delta|epsilon|approx|^assert(array)?equals$", name):
            value = number(resolve(argument))
            if name.endswith("equals") and "".join(resolve(argument)).isdigit():
                continue
        else:
            continue
        if value is not None:
            return 10.0 ** -max(-99, min(value, 99)) if in_digits else value
    return 0.01 if "tobecloseto" in name else 1e-6 if re.search("almost|approx|close", name) else None


def assertion_of(
    operands: list[CodeTokens],
    strength: Strength = Strength.UNKNOWN,
    about: str = "value",
    slack: float | None = None,
) -> Assertion:
    tokens = [token for operand in operands for token in operand]
    ignored_parts = {
        match.lastgroup or "" for token in tokens if (match := re.fullmatch(_IGNORED_PARTS, token))
    }
    return Assertion(terms(tokens) - NOTHING, strength, about, slack, frozenset(ignored_parts))


def of_call(tokens: CodeTokens, resolve: Resolve) -> list[Assertion] | None:
    """The assertions in a chain of calls, or None if it is an ordinary call."""
    chain = links(tokens)
    start = next((index for index, link in enumerate(chain) if _is_entry(chain, index, link)), None)
    if start is None:
        return None
    receiver = tuple(
        link.name for link in chain[:start] if link.name not in ("self", "pytest", "t", *_FILLER)
    )
    entry, rest = chain[start], chain[start + 1 :]
    if rest and rest[0].name in ("assertions", "hasAssertions"):
        return [Assertion(frozenset(), incidental=True)]
    if rest and entry.arguments is None and rest[0].name == "soft":
        entry, rest = ChainLink(entry.name, rest[0].arguments), rest[1:]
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
            details = [
                argument for link in chain if link.name != "isThrownBy" for argument in link.arguments or []
            ]
            return _raises(details)
        subject = (
            [receiver] if entry.name == "should" else arguments[:1] if entry.name != "verify" else arguments
        )
        if entry.name in ("verify", "then") and not strength_of(rest[-1].name):
            return [assertion_of([*subject, (rest[-1].name,), *(rest[-1].arguments or [])], Strength.EXACT)]
        return list(_matchers(rest, [] if subject[:1] == [("t",)] else subject, resolve))
    if entry.name in ("expect", "assertThat") or entry.arguments is None:
        return []  # nothing is asked of the value
    return _matcher(entry.name, [receiver, *arguments] if receiver else arguments, False, resolve)


def _is_entry(chain: list[ChainLink], index: int, link: ChainLink) -> bool:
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


def _matchers(chain: list[ChainLink], subject: list[CodeTokens], resolve: Resolve) -> Iterator[Assertion]:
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
            yield from (
                replace(assertion, matcher="") if chain[0].name == "to" else assertion for assertion in found
            )


def _matcher(spelling: str, arguments: list[CodeTokens], negated: bool, resolve: Resolve) -> list[Assertion]:
    name = ("not" if negated else "") + re.sub("^(debug_|prop_)", "", spelling).lower().replace("_", "")
    if arguments[:1] == [("t",)] or (arguments[:1] and arguments[0][-3:] == ("T", "(", ")")):
        arguments = arguments[1:]
    if re.search(_RAISES, name):
        return [assertion_of(arguments, about="absence")] if "not" in name else _raises(arguments)
    if truth := re.fullmatch(
        r"(not)?(?:assert|tobe|is)?((?<=assert)|ok|true|truthy|(false|falsy|notok))f?", name
    ):
        subject = next(
            (argument for argument in arguments if not is_literal(argument[0]) or len(argument) > 1), None
        )
        found = of_condition(subject or (arguments or [()])[0], bool(truth[1]) == bool(truth[3]), resolve)
        coerces = frozenset({"coercion"} if name.endswith("y") else ())
        return [replace(assertion, ignored_parts=assertion.ignored_parts | coerces) for assertion in found]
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
                arguments[0],
                (">" if bound[1] else "<") + ("=" if "eq" in name else ""),
                arguments[1],
                resolve,
            )
        if (
            strength == Strength.EXACT
            and slack is None
            and not re.search("call|len|size|prop|nil|null|no[ne]", name)
        ):
            message_first = len(arguments) == 3 and arguments[0][0][0] == '"' and arguments[2][0][0] != '"'
            left, right = arguments[1:] if message_first and spelling == "assertEquals" else arguments[:2]
            return [
                replace(assertion, matcher=name) for assertion in of_comparison(left, "==", right, resolve)
            ]
    if re.search("nil|null|none|noerror|empty|^(assert)?error$", name):
        arguments = [argument for argument in arguments if argument[0][0] != '"'][:1]
    about = (
        "absence"
        if re.search("nil|null|none|defined|error$", name)
        else "emptiness"
        if "empty" in name
        else "value"
    )
    assertion = assertion_of(arguments, Strength.PARTIAL if slack is not None else strength, about, slack)
    if re.search("(len|length|lengthof|size|calledonce|calledtimes)$", name):
        assertion = replace(assertion, ignored_parts=assertion.ignored_parts | {"size"})
    pointless = strength and arguments and all(is_constant(argument) for argument in arguments)
    return [replace(assertion, inert=TAUTOLOGY) if pointless else assertion]


def _raises(arguments: list[CodeTokens]) -> list[Assertion]:
    """One assertion for the error's type, and one for its message."""
    details = [
        argument
        for argument in arguments
        if not {"=>", "->", "lambda", "function", "func"}.intersection(argument)
    ]
    tokens = [token for detail in details[:3] for token in detail]
    types = {token for token in tokens if token[:1].isupper() and token.isidentifier()}
    strength = (
        Strength.VAGUE if types <= {"Error"} else Strength.PARTIAL if types & _BROAD else Strength.EXACT
    )
    alternatives = len(split(details[0][1:-1])) if details and details[0][0] == "(" else 1
    messages = [token for token in tokens if token[:1] == '"' and re.search(r"\w", token)]
    found = [Assertion(frozenset(types), strength, "error", alternatives=alternatives)]
    return [*found, Assertion(frozenset(messages), Strength.PARTIAL, "message")] if messages else found


def of_mark(tokens: CodeTokens) -> list[Assertion]:
    """The assertions in `#[should_panic]` and `@Test(expected = ...)`."""
    expects = "should_panic" in tokens or (
        "Test" in tokens and any(token.startswith("expected") for token in tokens)
    )
    return _raises([tuple(token for token in tokens if token != "Test")]) if expects else []
