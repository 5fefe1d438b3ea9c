"""Case files: a change, and the findings that a good review of it has."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from githarness.errors import UsageError
from githarness.findings import Rule, Severity
from githarness.text import decode
from githarness.validation import Table, validate

BUNDLED = Path(__file__).parent / "cases"


def _plain_path(path: str) -> str:
    if {"", ".", "..", ".git"} & set(path.lower().split("/")) or "\\" in path or "\0" in path:
        raise ValueError(f"write {path!r} as a path from the repository's root, like src/pay.py")
    return path


def _content(given: object) -> str | None:
    if given is False or isinstance(given, str):
        return None if given is False else given
    raise ValueError("give the file's text, or false to delete it; a path with a dot needs quotes")


_Path = Annotated[str, AfterValidator(_plain_path)]


class Expected(Table):
    path: _Path
    line: PositiveInt | None = None
    severity: Severity
    description: str = Field(min_length=1)
    rule: Rule | None = None
    tag: str | None = None


class _Labels(Table):
    description: str = ""
    tags: list[str] = []
    stage: Literal["commit", "pr"] = "commit"
    expected: list[Expected] = []


class WrittenCase(_Labels):
    base: dict[_Path, str] = {}
    change: dict[_Path, Annotated[str | None, BeforeValidator(_content)]]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if all(self.base.get(path) == text for path, text in self.change.items()):
            raise ValueError("`change` changes nothing")
        for path, text in self.change.items():
            if text is None and path not in self.base:
                raise ValueError(f"`change` deletes {path}, which is not in `base`")
        for index, each in enumerate(self.expected):
            if each.path not in self.base and each.path not in self.change:
                raise ValueError(f"`expected[{index}].path`, {each.path}, is in neither `base` nor `change`")
        return self


class Commits(Table):
    clone: str
    base: str
    head: str


class GitCase(_Labels):
    git: Commits


Case = WrittenCase | GitCase


def load_case(file: Path) -> Case:
    try:
        data = tomllib.loads(decode(file.read_bytes()))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None
    if "git" not in data:
        return validate(WrittenCase, data, str(file))
    case = validate(GitCase, data, str(file))
    clone = (file.parent / Path(case.git.clone).expanduser()).resolve()
    return case.model_copy(update={"git": case.git.model_copy(update={"clone": str(clone)})})


def load_cases(folder: Path) -> dict[str, Case]:
    """By name: the file's path in the folder, less its suffix."""
    files = {file.relative_to(folder).with_suffix("").as_posix(): file for file in folder.rglob("*.toml")}
    if not files:
        raise UsageError(f"{folder} holds no cases. Each is one .toml file; see docs/eval.md.")
    return {name: load_case(files[name]) for name in sorted(files)}


def chosen(cases: dict[str, Case], texts: Sequence[str]) -> dict[str, Case]:
    """Those with one of these texts in their name, or as a tag."""
    kept = {
        name: case
        for name, case in cases.items()
        if not texts or any(text in name or text in case.tags for text in texts)
    }
    if not kept:
        raise UsageError(f"No case has {' or '.join(texts)} in its name or as a tag. Check --only.")
    return kept


def save_case(case: GitCase, file: Path) -> None:
    import tomlkit

    data = case.model_dump(exclude_none=True)
    for each in data["expected"]:  # on several lines, since people read and correct these
        each["description"] = tomlkit.string(each["description"].replace("\r", "").strip(), multiline=True)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(tomlkit.dumps(data).encode("utf-8", "replace"))
