"""The schema a model is given, and finding its answer in what it wrote."""

import re
from collections.abc import Collection
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

T = TypeVar("T", bound=BaseModel)

# Every provider's strict mode takes these; pydantic still checks bounds and lengths afterwards.
_PORTABLE_KEYWORDS = ("type", "enum", "const", "$ref", "items", "anyOf", "properties", "$defs")

_TAG_OR_OBJECT = re.compile(r'</?think(?:ing)?>|\{(?=\s*+")')
_LEADING_THOUGHT = re.compile(r"\s*+<(think(?:ing)?)>.*?</\1>", re.DOTALL)
_TOKEN = re.compile(r'\s*+("(?:[^"\\\n]|\\.)*+"|[{}\[\],:]|[-+.\deE]++|true|false|null)')
_OPENS_FENCE = re.compile(r"```\w*\s*\Z")
_OPENS_LINE = re.compile(r"(?:\n|</think(?:ing)?>)[ \t]*\Z")
_CLOSES_TEXT = re.compile(r"[\s`]*+\Z")


@cache
def strict_schema(reply: type[BaseModel]) -> dict[str, Any]:
    return _strict(reply.model_json_schema())


def _strict(schema: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in schema.items() if key in _PORTABLE_KEYWORDS}
    for key in kept.keys() & {"properties", "$defs"}:
        kept[key] = {name: _strict(inner) for name, inner in kept[key].items()}
    if "items" in kept:
        kept["items"] = _strict(kept["items"])
    if "anyOf" in kept:
        kept["anyOf"] = [_strict(inner) for inner in kept["anyOf"]]
    if "properties" in kept:
        kept |= {"required": list(kept["properties"]), "additionalProperties": False}
    return kept


def parse_reply(text: str, reply: type[T]) -> T:
    """Raises ValueError with a message that tells the model what to correct."""
    keys = [f'"{field.alias or name}"' for name, field in reply.model_fields.items()]
    answer = _find_answer(text, keys)
    if answer is None:
        raise ValueError(f"it is not one JSON object with {', '.join(keys)}")
    try:
        return reply.model_validate_json(answer)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc']))} {item['msg']}" for item in error.errors()[:5])
        raise ValueError("; ".join(problems).strip()) from None


def _find_answer(text: str, keys: Collection[str]) -> str | None:
    """The last object that has one of `keys` and stands apart from the prose, even if it is broken.

    Settling for an earlier object could turn a draft such as an empty list of findings into the answer.
    """
    thought = _LEADING_THOUGHT.match(text)
    text = "\n" + text[thought.end() if thought else 0 :].removeprefix("\ufeff")
    answer, is_fenced, is_thinking, position = None, False, False, 0
    while found := _TAG_OR_OBJECT.search(text, position):
        start, position = found.span()
        before = text[max(0, start - 40) : start]
        if found[0].startswith("</"):
            answer, is_fenced, is_thinking = None, False, False
        elif found[0].startswith("<"):
            is_thinking = is_thinking or bool(_OPENS_LINE.search(before))
        else:
            position, has_key = _scan_object(text, start, keys)
            if is_thinking or not has_key:
                continue
            in_fence = bool(_OPENS_FENCE.search(before))
            if in_fence or _OPENS_LINE.search(before):
                if answer and "{" in answer[1:] and answer != text[start:position] and in_fence == is_fenced:
                    return None  # one answer for each file, perhaps: the last alone would lose the others
                answer, is_fenced = text[start:position], in_fence
            elif _CLOSES_TEXT.match(text, position):
                answer = None if answer else text[start:position]  # of two, either may be the draft
            elif not is_fenced:
                answer = None
    return answer


def _scan_object(text: str, start: int, keys: Collection[str]) -> tuple[int, bool]:
    """Where the object ends or stops being JSON, and whether it has one of `keys`. Reads each character once."""
    depth, position, has_key, previous = 0, start, False, ""
    while token := _TOKEN.match(text, position):
        position = token.end()
        depth += (token[1] == "{") - (token[1] == "}")
        has_key = has_key or (depth == 1 and token[1] == ":" and previous in keys)
        previous = token[1]
        if not depth:
            break
    return position, has_key
