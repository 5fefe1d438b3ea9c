"""The rows of the tables that drive a test."""

import re
from itertools import islice

from githarness.checks.weakened_test.body import Body
from githarness.checks.weakened_test.tokens import Source, Tokens, outermost, split, terms

_DRIVES = {"parametrize", "parameterized", "each", "forEach", "for", "values", "dataProvider", "data"}
_DRIVES |= {"params", "ValueSource", "CsvSource", "MethodSource", "EnumSource"}
_MAX_LEAD = 400  # tokens before a table starts, such as the type of its rows


def cases_of(body: Body) -> list[Tokens]:
    found, tables = [], list(body.tables)
    for scope in body.unit.scopes[:-1]:
        for mark in (Source(each).all for each in scope.marks):
            if mark[2:3] in (("case",), ("test_case",)) or mark[1:2] in (("NullSource",), ("EmptySource",)):
                found.append(mark)
            elif mark == ("@", "MethodSource"):
                tables.append((scope.name,))
            elif _DRIVES.intersection(mark) or not scope.name:
                tables.append(mark)
    for table in tables:
        named = (_table_named(body, token.removeprefix('"')) for token in dict.fromkeys(table))
        rows = _rows(table) if len(table) > 8 else []
        rows = rows or max((_rows(each) for each in (table, *named)), key=len)
        is_cut = (table[-1:] == ("]",) and ":" in table[-3:]) or {"slice", "take", "filter"}.intersection(
            table[-8:]
        )
        found += rows[:1] if is_cut else rows
    return found


def _table_named(body: Body, name: str) -> Tokens:
    value = body.resolve((name,))
    provider = body.unit.file.support.get(value[0] if value[1:] == ("(", ")") else name)
    if provider and provider.kind == "helper" and "return" in (tokens := provider.source.all):
        return tokens[tokens.index("return") :]
    return value


def _rows(tokens: Tokens) -> list[Tokens]:
    """The items of the first list written out in `tokens`."""
    resume = 0
    for index, token in enumerate(tokens[:_MAX_LEAD]):
        before = tokens[index - 1] if index else ""
        if index < resume:
            continue
        if token[:1] == '"' and "\n" in token:
            return [(row.strip(),) for row in token[1:].splitlines() if row.strip()]
        stands_alone = not before.isidentifier() or before == "return"
        if not (
            token == "{"
            or (token == "[" and stands_alone and before != "#")
            or (
                token == "("
                and before != "("
                and (stands_alone or before in ("of", "asList", "values", "data"))
            )
        ):
            continue
        end = next((at for at, _ in islice(outermost(tokens[index:]), 1, 2)), 0)
        resume = index + end
        rows = split(tokens[index + 1 : resume])
        is_header = before == "struct" or (
            before == "(" and tokens[resume + 1 : resume + 3] in ((",", "["), (",", "("))
        )
        if rows and not is_header:
            return [row for row in rows if not _is_skipped(row)]
    return []


def _is_skipped(row: Tokens) -> bool:
    return (
        "marks" in row and bool({"skip", "skipif", "xfail"}.intersection(row))
    ) or "skip : true" in " ".join(row)


def mentioned_by(body: Body) -> frozenset[str]:
    """The names and values in a test, its marks and its tables."""
    outside = [token for mark in body.unit.marks for token in Source(mark).all]
    outside += [token for row in cases_of(body) for token in row]
    constants = (body.unit.file.support.get(word) for word in body.unit.words)
    outside += [
        token for each in constants if each and each.kind == "data" for token in each.source.all[:_MAX_LEAD]
    ]
    # Tables such as @CsvSource hold their values inside strings.
    cells = [
        cell.strip(" '") for token in outside if token[:1] == '"' for cell in re.split("[,|\n]", token[1:])
    ]
    spelled = [form for cell in cells for form in (cell.lstrip("-"), f'"{cell}')]
    return terms([*body.source.all, *outside, *spelled])
