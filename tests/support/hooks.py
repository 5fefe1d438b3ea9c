"""What the tests of hook installation share."""

import os
from pathlib import Path

FRAMEWORK_CONFIG = """\
# Our checks.
repos:
  - repo: local  # no download
    hooks:
      - id: theirs
        name: theirs
        entry: touch theirs-ran
        language: system
        always_run: true
        pass_filenames: false
"""
# What `init` added to that file in version 0.1.0.
FRAMEWORK_ENTRY = """\
  # githarness pre-commit: begin
  - repo: local
    hooks:
    - id: githarness-review
      name: githarness
      entry: sh -c 'launcher="$(git rev-parse --git-common-dir)/githarness-launcher"; if [ -f "$launcher" ]; \
then sh "$launcher" pre-commit "$@"; else githarness hook pre-commit "$@"; fi'
      language: system
      stages:
      - pre-commit
      pass_filenames: false
      always_run: true
      verbose: true
  # githarness pre-commit: end
"""


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(0o750)
    return path


def snapshot(folder):
    """Each path under `folder`, with its mode and its bytes or link target."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in Path(folder).rglob("*")
    }


def succeed(project, *arguments, **options):
    result = project.run(*arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
