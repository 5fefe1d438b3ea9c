"""`secret`, in every pushed commit: one that a later commit removes is still published."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from githarness.checks.secret import check_secrets, secrets_in
from githarness.findings import Finding, finding_id
from githarness.git.change import Change
from githarness.git.pushing import Push


def check_pushed_secrets(push: Push) -> list[Finding]:
    """Each credential once, with the first commit that holds it."""
    change, repository = push.change, push.change.repository
    found: dict[str, Finding] = {}
    for commit, paths in _suspects(push).items():
        parent = repository.commit(f"{commit}^") or repository.empty_tree
        allowed = {each for path in paths for each in _allowed_in_the_end(change, path)}
        detail = (
            f"Commit {commit[:10]} holds it, and this push would publish that commit. Rewrite it "
            "(`git rebase -i`), and revoke the credential if it has left this machine. "
            "If it is not a secret, run `githarness dismiss` with this finding's id."
        )
        for finding in check_secrets(Change(repository, parent, commit, "push", change.trusted)):
            if finding.path in paths and finding.id not in allowed:
                found.setdefault(finding.id, replace(finding, detail=detail))
    return list(found.values())


def _suspects(push: Push) -> dict[str, set[str]]:
    """By commit, the files that gain a credential. Each version of a file is read once."""

    @cache
    def values(path: str, blob_id: str) -> frozenset[str]:
        secrets = secrets_in(push.change.version(path, blob_id))
        return frozenset(each.value for each in secrets if not each.allowed)

    suspects: dict[str, set[str]] = {}
    for blob in push.new_blobs():
        held = values(blob.path, blob.id)
        if held and held.difference(*(values(blob.path, each) for each in blob.earlier)):
            suspects.setdefault(blob.commit, set()).add(blob.path)
    return suspects


def _allowed_in_the_end(change: Change, path: str) -> Iterator[str]:
    """An allow comment that a later commit adds says that the value never was a secret."""
    if version := change.version_in(change.head, path):
        yield from (finding_id("secret", path, each.value) for each in secrets_in(version) if each.allowed)
