"""The bare repository behind the loopback GitHub."""

import os
import subprocess
from functools import cache


class Remote:
    def __init__(self, path):
        self.path = path
        self.merge = cache(self._merge)  # every job of a run sees the same commit
        path.mkdir(parents=True)
        self.run("init", "-q", "--bare", "-b", "main")
        self.run("config", "uploadpack.allowAnySHA1InWant", "true")
        self.run("config", "uploadpack.allowFilter", "true")

    def run(self, *arguments, stdin=b"", env=None):
        command = ["git", "--git-dir", self.path, *arguments]
        environment = os.environ | (env or {})
        return subprocess.run(command, input=stdin, env=environment, capture_output=True, check=True).stdout

    def read(self, *arguments):
        return self.run(*arguments).decode(errors="replace")

    def point(self, ref, commit):
        self.run("update-ref", ref, commit)

    def commit(self, parent, files):
        """A commit that writes text or bytes to each path; None deletes it."""
        stream = [b"commit refs/scratch\ncommitter Test <test@example.com> now\ndata 6\nChange\n"]
        if parent:
            stream.append(f"from {parent}\n".encode())
        for name, content in files.items():
            if content is None:
                stream.append(f"D {name}\n".encode())
            else:
                data = content if isinstance(content, bytes) else content.encode()
                stream.append(f"M 100644 inline {name}\ndata {len(data)}\n".encode() + data + b"\n")
        self.run("fast-import", "--quiet", "--force", "--date-format=now", stdin=b"".join(stream))
        return self.read("rev-parse", "refs/scratch").strip()

    def _merge(self, base, head):
        tree = self.read("merge-tree", "--write-tree", base, head).strip()
        return self.read(
            "commit-tree", tree, "-p", base, "-p", head, "-m", f"Merge {head} into {base}"
        ).strip()
