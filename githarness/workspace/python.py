"""Python environments, made to import the copy.

A shadow of a virtual environment reads the real one's packages, but has its own scripts and
its own record of editable installs. Whatever a command installs goes into the shadow.
"""

import json
import os
import re
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from githarness.git.repository import Repository
from githarness.git.trees import is_ignored
from githarness.workspace.files import Redirection, is_direct, is_plain_file, link, remove
from githarness.workspace.import_guard import SNAPSHOT, plain_name, source_folder

SCRIPTS = "Scripts" if os.name == "nt" else "bin"
_QUOTED_PATH = re.compile(r"""(['"])((?:/|[A-Za-z]:)(?:(?!\1).)+)\1""")
_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_NAMED = {
    ".cfg": re.compile(r"^name *[=:] *([\w.-]+)", re.MULTILINE),
    ".py": re.compile(r"""\bname *= *['"]([\w.-]+)['"]""", re.IGNORECASE),
}
# This is narrower than `file_kinds`: a real project left out here would be imported from its old install.
_NOT_PROJECTS = {"test", "tests", "testing", "testdata", "fixtures", "vendor", "third_party", "node_modules"}
_REFUSAL = """\
with open({log!r}, "a", encoding="utf-8") as log:
    log.write({cause!r} + "\\n")
raise ImportError({cause!r})
"""


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def borrow_version_files(repository: Repository, root: Path, paths: Iterable[Path]) -> None:
    """Copy the ignored version files that setuptools-scm and hatch-vcs write, which packages import."""
    packages = (path.parent for path in paths if path.name == "__init__.py")
    for copy in (package / name for package in packages for name in ("_version.py", "version.py")):
        name = copy.relative_to(root).as_posix()
        is_missing = is_plain_file(repository.root / name) and not os.path.lexists(copy) and is_direct(copy)
        if is_missing and is_ignored(repository, name):
            shutil.copyfile(repository.root / name, copy)


def find_projects(root: Path, paths: Iterable[Path]) -> dict[str, Path]:
    """The folder of each Python project, by name. Of two with one name, the outer one counts."""
    manifests = [path for path in paths if path.name in _MANIFESTS and is_plain_file(path)]
    return {
        plain_name(name): manifest.parent
        for manifest in sorted(manifests, key=lambda path: -len(path.parts))
        if _NOT_PROJECTS.isdisjoint(manifest.relative_to(root).parts)
        for name in _project_names(manifest)
    }


def _project_names(manifest: Path) -> list[str]:
    if manifest.suffix == ".toml":
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            tables = tomllib.loads(_read(manifest))
            return [str((tables["project"] if "project" in tables else tables["tool"]["poetry"])["name"])]
        return []
    if named := _NAMED[manifest.suffix].findall(_read(manifest)):
        return named
    # The name is computed, and most projects are called after their package.
    packages = [*manifest.parent.glob("*/__init__.py"), *manifest.parent.glob("src/*/__init__.py")]
    return [package.parent.name for package in packages if manifest.suffix == ".py"]


def shadow_venv(venv: Path, folder: Path, redirect: Redirection, refusals: Path) -> None:
    (folder / SCRIPTS).mkdir(parents=True)
    (folder / ".gitignore").write_bytes(b"*\n")
    shutil.copy(venv / "pyvenv.cfg", folder)
    if (venv / "share").is_dir():
        link(venv / "share", folder / "share")
    for script in (venv / SCRIPTS).glob("*"):
        _borrow_script(script, folder / SCRIPTS / script.name)
    for packages in [*venv.glob("lib*/*/site-packages"), *venv.glob("Lib/site-packages")]:
        _borrow_packages(packages, folder / packages.relative_to(venv), redirect, refusals)


def install_import_guard(folder: Path, redirect: Redirection, refusals: Path) -> None:
    """For interpreters without a shadow environment, such as conda's: `folder` goes on PYTHONPATH."""
    remove(folder)
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("import_guard.py"), folder / "sitecustomize.py")
    settings = vars(redirect) | {"refusals": refusals}
    (folder / "guard.json").write_text(json.dumps(settings, default=str), encoding="utf-8")


def _borrow_script(script: Path, copy: Path) -> None:
    if not script.is_file():
        return
    with script.open("rb") as file:
        lines = file.readlines() if file.read(2) == b"#!" else []
    # Installers wrap a long path, or one with spaces, in a line for sh.
    is_wrapped = len(lines) > 2 and lines[1].startswith(b"'''exec'")
    if not is_wrapped and not (lines and re.search(rb"/bin/(python|pypy)", lines[0])):
        link(script, copy)
        return
    launcher = b"""#!/bin/sh\n'''exec' "${0%/*}/python" "$0" "$@"\n' '''\n"""
    copy.write_bytes(launcher + b"".join(lines[3 if is_wrapped else 1 :]))
    copy.chmod(0o755)


def _borrow_packages(packages: Path, folder: Path, redirect: Redirection, refusals: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    sources = []
    for name, project in _installed_snapshots(packages, redirect):
        if source := source_folder(str(project), name):
            sources.append(source)
        else:
            _write(folder / f"{name}.py", _REFUSAL.format(log=str(refusals), cause=SNAPSHOT.format(name)))
    # Python reads .pth files in order, and none inside a folder that one of them adds.
    _write(folder / "!borrowed.pth", "".join(f"{path}\n" for path in [*sources, packages]))
    for file in [*packages.glob("*.pth"), *packages.glob("*.egg-link")]:
        lines = _read(file).splitlines()
        _write(folder / file.name, "".join(f"{_path_line(line, packages, redirect)}\n" for line in lines))
    for finder in packages.glob("_*.py"):
        if (redirected := _redirect_strings(source := _read(finder), redirect)) != source:
            _write(folder / finder.name, redirected)


def _installed_snapshots(packages: Path, redirect: Redirection) -> Iterator[tuple[str, Path]]:
    """The project's own modules that were installed by copying or linking files, and their project."""
    for record in packages.glob("*.dist-info"):
        installed = Distribution.at(record)
        url = urlsplit(json.loads(installed.read_text("direct_url.json") or "{}").get("url", ""))
        project = redirect(Path(url2pathname(url.path))) if url.scheme == "file" else None
        if not project or not project.is_dir():
            project = redirect.projects.get(plain_name(record.name.split("-")[0]))
        if not project:
            continue
        files = installed.files or []
        names = {file.parts[0].removesuffix(".py") for file in files if file.suffix == ".py"}
        for path_file in (file for file in files if file.suffix == ".pth"):
            content = _read(packages / path_file)
            names -= set(re.findall(r"^import (\w+)", content, re.MULTILINE))  # these set editables up
            if re.search(r"[/\\]__editable__\.", content):  # the links of setuptools's strict mode
                names.update((installed.read_text("top_level.txt") or "").split())
        yield from ((name, project) for name in sorted(names) if name.isidentifier())


def _path_line(line: str, packages: Path, redirect: Redirection) -> str:
    if not line.strip() or line.startswith(("#", "import ", "import\t")):
        return _redirect_strings(line, redirect)
    return redirect.text(str(packages / line.rstrip()))


def _redirect_strings(source: str, redirect: Redirection) -> str:
    def replace(match: re.Match[str]) -> str:
        path = redirect(Path(match[2].replace("\\\\", "\\")))
        return repr(str(path)) if path else match[0]

    return _QUOTED_PATH.sub(replace, source)


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", "surrogateescape")


def _write(file: Path, text: str) -> None:
    file.write_text(text, "utf-8", "surrogateescape")
