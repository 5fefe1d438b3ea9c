"""`secret`: a credential in the message of a pushed commit or tag."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from githarness.findings import Finding, finding_id
from githarness.secrets import find_secrets


class PushedMessage(NamedTuple):
    path: str  # such as `commit 3fa9c1d2e0`, which a report shows in place of a file
    text: str


def check_messages(messages: Iterable[PushedMessage]) -> Iterator[Finding]:
    for message in messages:
        for secret in find_secrets(message.text, "message.txt"):
            if not secret.allowed:
                yield Finding(
                    id=finding_id("secret", "message", secret.value),
                    rule="secret",
                    severity="critical",
                    path=message.path,
                    line=secret.line,
                    end_line=secret.end_line,
                    title=f"Credential in a message: {secret.kind}",
                    detail="This push would publish the message. Reword it (`git rebase -i`, or `git tag -f`), and "
                    "revoke the credential if it has left this machine. "
                    "If it is not a secret, run `githarness dismiss` with this finding's id.",
                )
