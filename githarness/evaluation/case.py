"""Cases: reading and saving their files, and turning one into a job in a repository of its own."""

import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from githarness.errors import UsageError
from githarness.findings import Rule, Severity
from githarness.git import selectors
from githarness.git.change import Change
from githarness.git.repository import Repository
from githarness.git.trees import edited_tree, store_blob
from githarness.globs import union
from githarness.pipeline.job import Job
from githarness.policy.loading import LoadedPolicy, load_policy, parse_policy
from githarness.policy.model import POLICY_FILE, Policy
from githarness.prompt_library import read_override
from githarness.settings import Settings, files_in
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


_CasePath = Annotated[str, AfterValidator(_plain_path)]


class Expected(Table):
    path: _CasePath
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
    base: dict[_CasePath, str] = {}
    change: dict[_CasePath, Annotated[str | None, BeforeValidator(_content)]]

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
        raise UsageError(f"{folder} holds no cases. Each is one .toml file; see docs/models.md.")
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


@dataclass(frozen=True, kw_only=True)
class _CaseJob(Job):
    home: Path

    def read_override(self, file_name: str) -> bytes | None:
        return read_override(file_name, self.settings, self.home, self.read_repository_file)


@contextmanager
def job_for(case: Case, settings: Settings, home: Path, scratch: Path) -> Iterator[Job]:
    """Settings and prompts are those of `home`, never the case's."""
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        repository = Repository(scratch, Path(folder), Path(folder))
        if isinstance(case, GitCase):
            clone = open_clone(Path(case.git.clone))
            change = _borrowed(case, clone, repository)
            loaded_policy = _keeping_local(load_policy(change), present_policy(clone).local_only)
        else:
            change = _written(case, repository)
            loaded_policy = load_policy(change)
        yield _CaseJob(change, loaded_policy, settings, files_in(home), uses_cache=False, home=home)


def open_clone(folder: Path) -> Repository:
    if clone := Repository.at(folder):
        return clone
    raise UsageError(f"{folder} is not a git clone. Clone it there, or correct `git.clone`.")


def present_policy(clone: Repository) -> Policy:
    content = clone.read_file("HEAD", POLICY_FILE)
    return parse_policy(content) if content else Policy.model_construct()


def _keeping_local(loaded_policy: LoadedPolicy, paths: list[str]) -> LoadedPolicy:
    """What must stay on this machine today must also do so in commits older than that rule."""
    policy = loaded_policy.policy.model_copy(
        update={"local_only": union([loaded_policy.policy.local_only, paths])}
    )
    return loaded_policy._replace(policy=policy)


def _borrowed(case: GitCase, clone: Repository, repository: Repository) -> Change:
    base, head = (selectors.resolve(clone, name) for name in (case.git.base, case.git.head))
    repository.init(clone.object_format, [clone.common_dir / "objects"])
    if (shallow := clone.common_dir / "shallow").exists():
        shutil.copy(shallow, repository.git_dir)
    return selectors.branch(repository, base, head, case.stage)


def _written(case: WrittenCase, repository: Repository) -> Change:
    def tree(start: str, files: Mapping[str, str | None]) -> str:
        entries = {
            path: None if text is None else ("100644", store_blob(repository, text.encode()))
            for path, text in files.items()
        }
        return edited_tree(repository, start, entries)

    repository.init()
    base = tree(repository.empty_tree, case.base)
    return Change(repository, base, tree(base, case.change), case.stage, base)
