"""Describing tools to a model, and carrying out its calls. Every result is masked and bounded here."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from githarness.git.repository import GitError
from githarness.llm.backend import ToolSchema
from githarness.llm.tool_loop import ToolResult
from githarness.secrets import mask
from githarness.text import shorten
from githarness.tools.reader import Refused, RepoReader

_LONGEST_RESULT = 24_000

R = TypeVar("R", bound=RepoReader)


class Tool(BaseModel):
    """A tool's fields are its arguments, and its docstring is what the model is told."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    per_minute: ClassVar[int] = 120

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """Many models send null for each argument that they mean to leave out, or for all at once."""
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None}
        return {} if given is None else given

    def use(self, reader: Any) -> str:
        raise NotImplementedError


class Toolbox(Generic[R]):
    def __init__(self, reader: R, tools: Mapping[str, type[Tool]]) -> None:
        self.reader, self.tools = reader, tools
        self.described = {name: (tool.__doc__ or "", _parameters_of(tool)) for name, tool in tools.items()}

    @property
    def offered(self) -> list[ToolSchema]:
        return [
            {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
            for name, (description, schema) in self.described.items()
        ]

    def call(self, name: str, arguments: str) -> ToolResult:
        try:
            if name not in self.described:
                raise Refused(
                    f"You have no tool `{shorten(name, 60)}`. You have: {', '.join(self.described)}."
                )
            text, failed = self.carry_out(name, arguments.strip() or "{}"), False
        except (Refused, GitError) as error:
            text, failed = f"Error: {error}", True
        except ValueError as error:
            text, failed = (
                f"Error: {_problem(error)}. Expected arguments: {json.dumps(self.described[name][1])}",
                True,
            )
        # A name that is not UTF-8 holds surrogates, which no request can carry.
        text = text.encode(errors="backslashreplace").decode()
        return ToolResult(shorten(mask(text), _LONGEST_RESULT), failed)

    def carry_out(self, name: str, arguments: str) -> str:
        return self.tools[name].model_validate_json(arguments).use(self.reader)


def _problem(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(" ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors()[:5])


def _parameters_of(tool: type[Tool]) -> dict[str, Any]:
    """The schema of a tool's arguments, without the titles, bounds and unions that some providers refuse."""
    schema = tool.model_json_schema()
    properties = {
        name: {
            key: value for key, value in field.get("anyOf", [field])[0].items() if key in ("type", "items")
        }
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}
