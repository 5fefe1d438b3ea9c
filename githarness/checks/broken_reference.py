"""`broken-reference`: code that still uses a definition as it was before the change."""

from collections.abc import Iterator, Sequence

from githarness.context.stale_uses import Affected, Confidence, stale_uses_of
from githarness.context.syntax import language_of
from githarness.file_kinds import is_test_or_example
from githarness.findings import Excerpt, Finding, finding_id
from githarness.git.change import Change, FileChange
from githarness.secrets import mask

MAX_PER_DEFINITION = 10


def check_broken_references(change: Change, files: Sequence[FileChange]) -> Iterator[Finding]:
    stale_uses = stale_uses_of(change)
    references = stale_uses.references
    findings: dict[tuple[str, int], Finding] = {}
    with references.lock:
        references.prepare(files, with_edited=False)
        for broken in (definition for file in files for definition in references.broken(file)):
            stale = [
                affected
                for affected in stale_uses.affected(broken)
                if affected.confidence <= Confidence.DEDUCED
            ]
            # A stale import is not reported when a use in the same file is.
            used_in = {affected.source for affected in stale if not affected.use.is_import}
            reported = [
                affected for affected in stale if not affected.use.is_import or affected.source not in used_in
            ]
            for affected in reported[:MAX_PER_DEFINITION]:
                findings.setdefault((affected.source.path, affected.use.line), _finding(affected))
    yield from findings.values()


def _finding(stale: Affected) -> Finding:
    broken, path, line = stale.broken, stale.source.path, stale.use.line
    name, lines = broken.old.title, stale.source.version.lines
    if stale.problem:
        title = f"`{name}` is still called with its old parameters"
        detail = f"The change alters `{name}` in {broken.path}. This call {stale.problem}. Update the call."
    else:
        title = f"`{name}` is still used, but no longer exists"
        detail = (
            f"The change removes or renames `{name}` in {broken.path}. Update this use, or keep the old name."
        )
    if stale.confidence == Confidence.DEDUCED:
        detail += " The receiver's type is not declared, but nothing else in the project fits this call."
    # JavaScript runs a call with the wrong number of arguments.
    may_run = stale.confidence == Confidence.DEDUCED or (stale.problem and language_of(path) == "javascript")
    is_secondary = is_test_or_example(path) or any(
        definition.name in ("<tests", "<test") for definition in stale.source.outline.around(line)
    )
    return Finding(
        id=finding_id("broken-reference", path, f"{name} {lines[line - 1]}"),
        rule="broken-reference",
        severity="major" if may_run or is_secondary else "critical",
        path=path,
        line=line,
        end_line=line,
        title=mask(title),
        detail=mask(detail),
        excerpt=Excerpt.of(lines, line, line),
    )
