"""Checking what users write, with errors that name the file and the key."""

import re
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from githarness.errors import UsageError
from githarness.globs import compile_patterns


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


T = TypeVar("T", bound=Table)

# Any other backslash is a Windows separator: `billing\**` would match only a name with a star in it.
_ESCAPE = re.compile(r"\\\[[^/\\]*\\\]|(?:^|(?<=/))\\[\[!#]|\\[ \]]")
_NOT_IN_REPOSITORY = re.compile(r"^[A-Za-z]:/|^~/|//|(^|/)\.\.?(/|$)")
_UNCLOSED_BRACKET = re.compile(r"\[[^\]]*$")


def _usable_pattern(pattern: str) -> str:
    # Each of these would be accepted as a pattern and then silently match nothing.
    sign, glob = ("!", pattern.strip()[1:]) if pattern.strip().startswith("!") else ("", pattern.strip())
    if not glob.removeprefix("./").strip("/") or pattern.strip().startswith("#"):
        raise ValueError("this pattern matches nothing")
    if "\\" in _ESCAPE.sub("", glob):
        raise ValueError("separate folders with / instead of \\")
    if "{" in glob and "," in glob:
        raise ValueError("braces are not expanded; list each pattern separately")
    glob = glob[1:] if glob.startswith("./") else glob
    if _NOT_IN_REPOSITORY.search(glob):
        raise ValueError(
            "name a path from the top of the repository, without a drive, `~`, `.`, `..` or `//`"
        )
    if _UNCLOSED_BRACKET.search(_ESCAPE.sub("", glob)):
        raise ValueError("a `[` is never closed")
    compile_patterns((sign + glob,))
    return sign + glob


def _not_only_exceptions(patterns: list[str]) -> list[str]:
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        raise ValueError(f"`{patterns[0]}` is an exception, so it must follow the pattern that it narrows")
    return patterns


Pattern = Annotated[str, AfterValidator(_usable_pattern)]
Patterns = Annotated[list[Pattern], AfterValidator(_not_only_exceptions)]


def validate(table: type[T], data: object, source: str, *, strict: bool = True) -> T:
    try:
        return table.model_validate(data, strict=strict)
    except ValidationError as error:
        problems = (f"{source}: {_explain(table, problem)}" for problem in error.errors()[:10])
        raise UsageError("\n".join(problems)) from None


def _explain(table: type[Table], problem: Any) -> str:
    location = problem["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if problem["type"] == "extra_forbidden":
        return f"unknown key `{key}`. {_suggest(location[-1], _keys_at(table, location[:-1]))}"
    if problem["type"] == "model_type":
        return f"`{key or 'the file'}` should hold keys and values."
    return f"`{key or 'the file'}`: {problem['msg'].removeprefix('Value error, ')}."


def _suggest(unknown: str, known: list[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(unknown, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Known keys: {', '.join(known)}."


def _keys_at(table: Any, location: tuple[str | int, ...]) -> list[str]:
    fields = {field.alias or name: field for name, field in table.model_fields.items()}
    if not location:
        return list(fields)
    inner, rest = fields[str(location[0])].annotation, location[1:]
    if arguments := get_args(inner):  # a list or mapping of tables
        inner, rest = arguments[-1], rest[1:]
    return _keys_at(inner, rest)
