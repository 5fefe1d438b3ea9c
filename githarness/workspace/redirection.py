"""Leading paths, variables and linked commands away from the user's files, to their copies."""

import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from githarness.workspace.files import is_plain_file, remove

_DELIMITERS = r"""\s'"=:,;()`!<>|&\0"""
_PATH_START = rf"(?:(?<![^{_DELIMITERS}])|(?<=-[IL])|(?<=://)|(?<=:///))"
_HOME_WORDS = ("~", "$HOME", "${HOME}", '"$HOME"', '"${HOME}"', "$(HOME)")
_LARGEST_LAUNCHER = 64 * 1024
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")


@dataclass(frozen=True)
class Redirection:
    """Maps a path in the user's working tree or installed packages to the same path in the copy."""

    origins: list[Path]  # the repository's working trees, innermost first
    copy: Path
    exempt: list[Path]  # inside an origin, but not the project's code
    installed: dict[Path, Path]  # each environment and `node_modules`, and its copy

    def __call__(self, path: Path) -> Path | None:
        real = Path(os.path.realpath(path))
        # An environment's interpreter is a link out of it, which must not be followed.
        named = real if path.name == ".." else Path(os.path.realpath(path.parent), path.name)
        for candidate in dict.fromkeys([named, real]):
            for folder in (candidate, *candidate.parents):
                if folder in self.installed:
                    return self.installed[folder] / candidate.relative_to(folder)
        if not any(map(real.is_relative_to, self.exempt)):
            for origin in filter(real.is_relative_to, self.origins):
                return self.copy / real.relative_to(origin)
        return None

    def text(self, value: str) -> str:
        """The same for each absolute path in a variable, an argument or a script."""
        return self.for_many_texts()(value)

    def for_many_texts(self) -> Callable[[str], str]:
        """A `text` that looks each path up only once, for use while no link changes."""
        one = cache(self._one)

        def text(value: str) -> str:
            if os.path.isabs(value) and os.path.lexists(value):
                return one(value)
            return self._absolute_path.sub(lambda match: one(match[0]), value)

        return text

    def rewrite(self, file: Path) -> None:
        """Redirect the paths in one of the copy's launchers or records."""
        if is_plain_file(file) and (text := self.text(original := read_launcher(file))) != original:
            write_launcher(file, text)

    @cached_property
    def spellings(self) -> dict[str, Path]:
        """How a script may name each of the user's folders: in full, through a link, or from the home folder."""
        folders = [*self.origins, *self.installed]
        found = {str(folder): folder for folder in folders}
        shell_folder = Path(os.environ.get("PWD", ""))  # the shell's name for it keeps the links on the way
        for link in (Path.home(), shell_folder, *shell_folder.parents):
            real = link.resolve()
            names = [str(link), *(_HOME_WORDS if link == Path.home() else ())]
            for folder in folders if link.is_absolute() else ():
                if folder.is_relative_to(real) and real != real.parent:
                    rest = str(folder).removeprefix(str(real))
                    found |= {name + rest: folder for name in names if rest or name == str(link)}
        return found

    def rewrite_spelled_out(self, file: Path) -> bool:
        """Redirect the paths under `spellings` in one of the project's own files. Returns whether it had any."""
        original = file.read_bytes().decode("utf-8", "surrogateescape") if is_plain_file(file) else ""
        if (text := self._spelled_out(original)) != original:
            write_launcher(file, text)
        return text != original

    def _spelled_out(self, text: str) -> str:
        def redirected(match: re.Match[str]) -> str:
            path = f"{self.spellings[match[1]]}{match[2]}"
            # Under a working tree as short as `/app`, a path that does not exist is more likely a URL's.
            if match[1].rfind("/") == 0 and not os.path.lexists(path):
                return match[0]
            return copy if (copy := self._one(path)) != path else match[0]

        names = "|".join(map(re.escape, sorted(self.spellings, key=len, reverse=True)))
        start = r"(?:(?<![\w./~$})-])|(?<=-[IL])|(?<=://)|(?<=:///)|(?<=:-))"
        return re.sub(rf"{start}({names})(?![\w-]|\.\w)((?:/[\w./@+-]*)?)", redirected, text)

    def _one(self, path: str) -> str:
        copy = self(Path(path))
        return f"{copy}{'/' if path.endswith('/') else ''}" if copy else path

    @cached_property
    def _absolute_path(self) -> re.Pattern[str]:
        # A path ends at a delimiter, unless that lies within the name of a known folder.
        known = sorted(map(str, [*self.origins, *self.installed]), key=len, reverse=True)
        starts = [re.escape(folder) for folder in known if re.search(f"[{_DELIMITERS}]", folder)]
        return re.compile(rf"{_PATH_START}(?:{'|'.join([*starts, '/(?!/)'])})[^{_DELIMITERS}]*")


def read_launcher(file: Path) -> str:
    """The text of a small file. It is empty for a large or binary one."""
    data = file.read_bytes() if file.stat().st_size <= _LARGEST_LAUNCHER else b""
    return "" if b"\0" in data else data.decode("utf-8", "surrogateescape")


def write_launcher(file: Path, text: str) -> None:
    mode = file.stat().st_mode if file.exists() else 0o755
    remove(file)  # it may be read-only
    file.write_bytes(text.encode("utf-8", "surrogateescape"))
    file.chmod(mode)


def replace_linked_commands(folder: Path, stand_ins: Path, redirect: Redirection, refusals: Path) -> bool:
    """Fill `stand_ins` with the commands in a folder of PATH that lead to the user's files, redirected."""
    commands = dict(_linked_commands(folder, redirect, refusals))
    for name, script in commands.items():
        stand_ins.mkdir(parents=True, exist_ok=True)
        write_launcher(stand_ins / name, script)
    return bool(commands)


def _linked_commands(folder: Path, redirect: Redirection, refusals: Path) -> Iterator[tuple[str, str]]:
    is_own = folder.is_absolute() and str(folder) not in _SYSTEM_FOLDERS and not redirect(folder)
    redirect_text = redirect.for_many_texts()  # a version manager's many launchers all name the same paths
    for command in folder.glob("*") if is_own and os.access(folder, os.R_OK) else ():
        with suppress(OSError):  # a command that cannot be read cannot be a script
            if not shutil.which(command):
                continue
            if command.is_symlink() and (target := redirect(command)):
                cause = f"`{command.name}` is a link to a file of yours that is not part of the change."
                yield command.name, _run_or_refuse(target, cause, refusals)
            elif (script := read_launcher(command)).startswith(("#!", "@")):
                # Launchers from npm and pnpm name their target from their own folder.
                script = script.replace("$basedir/", f"{folder}/").replace("%dp0%\\", f"{folder}\\")
                if (redirected := redirect_text(script)) != script:
                    yield command.name, redirected


def _run_or_refuse(program: Path, cause: str, refusals: Path) -> str:
    program_word, cause_word, log_word = (shlex.quote(str(part)) for part in (program, cause, refusals))
    return (
        f'#!/bin/sh\n[ -e {program_word} ] && exec {program_word} "$@"\n'
        f"printf '%s\\n' {cause_word} >> {log_word}\nexit 127\n"
    )
