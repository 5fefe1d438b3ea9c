"""Making a copied Python environment run itself, and import the copy of the project."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import Distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from githarness.git.repository import Repository
from githarness.git.trees import is_ignored
from githarness.workspace.files import is_direct, is_plain_file, remove
from githarness.workspace.import_guard import SNAPSHOT, plain_name, source_folder
from githarness.workspace.redirection import Redirection, write_launcher

SCRIPTS = "Scripts" if os.name == "nt" else "bin"
_QUOTED_PATH = re.compile(r"""(['"])((?:/|[A-Za-z]:)(?:(?!\1).)+)\1""")
MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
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


def is_conda(folder: Path) -> bool:
    return os.path.isdir(folder / "conda-meta")


def package_folders(environment: Path) -> list[Path]:
    found = [*environment.glob("lib*/*/site-packages"), *environment.glob("Lib/site-packages")]
    return sorted({folder.resolve() for folder in found})


def has_install_from(environment: Path, folder: Path) -> bool:
    records = (record for packages in package_folders(environment) for record in packages.glob("*.dist-info"))
    return any(origin.is_relative_to(folder) for origin in filter(None, map(_installed_from, records)))


def borrow_version_files(repository: Repository, root: Path, packages: Iterable[Path]) -> None:
    """Copy the ignored version files that setuptools-scm and hatch-vcs write, which packages import."""
    for copy in (package / name for package in packages for name in ("_version.py", "version.py")):
        name = copy.relative_to(root).as_posix()
        is_missing = is_plain_file(repository.root / name) and not os.path.lexists(copy) and is_direct(copy)
        if is_missing and is_ignored(repository, name):
            shutil.copyfile(repository.root / name, copy)


def find_projects(root: Path, paths: Iterable[Path]) -> dict[str, Path]:
    """The folder of each Python project, by name. Of two with one name, the outer one counts."""
    manifests = [path for path in paths if is_plain_file(path)]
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


def relocate(environment: Path, redirect: Redirection, projects: Mapping[str, Path], refusals: Path) -> None:
    (environment / ".gitignore").unlink(missing_ok=True)
    (environment / ".gitignore").write_bytes(b"*\n")
    for script in filter(is_plain_file, (environment / SCRIPTS).glob("*")):
        _relocate_script(script, redirect)
    for packages in package_folders(environment):
        if packages.is_relative_to(environment):
            _relocate_packages(packages, redirect)
            _replace_snapshots(packages, redirect, projects, refusals)


def install_import_guard(
    folder: Path, redirect: Redirection, projects: Mapping[str, Path], refusals: Path
) -> None:
    """For interpreters that are not copied, such as the system's: `folder` goes on PYTHONPATH."""
    remove(folder)
    folder.mkdir()
    shutil.copy(Path(__file__).with_name("import_guard.py"), folder / "sitecustomize.py")
    shutil.copy(Path(__file__).with_name("pytest_selection.py"), folder / "githarness_selection.py")
    settings = {
        "origins": redirect.origins,
        "copy": redirect.copy,
        "exempt": [*redirect.exempt, *redirect.installed],
        "projects": projects,
        "refusals": refusals,
    }
    (folder / "guard.json").write_text(json.dumps(settings, default=str), encoding="utf-8")


def _relocate_script(script: Path, redirect: Redirection) -> None:
    with script.open("rb") as file:
        lines = file.readlines() if file.read(2) == b"#!" else []
    # Installers wrap a long path, or one with spaces, in a line for sh.
    is_wrapped = len(lines) > 2 and lines[1].startswith(b"'''exec'")
    if is_wrapped or (lines and re.search(rb"/bin/(python|pypy)", lines[0])):
        body = b"".join(lines[3 if is_wrapped else 1 :]).decode("utf-8", "surrogateescape")
        interpreter = shlex.quote(str(script.with_name("python")))
        launcher = f"""#!/bin/sh\n'''exec' {interpreter} "$0" "$@"\n' '''\n"""
        write_launcher(script, launcher + _redirect_strings(body, redirect))
    else:
        redirect.rewrite(script)


def _relocate_packages(packages: Path, redirect: Redirection) -> None:
    """Lead editable installs to the copy."""
    for file in [*packages.glob("*.pth"), *packages.glob("*.egg-link")]:
        lines = _read(file).splitlines()
        _write(file, "".join(f"{_path_line(line, redirect)}\n" for line in lines))
    for finder in packages.glob("_*.py"):
        if (redirected := _redirect_strings(source := _read(finder), redirect)) != source:
            _write(finder, redirected)


def _replace_snapshots(
    packages: Path, redirect: Redirection, projects: Mapping[str, Path], refusals: Path
) -> None:
    """Remove the project's modules that were installed by copying or linking files, and import the copy's."""
    sources = []
    for record in packages.glob("*.dist-info"):
        origin = _installed_from(record)
        project = origin and redirect(origin)
        if not project or not project.is_dir():
            project = projects.get(plain_name(record.name.split("-")[0]))
        for name in _snapshot_modules(record) if project else ():
            for file in Distribution.at(record).files or []:
                is_own = file.parts[0].removesuffix(".py") == name and ".." not in file.parts
                if is_own and is_direct((packages / file).parent):
                    remove(packages / file)
            if source := source_folder(str(project), name):
                sources.append(source)
            else:
                _write(
                    packages / f"{name}.py", _REFUSAL.format(log=str(refusals), cause=SNAPSHOT.format(name))
                )
        if project and origin:
            redirect.rewrite(record / "direct_url.json")  # or installers would install the project again
    _write(packages / "!project.pth", "".join(f"{path}\n" for path in sources))  # the first to be read


def _installed_from(record: Path) -> Path | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        url = urlsplit(json.loads((record / "direct_url.json").read_bytes())["url"])
        return Path(url2pathname(url.path)) if url.scheme == "file" else None
    return None


def _snapshot_modules(record: Path) -> list[str]:
    installed = Distribution.at(record)
    files = installed.files or []
    names = {file.parts[0].removesuffix(".py") for file in files if file.suffix == ".py"}
    for path_file in (file for file in files if file.suffix == ".pth"):
        content = _read(record.parent / path_file)
        names -= set(re.findall(r"^import (\w+)", content, re.MULTILINE))  # these set editables up
        if re.search(r"[/\\]__editable__\.", content):  # the links of setuptools's strict mode
            names.update((installed.read_text("top_level.txt") or "").split())
    return sorted(filter(str.isidentifier, names))


def _path_line(line: str, redirect: Redirection) -> str:
    if not line.strip() or line.startswith(("#", "import ", "import\t")):
        return _redirect_strings(line, redirect)
    return str(redirect(Path(line.rstrip())) or line) if os.path.isabs(line) else line


def _redirect_strings(source: str, redirect: Redirection) -> str:
    def replace(match: re.Match[str]) -> str:
        path = redirect(Path(match[2].replace("\\\\", "\\")))
        return repr(str(path)) if path else match[0]

    return _QUOTED_PATH.sub(replace, source)


def _read(file: Path) -> str:
    return file.read_text("utf-8-sig", "surrogateescape")


def _write(file: Path, text: str) -> None:
    remove(file)  # it may be a link into an installer's cache
    file.write_text(text, "utf-8", "surrogateescape")
