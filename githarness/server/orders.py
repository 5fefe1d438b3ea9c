"""What a member may ask a run to do."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, RootModel
from pydantic.alias_generators import to_camel

from githarness.secrets import mask
from githarness.server.results import storable
from githarness.settings import Mode


def _inside_repository(path: str) -> str:
    if path.startswith(("/", "~")) or "\\" in path or path[1:2] == ":" or ".." in path.split("/"):
        raise ValueError("write it from the repository's root, with `/` and without `..`")
    return path


_Name = Annotated[str, Field(pattern=r"^[\w-]{1,100}$")]
_Ref = Annotated[
    str, Field(max_length=255, pattern=r"^[^-\x00-\x20\x7f~^:?*\[\\][^\x00-\x20\x7f~^:?*\[\\]*$")
]
_Path = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(_inside_repository)]
_Prose = Annotated[str, Field(max_length=100_000), AfterValidator(lambda text: storable(mask(text)))]


class _Order(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    repository: str
    depends_on: list[_Name] = Field(default=[], max_length=50)
    mode: Mode | None = None


class ReviewOrder(_Order):
    kind: Literal["review"]
    head: _Ref
    base: _Ref | None = None


class TaskOrder(_Order):
    kind: Literal["task"]
    goal: _Prose = Field(pattern=r"\S")
    spec: _Prose = ""
    head: _Ref | None = None
    agents: list[_Name] = Field(default=[], max_length=10)
    files: list[_Path] = Field(default=[], max_length=100)
    allowed_paths: list[_Path] | None = Field(default=None, min_length=1, max_length=100)
    required_checks: list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$")]] | None = None
    max_attempts: int | None = Field(default=None, ge=1, le=10)
    timeout_ms: int | None = Field(default=None, ge=1, le=7_200_000)


class Order(RootModel[Annotated[ReviewOrder | TaskOrder, Field(discriminator="kind")]]):
    pass
