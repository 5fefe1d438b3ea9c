"""Model-labelled edits to tests, and the means to commit many of them quickly."""

import tomllib
from pathlib import Path

LANGUAGES = ["python", "javascript", "go", "rust", "java"]


def edited(base, case):
    files = dict(base)
    for path, old, new in case.get("replace", []):
        assert files[path].count(old) == 1, f"{case['name']}: {old!r} must occur exactly once"
        files[path] = files[path].replace(old, new)
    files |= case.get("new", {})
    for path in case.get("delete", []):
        del files[path]
    for path, new_path in case.get("rename", {}).items():
        files[new_path] = files.pop(path)
    return files


def import_commit(branch, files, parent=None):
    """One commit in the language of `git fast-import`."""
    lines = [f"commit refs/heads/{branch}", "committer Test <test@example.com> 0 +0000", "data 0"]
    lines += [f"from refs/heads/{parent}", "deleteall"] if parent else []
    for path, text in files.items():
        lines += [f"M 100644 inline {path}", f"data {len(text.encode())}", text]
    return "\n".join([*lines, ""])


def load(language):
    """The base files and the cases."""
    stored = tomllib.loads((Path(__file__).parent / f"{language}.toml").read_text("utf-8"))
    return stored["files"], stored["cases"]
