"""A project with a bare remote and a pre-push hook."""

import json

from tests.support.hooks import succeed

BUG = "return total / 0"
BUGGY = f"def mean(total, count):\n    {BUG}\n"
FIXED = "def mean(total, count):\n    return total / count\n"
PIPELINE = """\
repos:
  - repo: local
    hooks:
      - id: githarness-pipeline
        name: githarness
        entry: githarness hook pre-push
        language: system
        stages: [pre-push]
        pass_filenames: false
        always_run: true
        verbose: true
"""


class Pusher:
    def __init__(self, project, kind, published=True):
        self.project, self.kind, self.git, self.commit = project, kind, project.git, project.commit
        self.remote = self.bare("remote.git")
        self.git("remote", "add", "origin", self.remote)
        if kind == "framework":
            self.commit({".pre-commit-config.yaml": PIPELINE})
            assert project.execute("pre-commit", "install", "-t", "pre-push").returncode == 0
        else:
            succeed(project, "install", "--pre-push")
        if published:
            self.publish()

    def bare(self, name):
        path = str(self.project.root.with_name(name))
        self.git(
            "init", "-q", "--bare", f"--object-format={self.git('rev-parse', '--show-object-format')}", path
        )
        return path

    def publish(self, files=None):
        """Put the current branch on the remote, unjudged."""
        if files:
            self.commit(files)
        self.git("push", "-q", "--no-verify", "origin", "HEAD")

    def set_policy(self, **policy):
        self.publish({"quality-gates.json": json.dumps(policy)})

    def branch(self, name, files, start="main"):
        self.git("switch", "-q", "-c", name, start)
        return self.commit(files)

    def passes(self, *arguments, **options):
        result, output = self._push(arguments, options)
        assert result.returncode == 0, output
        return output

    def stops(self, *arguments, **options):
        before = self.git("ls-remote", "origin")
        result, output = self._push(arguments, options)
        assert result.returncode != 0 and "Internal error" not in output, output
        assert self.git("ls-remote", "origin") == before
        return output

    def _push(self, arguments, options):
        result = self.project.execute("git", "push", "-q", *(arguments or ("origin", "HEAD")), **options)
        return result, " ".join((result.stdout + result.stderr).split())
