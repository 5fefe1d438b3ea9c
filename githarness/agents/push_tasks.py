"""Which agents a push gives something to do. Code decides, so an idle stage costs nothing."""

import re
from collections.abc import Iterator, Sequence

from githarness.agents.after_review import NoResult, result_of, run_agents
from githarness.context.sources import Source
from githarness.context.syntax import parse
from githarness.file_kinds import is_prose, is_source_code, is_test_or_example
from githarness.findings import Finding
from githarness.git.change import FileChange, FileVersion
from githarness.git.search import files_mentioning
from githarness.pipeline.job import Job
from githarness.pipeline.model_review import ModelReview
from githarness.pipeline.run import Run
from githarness.text import printable
from githarness.threads import in_background
from githarness.tools.visibility import Visibility

_MOST_FILES = 40  # a larger push is beyond what an agent can do in the time
_MOST_NAMED = 12
_LINES_WORTH_OPTIMIZING = 15
_NOT_CODE = re.compile(r"\s*(#(?!\[|include|define)|//|/\*|\* |\*/|$)")
_REPEATS = re.compile(r"\b(for|while|loop)\b|\.(forEach|map|filter|reduce)\(")
_DOCUMENTS = (".md", ".mdx", ".rst", ".adoc")
_HISTORY = re.compile(r"(?i)change|history|news|release")

Changed = dict[FileChange, set[str]]  # files, with the names of the definitions that change in them


def after_push(job: Job, run: Run, findings: Sequence[Finding]) -> None:
    """Run the agents that a push with these findings needs."""
    work, provable = assignments(job, run), _provable(findings)
    if work or provable:
        run_agents(job, run, work, provable)


def prove_findings(job: Job, run: Run) -> None:
    if findings := _provable(run.report.findings):
        run_agents(job, run, {}, findings)


def _provable(findings: Sequence[Finding]) -> list[Finding]:
    """The findings that are worth a test. No test can show a fault in prose."""
    in_code = (finding for finding in findings if not is_prose(finding.path))
    return [finding for finding in in_code if finding.is_worth_proving]


def assignments(job: Job, run: Run) -> dict[str, str]:
    """What to tell each agent that has work."""
    try:
        return result_of(in_background(lambda: _assign(job)), run.budget_for(job.settings, job.deadline))
    except NoResult as why:
        run.report.notes.append(f"No agent was given work: {why}.")
        return {}


def _assign(job: Job) -> dict[str, str]:
    review = ModelReview.of(job)
    files = [file for file in review.files if is_source_code(file.path)]
    code = [file for file in files if not is_test_or_example(file.path)]
    if len(code) > _MOST_FILES:
        return {}
    changed = {file: _changed_definitions(file) for file in code if _changes_code(file)}
    tasks = {
        "test_engineer": _for_tests(
            changed, [file.new for file in files if file.new and is_test_or_example(file.path)]
        ),
        "documenter": _for_documents(job, changed, review.scope),
        "optimizer": _for_speed(changed),
    }
    return {agent: task for agent, task in tasks.items() if task}


def _for_tests(changed: Changed, pushed_tests: list[FileVersion]) -> str | None:
    words = {word for test in pushed_tests for word in re.findall(r"\w+", test.text)}
    untested = [
        file.path for file, names in changed.items() if file.new and not (names & words if names else words)
    ]
    if not untested:
        return None
    return (
        f"This push changes behaviour in {_some(untested)} and no test for it. Add the tests that it lacks."
    )


def _for_documents(job: Job, changed: Changed, visibility: Visibility) -> str | None:
    task = "Correct any documentation or docstring that this push made stale. Add nothing else."
    public = {name for names in changed.values() for name in names if name[:1] != "_" and len(name) > 2}
    mentions = files_mentioning(job.change, sorted(public), _DOCUMENTS, ()) if public else {}
    pages = {path for paths in mentions.values() for path in paths}
    if current := sorted(path for path in pages if visibility.may_send(path) and not _HISTORY.search(path)):
        return f"{task} These pages mention what it changes: {_some(current)}."
    is_documented = any(is_prose(file.path) for file in job.change.files)
    return task if not is_documented and any(map(_changes_interface, changed)) else None


def _for_speed(changed: Changed) -> str | None:
    added = [
        line
        for file in changed
        for edit in file.edits
        for number in edit.new
        if not _NOT_CODE.match(line := file.latest.lines[number - 1])
    ]
    if len(added) < _LINES_WORTH_OPTIMIZING and not any(map(_REPEATS.search, added)):
        return None
    return "Say whether anything that this push adds should be faster or simpler."


def _changes_code(file: FileChange) -> bool:
    """Whether more than comments, docstrings and layout changes."""
    before, after = (list(_tokens(version)) if version else [] for version in (file.old, file.new))
    return before != after


def _tokens(version: FileVersion) -> Iterator[object]:
    """The tokens with their depth in the tree, since indentation alone can change the meaning."""
    root = parse(version)
    if root is None:
        yield from (line.strip() for line in version.lines if not _NOT_CODE.match(line))
        return
    waiting = [(0, node) for node in root.children]
    while waiting:
        depth, node = waiting.pop()
        is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
        if "comment" in node.type or (
            is_docstring and node.child_count == 1 and version.path.endswith(".py")
        ):
            continue
        if node.children and "string" not in node.type:
            waiting += [(depth + 1, child) for child in node.children]
        else:
            yield depth, node.text


def _changed_definitions(file: FileChange) -> set[str]:
    sides = [(file.old, [edit.old for edit in file.edits]), (file.new, [edit.new for edit in file.edits])]
    outlined = [(Source(version).outline, spans) for version, spans in sides if version]
    return {
        definition.name
        for outline, spans in outlined
        for span in spans
        for line in span
        for definition in outline.around(line)
    }


def _changes_interface(file: FileChange) -> bool:
    """Whether a public signature changes or goes. A new one makes no documentation stale."""
    return bool(_signatures(file.old) - _signatures(file.new))


def _signatures(version: FileVersion | None) -> set[object]:
    definitions = Source(version).outline.definitions if version else ()
    return {(found.owner, found.name, found.parameters) for found in definitions if found.name[:1] != "_"}


def _some(paths: list[str]) -> str:
    return printable(", ".join(paths[:_MOST_NAMED]))
