"""Adding a path to `protectedPaths`, and leaving every other byte of the policy as it is."""

import json
import re

from githarness.errors import UsageError
from githarness.git.repository import Repository
from githarness.globs import matches
from githarness.policy.loading import parse_policy
from githarness.policy.model import POLICY_FILE

# In a valid policy, only the top-level key can look like this.
_LIST = re.compile(rb'("protectedPaths"\s*:\s*\[)(\s*)((?:"(?:[^"\\]|\\.)*"|\s*,\s*)*)')
_OBJECT = re.compile(rb"\{(\s*)(\}?)")


def protect(repository: Repository, path: str) -> list[str]:
    file = repository.root / POLICY_FILE
    try:
        before = file.read_bytes()
        if matches(parse_policy(before).protected_paths, path):
            return []
        after = with_protected(before, path)
        parse_policy(after)
    except (OSError, UsageError) as problem:
        return [
            f"Add {path} to `protectedPaths` yourself, since {POLICY_FILE} could not be edited: {problem}"
        ]
    file.write_bytes(after)
    notes = [f"Added {path} to `protectedPaths` in {POLICY_FILE}."]
    if repository.read_file("HEAD", POLICY_FILE) is not None:
        notes.append("That edit needs your approval: after `git add`, run `githarness approve`.")
    return notes


def with_protected(policy: bytes, path: str) -> bytes:
    entry = json.dumps(path).encode()
    if found := _LIST.search(policy):
        # Last, so that no `!pattern` takes it back.
        addition = b"," + (found[2] or b" ") + entry if found[3] else entry
        end = found.end() if found[3] else found.end(1)
        return policy[:end] + addition + policy[end:]
    pair = b'"protectedPaths": [' + entry + b"]"
    return _OBJECT.sub(
        lambda start: b"{" + start[1] + pair + (b"" if start[2] else b",") + start[1] + start[2],
        policy,
        count=1,
    )
