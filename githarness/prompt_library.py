"""The prompt for a persona or stage: the team's override if there is one, else the packaged one."""

from pathlib import Path
from posixpath import normpath

from githarness.errors import UsageError
from githarness.resources import PROMPTS
from githarness.secrets import mask
from githarness.settings import SETTINGS_FILES, FileReader, Settings, files_in
from githarness.text import decode


def library_in_repository(settings: Settings) -> str | None:
    """The overrides' folder, if it is part of the repository and so subject to review itself."""
    path = settings.prompts.library_path
    if not path or Path(path).expanduser().is_absolute():
        return None
    folder = normpath(path.replace("\\", "/"))
    return None if folder.split("/")[0] == ".." else folder


def read_override(
    file_name: str, settings: Settings, root: Path, read_repository_file: FileReader
) -> bytes | None:
    if folder := library_in_repository(settings):
        return read_repository_file(normpath(f"{folder}/{file_name}"))
    if not settings.prompts.library_path:
        return None
    library = root / Path(settings.prompts.library_path).expanduser()
    if not library.is_dir():
        source = settings.origin("prompts.library_path")
        remedy = "Clone it there" if source in SETTINGS_FILES else "Correct it"
        raise UsageError(
            f"{source}: `prompts.library_path` is not a folder: {library}. {remedy}, or remove the key."
        )
    return files_in(library)(file_name)


def load_prompt(name: str, read: FileReader) -> str:
    file_name = f"{name}.md"
    override = read(file_name)
    text = decode(files_in(PROMPTS)(file_name) or b"") if override is None else mask(decode(override))
    if prompt := text.replace("\r\n", "\n").strip():
        return prompt
    raise UsageError(
        f"The prompt {file_name} is empty or missing. Write it in the folder that `prompts.library_path` names."
    )
