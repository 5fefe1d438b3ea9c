"""Reading a condition or a comparison as claims, and how exact each is."""

import re
from collections.abc import Callable
from dataclasses import replace

from githarness.checks.weakened_test.claims import Claim, Strength
from githarness.checks.weakened_test.tokens import (
    BOOLEANS,
    NOTHING,
    Link,
    Tokens,
    is_constant,
    is_enclosed,
    links,
    number,
    outermost,
    split,
    terms,
)

Resolve = Callable[[Tokens], Tokens]  # a variable's value; anything else as it is

TAUTOLOGY = "is always true"
_MAX_NESTING = 8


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
_BLURS = (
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


def of_condition(tokens: Tokens, holds: bool, resolve: Resolve, depth: int = 0) -> list[Claim]:
    """The claims in `tokens` being true, or being false."""
    if depth > _MAX_NESTING or not tokens:
        return [claim_of([tokens])]
    if tokens[0] == "(" and is_enclosed(tokens):
        if len(split(tokens[1:-1])) > 1:
            return [replace(claim_of([tokens]), inert=TAUTOLOGY)]
        return of_condition(tokens[1:-1], holds, resolve, depth + 1)
    for separators, all_hold in ((("or", "||"), not holds), (("and", "&&"), holds)):
        if len(parts := split(tokens, separators)) > 1:
            found = [claim for part in parts for claim in of_condition(part, holds, resolve, depth + 1)]
            if all_hold:
                return found
            inert = next((claim.inert for claim in found if claim.inert), None)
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
        return [Claim(frozenset(), inert=TAUTOLOGY if passes else None)]
    last = (links(tokens) or [Link("", None)])[-1]
    strength = strength_of(last.name + "!" * (tokens[1:2] == ("!",))) if last.arguments is not None else None
    if not strength or (not holds and strength == Strength.EXACT):
        return [claim_of([tokens], Strength.VAGUE, "truth")]
    about = "emptiness" if "empty" in last.name.lower() else "value"
    return [claim_of([tokens], strength, about, tolerance(last.name, last.arguments or [], resolve))]


def of_comparison(left: Tokens, operator: str, right: Tokens, resolve: Resolve) -> list[Claim]:
    sides = [left, right]
    if not (left and right):
        return [claim_of(sides)]
    values = [resolve(side) for side in sides]
    claim = claim_of(sides, Strength.PARTIAL)
    # A variable may have changed since it was set, as counters and collections do.
    copies = [value for value, other in zip(values, sides[::-1], strict=True) if value == other]
    same = left == right or any(
        value not in _EMPTY and value[0] not in {*BOOLEANS, *NOTHING} for value in copies
    )
    if (same and "=" in operator and operator != "!=") or (is_constant(left) and is_constant(right)):
        return [replace(claim, inert=TAUTOLOGY)]
    if operator in ("==", "!="):
        for side, other in (sides, sides[::-1]):
            if len(side) == 1 and side[0] in BOOLEANS:
                return of_condition(other, BOOLEANS[side[0]] == (operator == "=="), resolve, _MAX_NESTING - 2)
            approximate = next((link for link in links(side) if link.name == "approx"), None)
            if approximate:
                slack = tolerance("approx", approximate.arguments or [], resolve)
                return [replace(claim, slack=slack)]
        absent = any(len(side) == 1 and side[0] in NOTHING for side in sides)
        about = "absence" if absent else "emptiness" if _EMPTY.intersection(sides) else "value"
        steps = max(sum(token in ("[", ".") for at, token in outermost(side) if at) for side in sides)
        return [
            replace(
                claim_of(sides, Strength.EXACT if operator == "==" else Strength.VAGUE, about), steps=steps
            )
        ]
    if operator == "instanceof" or '"' in ("".join(left), "".join(right)):
        return [replace(claim, strength=Strength.VAGUE)]
    if operator == "in":
        choices = len(split(right[1:-1])) if is_enclosed(right) else 1
        return [replace(claim, alternatives=choices)]
    small, large = values if "<" in operator else values[::-1]
    lower, upper = number(small), number(large)
    if lower == 0 and "size" in claim.blurs:
        return [replace(claim, strength=Strength.VAGUE, inert=TAUTOLOGY if "=" in operator else None)]
    return [replace(claim, slack=upper if lower is None else -lower)]


def strength_of(name: str) -> Strength:
    name = name.lower().replace("_", "")
    return next((strength for strength, pattern in _STRENGTHS if re.search(pattern, name)), Strength.UNKNOWN)


def tolerance(name: str, arguments: list[Tokens], resolve: Resolve) -> float | None:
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


def claim_of(
    operands: list[Tokens],
    strength: Strength = Strength.UNKNOWN,
    about: str = "value",
    slack: float | None = None,
) -> Claim:
    tokens = [token for operand in operands for token in operand]
    blurs = {match.lastgroup or "" for token in tokens if (match := re.fullmatch(_BLURS, token))}
    return Claim(terms(tokens) - NOTHING, strength, about, slack, frozenset(blurs))
