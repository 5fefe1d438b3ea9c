"""Whether a use of a broken definition now fails. The check and the choice of context share this work."""

import re
from enum import IntEnum
from functools import lru_cache
from posixpath import dirname
from typing import NamedTuple

from githarness.context.references import FILES_PER_BROKEN_NAME, Broken, References, clue_to, is_distinctive
from githarness.context.resolve import Resolution, Resolved, Resolver
from githarness.context.sources import Snapshot, Source
from githarness.context.uses import Use, mismatch
from githarness.git.change import Change, FileChange

_SILENCED = re.compile(
    rb"type: ignore\[[^]]*(call-arg|attr-defined)|@ts-(expect-error|ignore)|[rR]aises\((Type|Attribute)Error"
)


class Confidence(IntEnum):
    STALE = 0  # it resolved to the definition, and now fails
    DEDUCED = 1  # the receiver's type is not written down, but no other definition could be meant
    LIKELY = 2  # it resolved and may behave differently, or it would fail if it resolved
    POSSIBLE = 3
    REMOTE = 4


class Affected(NamedTuple):
    broken: Broken
    source: Source
    use: Use
    confidence: Confidence
    problem: str | None = None  # what is wrong with its arguments


class StaleUses:
    def __init__(self, references: References) -> None:
        self.references = references
        self._affected: dict[Broken, list[Affected]] = {}

    def affected(self, broken: Broken) -> list[Affected]:
        if broken not in self._affected:
            sources = self.references.mentioning(broken.name, broken.path, clue_to(broken.path, broken.old))
            self._affected[broken] = [
                Affected(broken, source, use, *judged)
                for source in sources[:FILES_PER_BROKEN_NAME]
                for name in _spellings(source, broken.name)
                for use in source.uses(name)
                if not use.is_binding and not use.is_local and (judged := self._judge(broken, source, use))
            ]
        return self._affected[broken]

    def _judge(self, broken: Broken, source: Source, use: Use) -> tuple[Confidence, str | None] | None:
        if broken.new and (use.is_import or (not use.arguments and use.chain)):
            return None
        was, now = (
            self._resolve(resolver, source, use, broken)
            for resolver in (self.references.before, self.references.after)
        )
        if not was:
            if now or was == []:
                return None
            return self._deduce(broken, source, use) or _unresolved(broken, source, use)
        if Resolved(broken.path, broken.old) not in was:
            return _unresolved(broken, source, use) if _is_abstract(self.references.base, was) else None
        start = source.uses(use.chain[0]) if use.chain and source.family == "python" else []
        # Silencing a type checker does not excuse an import, which fails when it runs.
        is_lost_import = now == [] and source.path != broken.path and not (use.is_member or use.is_import)
        if (
            now is None
            or (use.is_guarded if is_lost_import else _is_deliberate(source, use))
            or any(mention.is_import and mention.is_guarded for mention in start)
        ):
            return Confidence.LIKELY, None
        if not now:
            return Confidence.LIKELY if self._may_be_supplied(broken, source, use) else Confidence.STALE, None
        problem = self._problem(self.references.after, source, use, now)
        if problem and not self._problem(self.references.before, source, use, was):
            return Confidence.STALE, problem
        if not broken.new:
            return None
        return Confidence.LIKELY if problem or _shifts(broken, use) else Confidence.POSSIBLE, None

    def _deduce(self, broken: Broken, source: Source, use: Use) -> tuple[Confidence, str | None] | None:
        """Judge a call on an unknown receiver: it is stale if no method of that rare name now accepts it."""
        old, holder = broken.old, self.references.base.source(broken.path)
        if not (holder and old.owner and use.is_member and use.arguments and is_distinctive(use.name)):
            return None
        if old.parameters is None or mismatch(old.parameters, use.arguments) or _is_deliberate(source, use):
            return None
        if not _suggests(source, use, broken) or self.references.after.leaves_project(source, use):
            return None
        # A wrapper or an override takes its name from another project, which may be what is called here.
        if any(mention.arguments and mention.line in old.lines for mention in holder.uses(use.name)):
            return None
        if any(
            self.references.before.inherits_unseen(Resolved(holder.path, owner_type))
            for owner_type in holder.outline.named(old.owner)
            if owner_type.bases
        ):
            return None
        if any(block.is_block and block.bases for block in holder.outline.around(old.line)):
            return None
        others = self.references.mentioning(use.name, broken.path)
        if len(others) > FILES_PER_BROKEN_NAME or len(others) < self.references.count_mentioning(use.name):
            return None
        problem = None
        for other in others:
            defined = other.outline.named(use.name)
            lines = {definition.line for definition in defined}
            if any(mention.is_binding and mention.line not in lines for mention in other.uses(use.name)):
                return None
            for parameters in (definition.parameters for definition in defined):
                if parameters is None or not (problem := mismatch(parameters, use.arguments)):
                    return None
        return Confidence.DEDUCED, problem

    def _resolve(self, resolver: Resolver, source: Source, use: Use, broken: Broken) -> Resolution:
        found = resolver.resolve(source, use)
        return (
            resolver.callable(found) if found and use.arguments and broken.name == broken.old.owner else found
        )

    def _problem(self, resolver: Resolver, source: Source, use: Use, targets: list[Resolved]) -> str | None:
        """What is wrong with a call's arguments. None if any overload accepts them, or may."""
        problem = None
        for _, definition in targets:
            if not use.arguments or not definition or definition.parameters is None:
                return None
            receiver = (
                definition.takes_self
                and definition.name == use.name
                and resolver.is_through_type(source, use)
            )
            arguments = use.arguments._replace(positional=max(0, use.arguments.positional - receiver))
            if not (problem := mismatch(definition.parameters, arguments)):
                return None
        return problem

    def _may_be_supplied(self, broken: Broken, source: Source, use: Use) -> bool:
        """Whether a subclass, an assignment from outside, or in C any linked file may still supply the name."""
        is_c = source.family == "c"
        # `const expect = chai.expect` may have given way to a global.
        if (
            source.family == "javascript"
            and source.path == broken.path
            and broken.old.type[-1:] == (use.name,)
        ):
            return True
        # A stand-in for a library's function may have given way to the real one.
        if is_c and not broken.old.owner and _adds_include(broken.file):
            return True
        if not is_c and not (broken.old.owner and source.family in ("python", "javascript")):
            return False
        for other in self.references.mentioning(use.name, broken.path)[:FILES_PER_BROKEN_NAME]:
            # Macros can hide from the grammar a declaration that has only moved.
            file = self.references.change.by_path.get(other.path)
            if (
                is_c
                and file
                and other is not source
                and any(mention.line in file.added_lines for mention in other.uses(use.name))
            ):
                return True
            for namesake in other.outline.named(use.name):
                bases = (base for holder in other.outline.named(namesake.owner) for base in holder.bases)
                if (is_c and namesake.owner == broken.old.owner) or any(
                    broken.old.owner in base for base in bases
                ):
                    return True
            if not is_c and any(mention.is_binding and mention.is_member for mention in other.uses(use.name)):
                return True
        return False


@lru_cache(maxsize=1)
def stale_uses_of(change: Change) -> StaleUses:
    return StaleUses(References(change))


def _is_abstract(tree: Snapshot, targets: list[Resolved]) -> bool:
    """Whether a call to this may end in an implementation elsewhere."""
    source, definition = tree.source(targets[0].path), targets[0].definition
    return bool(
        source
        and definition
        and any(
            owner_type.kind == "interface" or owner_type.bases or source.family == "python"
            for owner_type in source.outline.named(definition.owner)
        )
    )


def _unresolved(broken: Broken, source: Source, use: Use) -> tuple[Confidence, None] | None:
    """How likely it is that a use which could not be resolved means the broken definition."""
    old, new = broken.old, broken.new
    is_related = source.mentions(clue_to(broken.path, old)) or dirname(source.path) == dirname(broken.path)
    if use.is_import and not is_related:
        return None
    if use.arguments and old.parameters is not None:
        if mismatch(old.parameters, use.arguments):
            return (Confidence.REMOTE, None) if is_related else None
        if (
            new
            and new.parameters is not None
            and not mismatch(new.parameters, use.arguments)
            and not _shifts(broken, use)
        ):
            if is_related and is_distinctive(use.name):
                return Confidence.POSSIBLE, None
            return (Confidence.REMOTE, None) if is_related or is_distinctive(use.name) else None
    if is_distinctive(old.called_as):
        return Confidence.LIKELY, None
    return Confidence.POSSIBLE if is_related and use.arguments else Confidence.REMOTE, None


def _is_deliberate(source: Source, use: Use) -> bool:
    """Whether the author knows that the use does not fit: it is guarded, or a type checker is told to be quiet."""
    lines = source.data.split(b"\n")[max(0, use.line - 2) : use.last]
    return use.is_guarded or any(map(_SILENCED.search, lines))


def _spellings(source: Source, name: str) -> list[str]:
    aliases = (entry.alias for entry in source.outline.imports if entry.name == name)
    return sorted({name, *aliases} - {"default", "_"})


def _adds_include(file: FileChange) -> bool:
    old, new = (
        set(re.findall(rb"#include *<.+>", version.utf8 if version else b""))
        for version in (file.old, file.new)
    )
    return bool(new - old)


def _suggests(source: Source, use: Use, broken: Broken) -> bool:
    """Whether the calling code shows that it deals with the method's type."""
    owner = broken.old.owner
    if source.mentions(owner) or (source.family == "go" and dirname(source.path) == dirname(broken.path)):
        return True
    line = source.data.split(b"\n")[use.line - 1]
    receiver = b"".join(line.partition(use.name.encode())[0].split()[-1:])
    words = re.findall(rb"[A-Za-z][a-z]{3,}", receiver)
    return any(
        word.lower().rstrip(b"s") in owner.lower().encode()
        for word in words
        if word not in (b"self", b"this")
    )


def _shifts(broken: Broken, use: Use) -> bool:
    """Whether an argument now lands in another of the parameters."""
    old, new = (
        [parameter.name for parameter in side.parameters or ()] if side else []
        for side in (broken.old, broken.new)
    )
    given = old[: use.arguments.positional] if use.arguments else []
    return given != new[: len(given)]
