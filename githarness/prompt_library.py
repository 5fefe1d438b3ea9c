"""The prompt for a persona or stage: the team's override if there is one, else the packaged one."""

from pathlib import Path
from posixpath import normpath

from githarness.errors import UsageError
from githarness.resources import PROMPTS
from githarness.secrets import mask
from githarness.settings import SETTINGS_FILES, ReadFile, Settings, files_in
from githarness.text import decode


def library_in_repository(settings: Settings) -> str | None:
    """The overrides' folder, if it is part of the repository and so subject to review itself."""
    path = settings.prompts.library_path
    if not path or Path(path).expanduser().is_absolute():
        return None
    folder = normpath(path.replace("\\", "/"))
    return None if folder.split("/")[0] == ".." else folder


def load_prompt(name: str, settings: Settings, root: Path, read_repository_file: ReadFile) -> str:
    file_name, content = f"{name}.md", None
    if folder := library_in_repository(settings):
        content = read_repository_file(normpath(f"{folder}/{file_name}"))
    elif path := settings.prompts.library_path:
        library = root / Path(path).expanduser()
        if not library.is_dir():
            source = settings.origin("prompts.library_path")
            remedy = "Clone it there" if source in SETTINGS_FILES else "Correct it"
            raise UsageError(
                f"{source}: `prompts.library_path` is not a folder: {library}. {remedy}, or remove the key."
            )
        content = files_in(library)(file_name)
    if content is None:
        return decode((PROMPTS / file_name).read_bytes()).strip()
    if prompt := mask(decode(content)).replace("\r\n", "\n").strip():
        return prompt
    raise UsageError(
        f"The prompt override {file_name} is empty. Write it, or delete it to use the packaged one."
    )
