"""The schema a model is given, and finding its answer in what it wrote."""

import json
import re
from collections.abc import Collection
from functools import cache
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

T = TypeVar("T", bound=BaseModel)

# Every provider's strict mode takes these; pydantic still checks bounds and lengths afterwards.
_PORTABLE_KEYWORDS = ("type", "enum", "const", "items", "anyOf", "properties")

_TAG_OR_OBJECT = re.compile(r'</?think(?:ing)?>|\{(?=\s*+")')
_TAG_OR_LIST = re.compile(r'</?think(?:ing)?>|\[(?=\s*+\{\s*+")')
_LEADING_THOUGHT = re.compile(r"\s*+<(think(?:ing)?)>.*?</\1>", re.DOTALL)
_PUNCTUATION_OR_SCALAR = r"[{}\[\],:]|[-+.\deE]++|true|false|null"
# A string may hold raw line breaks if it ends where JSON goes on. Otherwise it is taken for a stray quote.
_STRING = r'"(?:[^"\\\n]|\\.)*+"|"(?:[^"\\]|\\[\s\S])*+"(?=\s*+[,}\]])'
_TOKEN = re.compile(rf"\s*+({_STRING}|{_PUNCTUATION_OR_SCALAR})")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[}}\]])")
_BACKSLASH = re.compile(r'(\\(?:["\\/bfnrt]|u[\da-fA-F]{4}))|\\')
_OPENS_FENCE = re.compile(r"```\w*\s*\Z")
_OPENS_LINE = re.compile(r"(?:\n|</think(?:ing)?>)[ \t]*\Z")
_CLOSES_TEXT = re.compile(r"[\s`]*+\Z")
_LIST_OF_OBJECTS = re.compile(r'\[\s*+\{\s*+"')


@cache
def strict_schema(reply: type[BaseModel]) -> dict[str, Any]:
    """References are written out, since not every provider follows them."""
    schema = reply.model_json_schema()
    return _strict(schema, schema.get("$defs", {}))


def _strict(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    kept = {key: value for key, value in schema.items() if key in _PORTABLE_KEYWORDS}
    if "items" in kept:
        kept["items"] = _strict(kept["items"], definitions)
    if "anyOf" in kept:
        kept["anyOf"] = [_strict(inner, definitions) for inner in kept["anyOf"]]
    if "properties" in kept:
        kept["properties"] = {name: _strict(inner, definitions) for name, inner in kept["properties"].items()}
        kept |= {"required": list(kept["properties"]), "additionalProperties": False}
    return kept


def holds_answer(reasoning: str) -> bool:
    """Whether an answer went into the reasoning. One with no items must be its last word, or it is a draft."""
    last_line = reasoning.rstrip("` \r\n").rpartition("\n")[2].strip()
    ends_in_object = last_line == "}" or (last_line.startswith("{") and last_line.endswith("}"))
    return ends_in_object or bool(_LIST_OF_OBJECTS.search(reasoning))


def parse_reply(text: str, reply: type[T]) -> T:
    """Raises ValueError with a message that tells the model what to correct."""
    try:
        return reply.model_validate_json(answer_in(text, reply))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, item['loc']))} {item['msg']}" for item in error.errors()[:5])
        raise ValueError("; ".join(problems).strip()) from None


def answer_in(text: str, reply: type[BaseModel]) -> str:
    """The answer as JSON, with its slips of syntax mended but not yet checked. Raises ValueError if it has none."""
    keys = [f'"{field.alias or name}"' for name, field in reply.model_fields.items()]
    answer = _find(text, _TAG_OR_OBJECT, keys)
    if answer is None and keys[0] not in text and (items := _bare_items(text, reply)):
        answer = f"{{{keys[0]}: {items}}}"
    if answer is None:
        raise ValueError(f"it is not one JSON object with {', '.join(keys)}")
    return _STRING_OR_LAST_COMMA.sub(_mended, answer)


def _bare_items(text: str, reply: type[BaseModel]) -> str | None:
    """The list that is the reply's first field, or its only item, if the model left out what goes around it."""
    item, *_ = get_args(next(iter(reply.model_fields.values())).annotation) or [None]
    if not (isinstance(item, type) and issubclass(item, BaseModel)):
        return None
    keys = [f'"{name}"' for name, field in item.model_fields.items() if field.is_required()]
    if listed := _find(text, _TAG_OR_LIST, keys[-1:]):
        return listed
    only = _find(text, _TAG_OR_OBJECT, keys[-1:]) if keys and text.count(keys[-1]) == 1 else None
    return only and f"[{only}]"


def _mended(token: re.Match[str]) -> str:
    """Code is often quoted as it stands, with raw tabs, line breaks and backslashes."""
    if token[0] == ",":
        return ""
    escaped = _BACKSLASH.sub(lambda backslash: backslash[1] or r"\\", token[0])
    return json.dumps(json.loads(escaped, strict=False))


def _find(text: str, opening: re.Pattern[str], keys: Collection[str]) -> str | None:
    """The last value that has one of `keys` and stands apart from the prose, even if it is broken.

    Settling for an earlier one could turn a draft such as an empty list of findings into the answer.
    """
    thought = _LEADING_THOUGHT.match(text)
    text = "\n" + text[thought.end() if thought else 0 :].removeprefix("\ufeff")
    answer, is_fenced, is_thinking, position = None, False, False, 0
    while found := opening.search(text, position):
        start, position = found.span()
        before = text[max(0, start - 40) : start]
        if found[0].startswith("</"):
            answer, is_fenced, is_thinking = None, False, False
        elif found[0].startswith("<"):
            is_thinking = is_thinking or bool(_OPENS_LINE.search(before))
        else:
            position, has_key = _scan(text, start, keys)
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


def _scan(text: str, start: int, keys: Collection[str]) -> tuple[int, bool]:
    """Where the value ends or stops being JSON, and whether an outermost object in it has one of `keys`."""
    objects, lists, position, has_key, previous = 0, 0, start, False, ""
    while token := _TOKEN.match(text, position):
        position = token.end()
        objects += (token[1] == "{") - (token[1] == "}")
        lists += (token[1] == "[") - (token[1] == "]")
        has_key = has_key or (objects == 1 and token[1] == ":" and previous in keys)
        previous = token[1]
        if not (objects if text[start] == "{" else lists):
            break
    return position, has_key
