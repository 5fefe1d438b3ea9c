"""A pull request's diff as GitHub shows it, and the lines on which it takes comments."""

import re

MAX_FILES = 3000
MAX_PATCH_LINES = 20_000
MAX_PATCH_BYTES = 500_000
STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


def changed_files(remote, base, head):
    arguments = ("diff", "-M", "-U3", f"{base}...{head}")
    names = iter(remote.read(*arguments, "--name-status", "-z").split("\0")[:-1])
    sections = iter(re.split(r"^diff --git ", remote.read(*arguments), flags=re.MULTILINE)[1:])
    files = []
    for code in names:
        file = {"status": STATUSES[code[0]]}
        if code[0] == "R":
            file["previous_filename"] = next(names)
        file["filename"] = next(names)
        section = next(sections)
        if code == "T":  # git prints a change of type as a deletion and an addition
            section = next(sections)
        patch = section[start.start() :].removesuffix("\n") if (start := HUNK.search(section)) else ""
        added, deleted = patch.count("\n+"), patch.count("\n-")
        file |= {"additions": added, "deletions": deleted, "changes": added + deleted}
        if patch and patch.count("\n") <= MAX_PATCH_LINES and len(patch.encode()) <= MAX_PATCH_BYTES:
            file["patch"] = patch
        files.append(file)
    return files[:MAX_FILES]


def anchor_error(files, comment):
    """Why GitHub would refuse this review comment, or None."""
    file = next((each for each in files if each["filename"] == comment["path"]), None)
    if file is None:
        return "Path could not be resolved"
    side = comment.get("side", "RIGHT")
    end = _hunk(file, side, comment.get("line"))
    if end is None:
        return "Line could not be resolved"
    if "start_line" not in comment:
        return None
    start_side = comment.get("start_side", side)
    if start_side == side and comment["start_line"] >= comment["line"]:
        return "Pull request review thread start line must precede the end line."
    if _hunk(file, start_side, comment["start_line"]) != end:
        return "Pull request review thread start line must be part of the same hunk as the line."
    return None


def _hunk(file, side, line):
    for index, numbers in enumerate(HUNK.findall(file.get("patch", ""))):
        start, count = {"LEFT": numbers[:2], "RIGHT": numbers[2:]}.get(side, (0, "0"))
        if line in range(int(start), int(start) + int(count or 1)):
            return index
    return None
