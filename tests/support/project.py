"""A real git repository, and the real command line run inside it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from githarness.git.repository import Repository


class Project:
    programs = [Path(sys.executable).parent]  # folders that come first on PATH

    def __init__(self, root, *init_options):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        if not (self.root / ".git").exists():
            self.git("init", "-q", *init_options)

    @property
    def repository(self):
        return Repository.find(self.root)

    def execute(self, *command, env=None, stdin="", cwd="."):
        path = os.pathsep.join([*map(str, self.programs), os.environ["PATH"]])
        return subprocess.run(
            command,
            cwd=self.root / cwd,
            env=os.environ | {"PATH": path} | (env or {}),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
        )

    def git(self, *arguments):
        result = self.execute("git", *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def write(self, files):
        """Write text or bytes to each path; None deletes it."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def stage(self, files):
        self.write(files)
        self.git("add", "-A", "-f", "--", *files)

    def commit(self, files=None, message="Change"):
        if files:
            self.stage(files)
        self.git("commit", "-q", "--no-verify", "-m", message)
        return self.git("rev-parse", "HEAD")

    def run(self, *arguments, **options):
        return self.execute("githarness", *arguments, **options)

    def report(self, *arguments, command="review", **options):
        """The JSON report, with the exit code under `exit`."""
        result = self.run(command, "--format", "json", *arguments, **options)
        assert result.stdout, result.stderr
        return json.loads(result.stdout) | {"exit": result.returncode}
