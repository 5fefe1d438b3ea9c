"""Fetching what a shallow checkout lacks. Nothing is checked out, so no fetched file can run."""

import os
from base64 import b64encode
from contextlib import suppress

from githarness.git.repository import GitError, Repository

_DEPTHS = (64, 1024, 2**31 - 1)


class Remote:
    def __init__(self, repository: Repository, server_url: str, token: str | None) -> None:
        self._repository = repository
        self._env = {"GIT_TERMINAL_PROMPT": "0"}
        if token:
            # In variables, where no process list shows it. The empty value drops a header that checkout left.
            header = f"Authorization: Basic {b64encode(f'x-access-token:{token}'.encode()).decode()}"
            first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
            self._env["GIT_CONFIG_COUNT"] = str(first + 2)
            for number, value in enumerate(("", header), first):
                self._env[f"GIT_CONFIG_KEY_{number}"] = f"http.{server_url.rstrip('/')}/.extraheader"
                self._env[f"GIT_CONFIG_VALUE_{number}"] = value

    def tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        with suppress(GitError):
            for line in os.fsdecode(
                self._repository.run("ls-remote", "origin", ref, env=self._env)
            ).splitlines():
                commit, name = line.split("\t")
                if name == ref:
                    return commit
        return None

    def connect(self, base: str, head: str) -> None:
        """Fetch until both commits are here, with all history since they parted."""
        for depth in _DEPTHS:
            if self._are_connected(base, head):
                return
            deepen = [f"--depth={depth}"] if self._cut_off() else []
            quietly = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
            self._repository.run("fetch", *quietly, *deepen, "--", "origin", base, head, env=self._env)

    def _are_connected(self, base: str, head: str) -> bool:
        try:
            apart = self._repository.text("rev-list", "--end-of-options", f"{base}...{head}").split()
        except GitError:
            return False
        # Beyond a cut in either side's history there could be a later merge base.
        return self._cut_off().isdisjoint(apart)

    def _cut_off(self) -> set[str]:
        shallow = self._repository.common_dir / "shallow"
        return set(shallow.read_text().split()) if shallow.exists() else set()
