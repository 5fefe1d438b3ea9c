"""`secret`: a credential that the change adds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import MAX_FILE_BYTES, Change, FileChange, FileVersion
from githarness.git.pushing import NewBlob, Push
from githarness.globs import matches
from githarness.secrets import Secret, find_secrets
from githarness.text import decode, wide_encoding

_LARGEST_BINARY_READ = 256 * 1024
_LARGEST_SCANNED = 64 * 1024 * 1024
_WITHOUT_COMMENTS = (
    ".json",
    ".jsonl",
    ".ipynb",
    ".har",
    ".csv",
    ".tsv",
    ".txt",
    ".log",
    ".pem",
    ".key",
    ".properties",
)


def check_secrets(change: Change, files: Iterable[FileChange] | None = None) -> Iterator[Finding]:
    """The credentials that `files` gain; by default, all the files of the change."""

    @cache
    def old_texts() -> list[tuple[str, str]]:
        return [(file.old.path, _text_of(file.old)) for file in change.files if file.old]

    def was_committed(secret: Secret) -> bool:
        first_line = secret.value.partition("\n")[0]
        for path, text in old_texts():
            if first_line not in text:
                continue
            holding = {number for number, line in enumerate(text.split("\n"), 1) if first_line in line}
            # A file that crashes the scanner excuses nothing, and must not hide another file's credential.
            with suppress(Exception):
                found = find_secrets(text, path, holding)
                if any((old.value, old.allowed) == (secret.value, secret.allowed) for old in found):
                    return True
        return False

    for file in change.files if files is None else files:
        first_of_each = {(secret.value, secret.allowed): secret for secret in reversed(_added_secrets(file))}
        for secret in first_of_each.values():
            # A credential that only moved was leaked by an earlier commit, so stopping this one fixes nothing.
            if was_committed(secret):
                continue
            if not secret.allowed:
                yield _finding(file, secret)
            elif change.stage == "pr":
                yield _new_allowance(file, secret)


def _added_secrets(file: FileChange) -> list[Secret]:
    if file.new is None:
        return []
    # The path decides what counts as a secret, so a renamed file is read whole.
    if file.old is None or len(file.paths) > 1:
        return secrets_in(file.new)
    if not file.new.is_text:
        return _secrets_on_new_lines(file.new, [file.old])
    return find_secrets(file.new.text, file.path, file.added_lines) if file.added_lines else []


def _secrets_on_new_lines(version: FileVersion, earlier: list[FileVersion]) -> list[Secret]:
    """Without asking git for a diff: a line is new if no earlier version has it."""
    if not earlier:
        return secrets_in(version)
    text, known = _text_of(version), {line for old in earlier for line in _text_of(old).split("\n")}
    new_lines = {number for number, line in enumerate(text.split("\n"), 1) if line not in known}
    return find_secrets(text, version.path, new_lines)


def secrets_in(version: FileVersion) -> list[Secret]:
    return find_secrets(_text_of(version), version.path)


def _text_of(version: FileVersion) -> str:
    if _is_too_large(version):
        return ""
    if version.lfs_file:
        stored = version.lfs_file.read_bytes()
        return decode(stored, wide_encoding(stored))
    if version.size <= _LARGEST_BINARY_READ and version.is_binary:
        # Without its NULs, the strings inside a binary format read as text.
        return decode(version.data.replace(b"\0", b""))
    if version.size > MAX_FILE_BYTES and not version.is_binary:
        return decode(version.data, wide_encoding(version.data))
    return version.text


def _is_too_large(version: FileVersion) -> bool:
    size = version.lfs_file.stat().st_size if version.lfs_file else version.size
    return size > _LARGEST_SCANNED and not version.is_binary


def too_large_to_scan(versions: Iterable[FileVersion], ignored: Sequence[str]) -> dict[str, str]:
    """By path, why the file could not be checked. The policy may accept that for the paths that it ignores."""
    why = (
        f"It is larger than {_LARGEST_SCANNED // 2**20} MiB, so it was not scanned for credentials. "
        "Take it out of every commit that holds it, or first list it under `ignore` in the policy."
    )
    return {
        version.path: why
        for version in versions
        if _is_too_large(version) and not matches(ignored, version.path)
    }


def _finding(file: FileChange, secret: Secret) -> Finding:
    code: tuple[str, ...] = ()
    # Masking scans every file of the change. If one of them crashes it, the finding goes without its line.
    with suppress(Exception):
        # Neighbouring lines are left out: they may hold another credential that no pattern knows.
        code = tuple(file.latest.lines[secret.line - 1 : secret.line])
    secret_id = finding_id("secret", file.path, secret.value)
    remedy = f"run `githarness dismiss {secret_id} --reason WHY`"
    if file.latest.is_text and not file.path.lower().endswith(_WITHOUT_COMMENTS):
        remedy = f"add a `githarness:allow` comment to the line, or {remedy}"
    return Finding(
        id=secret_id,
        rule="secret",
        severity="critical",
        path=file.path,
        line=secret.line,
        end_line=secret.end_line,
        title=f"Credential added: {secret.kind}",
        detail="Take it out and read it from the environment or a secret store; if it has left this machine, "
        f"revoke it. If it is not a secret, {remedy}.",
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
    """By commit, the files that gain a credential."""

    def values(secrets: list[Secret]) -> set[str]:
        return {secret.value for secret in secrets if not secret.allowed}

    suspects: dict[str, set[str]] = {}
    for blob in blobs:
        earlier = [change.version(blob.path, blob_id) for blob_id in blob.earlier]
        held = values(_secrets_on_new_lines(change.version(blob.path, blob.id), earlier))
        if held and held.difference(*(values(secrets_in(old)) for old in earlier)):
            suspects.setdefault(blob.commit, set()).add(blob.path)
    return suspects


def _allowed_in_the_end(change: Change, path: str) -> Iterator[str]:
    """An allow comment that a later commit adds says that the value never was a secret."""
    if version := change.version_in(change.head, path):
        yield from (
            finding_id("secret", path, secret.value) for secret in secrets_in(version) if secret.allowed
        )
