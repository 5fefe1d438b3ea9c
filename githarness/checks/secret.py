"""`secret`: a credential that the change adds."""

from collections.abc import Iterator
from functools import cache

from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import Secret, find_secrets


def check_secrets(change: Change) -> Iterator[Finding]:
    @cache
    def committed_before() -> set[str]:
        earlier = (file.old for file in change.files if file.old)
        return {
            each.value for old in earlier for each in find_secrets(old.text, old.path) if not each.allowed
        }

    for file in change.files:
        seen = set()
        for secret in _added_secrets(file):
            # A credential that only moved was leaked by an earlier commit; stopping this one mends nothing.
            if not secret.allowed and secret.value not in seen and secret.value not in committed_before():
                seen.add(secret.value)
                yield _finding(file, secret)


def _added_secrets(file: FileChange) -> Iterator[Secret]:
    if file.new and not (file.old and file.old.id == file.new.id):
        for secret in find_secrets(file.new.text, file.path):
            if not file.added_lines.isdisjoint(range(secret.line, secret.end_line + 1)):
                yield secret


def _finding(file: FileChange, secret: Secret) -> Finding:
    return Finding(
        id=finding_id("secret", file.path, secret.value),
        rule="secret",
        severity="critical",
        path=file.path,
        line=secret.line,
        end_line=secret.end_line,
        title=f"Credential added: {secret.kind}",
        detail="Take it out and read it from the environment or a secret store; if it has left this machine, "
        "revoke it. If it is not a secret, add a `githarness:allow` comment to the line.",
        # No neighbouring lines: beside one credential there may be another that no pattern knows.
        excerpt=Excerpt(
            secret.line, (file.latest.lines[secret.line - 1],), range(secret.line, secret.line + 1)
        ),
    )
