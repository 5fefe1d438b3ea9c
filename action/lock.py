#!/usr/bin/env python3
"""Rewrite the action's lock files from pyproject.toml. It needs uv on PATH, and passes its arguments to it.

Versions that are already locked stay, unless you pass `--upgrade`.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

FOLDER = Path(__file__).parent


def wanted() -> dict[str, list[str]]:
    """The requirements that each lock file must satisfy."""
    manifest = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text(encoding="utf-8"))
    project = manifest["project"]
    return {
        "installer.txt": ["uv"],
        "requirements.txt": [
            *project["dependencies"],
            *project["optional-dependencies"]["gitlab"],
            *manifest["build-system"]["requires"],
        ],
    }


if __name__ == "__main__":
    for name, requirements in wanted().items():
        options = ["--universal", "--python-version=3.11", "--generate-hashes", "--no-annotate", "--quiet"]
        options += ["--custom-compile-command=python action/lock.py", f"--output-file={FOLDER / name}"]
        command = ["uv", "pip", "compile", "-", *options, *sys.argv[1:]]
        subprocess.run(command, input="\n".join(requirements), text=True, check=True)
