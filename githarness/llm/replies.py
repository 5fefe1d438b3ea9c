"""The schema a model is given, and finding its answer in what it wrote."""

import json
import re
from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ValidationError

T = TypeVar("T", bound=BaseModel)

# Every provider's strict mode takes these; pydantic still checks bounds and lengths afterwards.
_PORTABLE_KEYWORDS = ("type", "enum", "const", "items", "anyOf", "properties")

_THOUGHT_START = r"(?:<(?:think|thinking|thought)>|\[THINK\])"
_THOUGHT_END = r"(?:</(?:think|thinking|thought)>|\[/THINK\])"
_TAG = rf"(?P<thought_start>{_THOUGHT_START})|(?P<thought_end>{_THOUGHT_END})"
_TAG_OR_OBJECT = re.compile(_TAG + r'|\{(?=\s*+")')
_TAG_OR_LIST = re.compile(_TAG + r'|\[(?=\s*+\{\s*+")')
_LEADING_THOUGHT = re.compile(rf"\A\s*+{_THOUGHT_START}.*?(?:{_THOUGHT_END}|\Z)", re.DOTALL)
_PUNCTUATION_OR_SCALAR = r"[{}\[\],:]|[-+.\deE]++|true|false|null"
# A string may hold raw line breaks if it ends where JSON goes on. Otherwise it is taken for a stray quote.
_STRING = r'"(?:[^"\\\n]|\\.)*+"|"(?:[^"\\]|\\[\s\S])*+"(?=\s*+[,}\]])'
_TOKEN = re.compile(rf"\s*+({_STRING}|{_PUNCTUATION_OR_SCALAR})")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[}}\]])")
_BACKSLASH = re.compile(r'(\\(?:["\\/bfnrt]|u[\da-fA-F]{4}))|\\')
_OPENS_FENCE = re.compile(r"```\w*\s*\Z")
_OPENS_LINE = re.compile(rf"(?:\n|{_THOUGHT_END})[ \t]*\Z")
_CLOSES_TEXT = re.compile(r"[\s`]*+\Z")
_OBJECT_OR_LIST = re.compile(r'(?:\[\s*+)?\{(?=\s*+")')
_ADMITS_ERROR = re.compile(r'"error"\s*+:\s*+"[^"]')
_SENTENCE_GOES_ON = re.compile(r"[ \t`]*+[a-z,]")


class _Found(NamedTuple):
    """A JSON value, and what the model wrote around it outside its reasoning."""

    before: str
    value: str
    after: str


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


def without_leading_thought(text: str) -> str:
    """The text after the reasoning that some models write first, between tags."""
    return _LEADING_THOUGHT.sub("", text)


def final_answer_in(reasoning: str) -> str | None:
    """The JSON with which reasoning ends, from the start of its line. Any earlier JSON is a draft."""
    position = 0
    while found := _OBJECT_OR_LIST.search(reasoning, position):
        position, _ = _scan(reasoning, found.start(), ())
        if _CLOSES_TEXT.match(reasoning, position):
            return reasoning[reasoning.rfind("\n", 0, found.start()) + 1 : position]
    return None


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
    if found := _find(text, _TAG_OR_OBJECT, keys):
        answer = found.value
        if re.search(rf"{re.escape(keys[0])}\s*+:\s*+\[\s*+\]", answer) and _is_in_doubt(found, reply):
            raise ValueError(f"its {keys[0]} is empty, but the rest of it leaves that in doubt")
    elif keys[0] not in text and (items := _bare_items(text, reply)):
        answer = f"{{{keys[0]}: {items}}}"
    else:
        raise ValueError(f"it is not one JSON object with {', '.join(keys)}")
    return _STRING_OR_LAST_COMMA.sub(_mended, answer)


def _is_in_doubt(empty: _Found, reply: type[BaseModel]) -> bool:
    """Whether an answer with no items may not be meant. Prompts show one, so models quote and draft it."""
    before, value, after = empty
    key = _item_key(reply)
    if key and re.search(rf"{re.escape(key)}\s*+:", before + value + after):
        return True
    if _OBJECT_OR_LIST.search(after) or _ADMITS_ERROR.search(value):
        return True
    if _OPENS_FENCE.search(before[-40:]):
        return False
    follows_word = before.rstrip("` \t\r\n")[-1:].isalnum()
    ends_on_own_line = _OPENS_LINE.search(before[-40:]) and _CLOSES_TEXT.match(after)
    return bool(_SENTENCE_GOES_ON.match(after)) or (follows_word and not ends_on_own_line)


def _item_key(reply: type[BaseModel]) -> str | None:
    """The key by which an item of the reply's first field is known: the last one that it must have."""
    item, *_ = get_args(next(iter(reply.model_fields.values())).annotation) or [None]
    if not (isinstance(item, type) and issubclass(item, BaseModel)):
        return None
    return next(
        (f'"{name}"' for name, field in reversed(item.model_fields.items()) if field.is_required()), None
    )


def _bare_items(text: str, reply: type[BaseModel]) -> str | None:
    """The list that is the reply's first field, or its only item, if the model left out what goes around it."""
    if not (key := _item_key(reply)):
        return None
    if listed := _find(text, _TAG_OR_LIST, [key]):
        return listed.value
    only = _find(text, _TAG_OR_OBJECT, [key]) if text.count(key) == 1 else None
    return f"[{only.value}]" if only else None


def _mended(token: re.Match[str]) -> str:
    """Code is often quoted as it stands, with raw tabs, line breaks and backslashes."""
    if token[0] == ",":
        return ""
    escaped = _BACKSLASH.sub(lambda backslash: backslash[1] or r"\\", token[0])
    return json.dumps(json.loads(escaped, strict=False))


def _find(text: str, opening: re.Pattern[str], keys: Collection[str]) -> _Found | None:
    """The last value that has one of `keys` and stands apart from the prose, even if it is broken.

    Settling for an earlier one could turn a draft such as an empty list of findings into the answer.
    """
    text = "\n" + without_leading_thought(text).removeprefix("\ufeff")
    answer: slice | None = None
    is_fenced, is_thinking, position, thought_end = False, False, 0, 0
    while found := opening.search(text, position):
        start, position = found.span()
        before = text[max(0, start - 40) : start]
        if found["thought_end"]:
            answer, is_fenced, is_thinking, thought_end = None, False, False, position
        elif found["thought_start"]:
            is_thinking = is_thinking or bool(_OPENS_LINE.search(before))
        else:
            position, has_key = _scan(text, start, keys)
            if is_thinking or not has_key:
                continue
            in_fence = bool(_OPENS_FENCE.search(before))
            if in_fence or _OPENS_LINE.search(before):
                earlier = text[answer] if answer else ""
                if "{" in earlier[1:] and earlier != text[start:position] and in_fence == is_fenced:
                    return None  # one answer for each file, perhaps: the last alone would lose the others
                answer, is_fenced = slice(start, position), in_fence
            elif _CLOSES_TEXT.match(text, position):
                answer = None if answer else slice(start, position)  # of two, either may be the draft
            elif not is_fenced:
                answer = None
    return _Found(text[thought_end : answer.start], text[answer], text[answer.stop :]) if answer else None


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
