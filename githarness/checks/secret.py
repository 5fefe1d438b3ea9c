"""`secret`: a credential that the change adds."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange, FileVersion
from githarness.git.pushing import NewBlob, Push
from githarness.secrets import Secret, find_secrets
from githarness.text import decode

_LARGEST_BINARY_READ = 256 * 1024
_LARGEST_READ_WHOLE = 1024 * 1024
_MARGIN_LINES = 500  # more than the longest private key has


def check_secrets(change: Change, files: Iterable[FileChange] | None = None) -> Iterator[Finding]:
    """The credentials that `files` gain; by default, all the files of the change."""

    @cache
    def committed_before() -> set[tuple[str, bool]]:
        found: set[tuple[str, bool]] = set()
        for old in (file.old for file in change.files if file.old):
            # A file that crashes the scanner excuses nothing, and must not hide another file's credential.
            with suppress(Exception):
                found.update((secret.value, secret.allowed) for secret in secrets_in(old))
        return found

    for file in change.files if files is None else files:
        first_of_each = {(secret.value, secret.allowed): secret for secret in reversed(_added_secrets(file))}
        for secret in first_of_each.values():
            # A credential that only moved was leaked by an earlier commit, so stopping this one fixes nothing.
            if (secret.value, secret.allowed) in committed_before():
                continue
            if not secret.allowed:
                yield _finding(file, secret)
            elif change.stage == "pr":
                yield _new_allowance(file, secret)


def _added_secrets(file: FileChange) -> list[Secret]:
    if file.new is None:
        return []
    # The path decides what counts as a secret, so a renamed file is read whole.
    if len(file.paths) > 1 or not file.new.is_text:
        return secrets_in(file.new)
    is_large = file.new.size > _LARGEST_READ_WHOLE
    found = find_secrets(_near_edits(file), file.path) if is_large else secrets_in(file.new)
    # An allow comment may stand on the line before.
    return [
        secret
        for secret in found
        if not file.added_lines.isdisjoint(range(secret.line - secret.allowed, secret.end_line + 1))
    ]


def _near_edits(file: FileChange) -> str:
    """The new text, with the lines far from any edit left empty."""
    lines = file.latest.text.split("\n")
    kept, reached = [""] * len(lines), 0
    for edit in file.edits:
        start, reached = max(reached, edit.new.start - _MARGIN_LINES), edit.new.stop + _MARGIN_LINES
        kept[start:reached] = lines[start:reached]
    return "\n".join(kept)


def secrets_in(version: FileVersion) -> list[Secret]:
    if version.size <= _LARGEST_BINARY_READ and version.is_binary:
        # Without its NULs, UTF-16 and the strings inside other formats read as text.
        return find_secrets(decode(version.data.replace(b"\0", b"")), version.path)
    return find_secrets(version.text, version.path)


def _finding(file: FileChange, secret: Secret) -> Finding:
    code: tuple[str, ...] = ()
    # Masking scans every file of the change. If one of them crashes it, the finding goes without its line.
    with suppress(Exception):
        # Neighbouring lines are left out: they may hold another credential that no pattern knows.
        code = tuple(file.latest.lines[secret.line - 1 : secret.line])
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
        excerpt=Excerpt(secret.line, code, range(secret.line, secret.line + 1)) if code else None,
    )


def _new_allowance(file: FileChange, secret: Secret) -> Finding:
    return replace(
        _finding(file, secret),
        id=finding_id("secret", file.path, f"allowed {secret.value}"),
        severity="major",
        title=f"A new comment allows a credential: {secret.kind}",
        detail="Approve this only if the value is not a real credential.",
        needs_approval=True,
    )


def check_pushed_secrets(push: Push, blobs: Iterable[NewBlob] | None = None) -> list[Finding]:
    """Each credential once, with the first commit that holds it. `blobs` defaults to all of the push's."""
    change, repository = push.change, push.change.repository
    found: dict[str, Finding] = {}
    for commit, paths in _suspects(change, push.new_blobs() if blobs is None else blobs).items():
        parent = repository.commit(f"{commit}^") or repository.empty_tree
        allowed = {allowed_id for path in paths for allowed_id in _allowed_in_the_end(change, path)}
        detail = (
            f"Commit {commit[:10]} holds it, and this push would publish that commit. Rewrite it "
            "(`git rebase -i`), and revoke the credential if it has left this machine. "
            "If it is not a secret, run `githarness dismiss` with this finding's id."
        )
        step = Change(repository, parent, commit, "push", change.trusted)
        for finding in check_secrets(step, [file for file in step.files if file.path in paths]):
            if finding.id not in allowed:
                found.setdefault(finding.id, replace(finding, detail=detail))
    return list(found.values())


def _suspects(change: Change, blobs: Iterable[NewBlob]) -> dict[str, set[str]]:
    """By commit, the files that gain a credential. Each version of a file is read once."""

    @cache
    def values(path: str, blob_id: str) -> frozenset[str]:
        secrets = secrets_in(change.version(path, blob_id))
        return frozenset(secret.value for secret in secrets if not secret.allowed)

    suspects: dict[str, set[str]] = {}
    for blob in blobs:
        held = values(blob.path, blob.id)
        if held and held.difference(*(values(blob.path, blob_id) for blob_id in blob.earlier)):
            suspects.setdefault(blob.commit, set()).add(blob.path)
    return suspects


def _allowed_in_the_end(change: Change, path: str) -> Iterator[str]:
    """An allow comment that a later commit adds says that the value never was a secret."""
    if version := change.version_in(change.head, path):
        yield from (
            finding_id("secret", path, secret.value) for secret in secrets_in(version) if secret.allowed
        )
