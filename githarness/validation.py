"""Checking what users write, with errors that name the file and the key."""

from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from githarness.errors import UsageError
from githarness.globs import compile_patterns


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)


T = TypeVar("T", bound=Table)


def _usable_pattern(pattern: str) -> str:
    # Each of these would be accepted as a pattern and then silently match nothing.
    cleaned = pattern.strip().removeprefix("./")
    if not cleaned or cleaned.startswith("#"):
        raise ValueError("this pattern matches nothing")
    if any(character not in "[]*?!# " for character in [rest[:1] or "/" for rest in cleaned.split("\\")[1:]]):
        raise ValueError("separate folders with / instead of \\")
    if "{" in cleaned and "," in cleaned:
        raise ValueError("braces are not expanded; list each pattern separately")
    cleaned = f"/{cleaned}" if pattern.strip().startswith("./") else cleaned
    compile_patterns((cleaned,))
    return cleaned


Pattern = Annotated[str, AfterValidator(_usable_pattern)]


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
