"""`secret`, in every pushed commit: one that a later commit removes is still published."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from githarness.checks.secret import check_secrets, secrets_in
from githarness.findings import Finding
from githarness.git.change import Change
from githarness.git.pushing import Push


def check_pushed_secrets(push: Push) -> Iterator[Finding]:
    change, repository = push.change, push.change.repository

    @lru_cache(maxsize=4096)
    def values(path: str, blob_id: str) -> set[str]:
        return {each.value for each in secrets_in(change.version(path, blob_id)) if not each.allowed}

    suspects: dict[str, set[str]] = {}
    for blob in push.new_blobs() if len(push.commits) > 1 else ():
        if (found := values(blob.path, blob.id)) and found.difference(
            *(values(blob.path, each) for each in blob.earlier)
        ):
            suspects.setdefault(blob.commit, set()).add(blob.path)
    for commit, paths in suspects.items():
        parent = repository.commit(f"{commit}^") or repository.empty_tree
        for finding in check_secrets(Change(repository, parent, commit, "push", change.trusted)):
            if finding.path in paths:
                yield replace(
                    finding,
                    detail=f"It is in commit {commit[:10]}, which this push would publish. Rewrite that commit "
                    "(`git rebase -i`), and revoke the credential if it has left this machine.",
                )
