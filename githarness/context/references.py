"""Who uses the definitions that a change touches. The check and the engine share this work."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from posixpath import basename, commonprefix, dirname, splitext
from threading import RLock
from typing import NamedTuple

from githarness.context.contracts import Broken, broken_in, called_as, is_distinctive
from githarness.context.languages import extensions_of, family_of, is_foreign, is_test_or_example
from githarness.context.outline import Definition
from githarness.context.parameters import mismatch
from githarness.context.resolution import Answer, Resolver, Target
from githarness.context.sources import Snapshot, Source
from githarness.context.uses import Use
from githarness.git.change import Change, FileChange
from githarness.git.search import files_mentioning

FILES_PER_BROKEN_NAME = 30
_FILES_READ_PER_NAME = 200
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]{0,79}", re.ASCII)


class Doubt(IntEnum):
    STALE = 0  # it resolved to the definition, and now fails
    DEDUCED = 1  # the receiver's type is not written down, but no other definition could be meant
    LIKELY = 2  # it resolved and may behave differently, or it would fail if it resolved
    POSSIBLE = 3
    REMOTE = 4


class Affected(NamedTuple):
    broken: Broken
    source: Source
    use: Use
    doubt: Doubt
    problem: str | None = None  # what is wrong with its arguments


class References:
    """Hold `lock` while using it."""

    def __init__(self, change: Change) -> None:
        self.change, self.lock = change, RLock()
        shared: dict[tuple[str, str], Source] = {}
        self.base, self.head = Snapshot(change, change.base, shared), Snapshot(change, change.head, shared)
        self.before, self.after = (
            Resolver(self.base, self._known_paths),
            Resolver(self.head, self._known_paths),
        )
        self._mentions: dict[str, set[str]] = {}
        self._searched: set[tuple[str, str]] = set()
        self._broken: dict[FileChange, list[Broken]] = {}
        self._affected: dict[Broken, list[Affected]] = {}

    def search(self, wanted: Iterable[tuple[str, str]]) -> None:
        """One search for all these names, each given with a path of the language to look in."""
        fresh = [(name, path) for name, path in wanted if (name, family_of(path)) not in self._searched]
        if not (fresh := [(name, path) for name, path in fresh if _IDENTIFIER.fullmatch(name)]):
            return
        families = {family_of(path) for _, path in fresh}
        extensions = [each for family in sorted(families) for each in extensions_of(family)]
        names, near = {name for name, _ in fresh}, {dirname(path) for _, path in fresh}
        for name, paths in files_mentioning(self.change, names, extensions, near).items():
            self._mentions.setdefault(name, set()).update(paths)
        self._searched.update((name, family) for name in names for family in families)

    def mentioning(self, name: str, near: str, clue: str = "") -> list[Source]:
        """Likeliest first: files that also hold the `clue`, then product code, then the nearest."""
        self.search([(name, near)])
        family, folders = family_of(near), near.split("/")
        paths = [
            path
            for path in self._mentions.get(name, ())
            if family_of(path) == family and not is_foreign(path)
        ]
        paths.sort(key=lambda path: (-len(commonprefix([path.split("/"), folders])), path.count("/"), path))
        sources = [each for each in self.head.sources(paths[:_FILES_READ_PER_NAME]) if each.is_handwritten]
        return sorted(
            sources,
            key=lambda each: (each.path != near and not each.mentions(clue), is_test_or_example(each.path)),
        )

    def broken(self, file: FileChange) -> list[Broken]:
        if file not in self._broken:
            self._broken[file] = list(broken_in(file, self.base, self.head))
        return self._broken[file]

    def affected(self, broken: Broken) -> list[Affected]:
        if broken not in self._affected:
            sources = self.mentioning(broken.name, broken.path, clue_to(broken.path, broken.old))
            self._affected[broken] = [
                Affected(broken, source, use, *verdict)
                for source in sources[:FILES_PER_BROKEN_NAME]
                for name in _spellings(source, broken.name)
                for use in source.uses(name)
                if not use.is_binding and not use.is_local and (verdict := self._judge(broken, source, use))
            ]
        return self._affected[broken]

    def _known_paths(self, name: str) -> Sequence[str]:
        """Where members may be added to a type that is defined elsewhere."""
        changed = (
            file.paths[-1]
            for file, all_of in self._broken.items()
            if any(each.name == name for each in all_of)
        )
        mentions = (
            self._mentions.get(name, set())
            if any(each.name == name for all_of in self._broken.values() for each in all_of)
            else set()
        )
        return [
            path for path in (*changed, *sorted(mentions)[:FILES_PER_BROKEN_NAME]) if path.endswith(".rs")
        ]

    def _judge(self, broken: Broken, source: Source, use: Use) -> tuple[Doubt, str | None] | None:
        if broken.new and (use.is_import or (not use.arguments and use.chain)):
            return None
        was, now = (self._resolve(resolver, source, use, broken) for resolver in (self.before, self.after))
        if not was:
            if now or was == []:
                return None
            return self._deduce(broken, source, use) or _unresolved(broken, source, use)
        if Target(broken.path, broken.old) not in was:
            return _unresolved(broken, source, use) if _is_abstract(self.base, was) else None
        start = source.uses(use.chain[0]) if use.chain and source.family == "python" else []
        if now is None or use.is_guarded or any(each.is_import and each.is_guarded for each in start):
            return Doubt.LIKELY, None
        if not now:
            return Doubt.LIKELY if self._may_be_supplied(broken, source, use) else Doubt.STALE, None
        problem = self._problem(self.after, source, use, now)
        if problem and not self._problem(self.before, source, use, was):
            return Doubt.STALE, problem
        if not broken.new:
            return None
        return Doubt.LIKELY if problem or _shifts(broken, use) else Doubt.POSSIBLE, None

    def _deduce(self, broken: Broken, source: Source, use: Use) -> tuple[Doubt, str | None] | None:
        """By elimination: a method with a name of its own, which nothing in the project can now answer."""
        old, holder = broken.old, self.base.source(broken.path)
        if not (holder and old.owner and use.is_member and use.arguments and is_distinctive(use.name)):
            return None
        if old.parameters is None or mismatch(old.parameters, use.arguments) or use.is_guarded:
            return None
        if not _suggests(source, use, broken) or self.after.leaves_project(source, use):
            return None
        # A wrapper or an override takes its name from another project, which may be what is called here.
        if any(each.arguments and each.line in old.lines for each in holder.uses(use.name)):
            return None
        if any(
            self.before.inherits_unseen(Target(holder.path, each))
            for each in holder.outline.named(old.owner)
            if each.bases
        ):
            return None
        if any(each.bases for each in holder.outline.around(old.line) if each.name.startswith("<")):
            return None
        others = self.mentioning(use.name, broken.path)
        if len(others) > FILES_PER_BROKEN_NAME or len(others) < len(self._mentions[use.name]):
            return None
        problem = None
        for other in others:
            defined = other.outline.named(use.name)
            if any(
                each.is_binding and all(each.line != one.line for one in defined)
                for each in other.uses(use.name)
            ):
                return None
            for each in defined:
                if each.parameters is None or not (problem := mismatch(each.parameters, use.arguments)):
                    return None
        return Doubt.DEDUCED, problem

    def _resolve(self, resolver: Resolver, source: Source, use: Use, broken: Broken) -> Answer:
        found = resolver.resolve(source, use)
        return (
            resolver.callable(found) if found and use.arguments and broken.name == broken.old.owner else found
        )

    def _problem(self, resolver: Resolver, source: Source, use: Use, targets: list[Target]) -> str | None:
        """None if any overload accepts the call, or may."""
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
        """By a subclass, by assignment from outside, or in C by any file that is linked in."""
        is_c = source.family == "c"
        # A stand-in for a library's function may have given way to the real one.
        if is_c and not broken.old.owner and _adds_include(broken.file):
            return True
        if not is_c and not (broken.old.owner and source.family in ("python", "javascript")):
            return False
        for other in self.mentioning(use.name, broken.path)[:FILES_PER_BROKEN_NAME]:
            for each in other.outline.named(use.name):
                bases = (base for holder in other.outline.named(each.owner) for base in holder.bases)
                if (is_c and each.owner == broken.old.owner) or any(
                    broken.old.owner in base for base in bases
                ):
                    return True
            if not is_c and any(each.is_binding and each.is_member for each in other.uses(use.name)):
                return True
        return False


@lru_cache(maxsize=1)
def references_of(change: Change) -> References:
    return References(change)


def clue_to(path: str, definition: Definition) -> str:
    """A word that the users of a definition are likely to hold as well."""
    stem = splitext(basename(path))[0]
    is_folder = stem in ("__init__", "index", "mod") or path.endswith(".go")
    return definition.owner or (basename(dirname(path)) if is_folder else stem)


def names_to_search(references: References, files: Iterable[FileChange]) -> Iterator[tuple[str, str]]:
    return ((each.name, each.path) for file in files for each in references.broken(file))


def _is_abstract(tree: Snapshot, targets: list[Target]) -> bool:
    """Whether a call to this may end in an implementation elsewhere."""
    source, definition = tree.source(targets[0].path), targets[0].definition
    return bool(
        source
        and definition
        and any(
            each.kind == "interface" or each.bases or source.family == "python"
            for each in source.outline.named(definition.owner)
        )
    )


def _unresolved(broken: Broken, source: Source, use: Use) -> tuple[Doubt, None] | None:
    old, new = broken.old, broken.new
    is_related = source.mentions(clue_to(broken.path, old)) or dirname(source.path) == dirname(broken.path)
    if use.is_import and not is_related:
        return None
    if use.arguments and old.parameters is not None:
        if mismatch(old.parameters, use.arguments):
            return (Doubt.REMOTE, None) if is_related else None
        if (
            new
            and new.parameters is not None
            and not mismatch(new.parameters, use.arguments)
            and not _shifts(broken, use)
        ):
            return Doubt.POSSIBLE if is_related and is_distinctive(use.name) else Doubt.REMOTE, None
    if is_distinctive(called_as(old)):
        return Doubt.LIKELY, None
    return Doubt.POSSIBLE if is_related and use.arguments else Doubt.REMOTE, None


def _spellings(source: Source, name: str) -> list[str]:
    return sorted(
        {name, *(each.alias for each in source.outline.imports if each.name == name)} - {"default", "_"}
    )


def _adds_include(file: FileChange) -> bool:
    old, new = (
        set(re.findall(rb"#include *<.+>", each.data if each else b"")) for each in (file.old, file.new)
    )
    return bool(new - old)


def _suggests(source: Source, use: Use, broken: Broken) -> bool:
    """Whether the calling code shows that it deals with the method's type."""
    owner = broken.old.owner
    if source.mentions(owner) or (source.family == "go" and dirname(source.path) == dirname(broken.path)):
        return True
    before = source.data.split(b"\n")[use.line - 1].partition(use.name.encode())[0]
    return any(
        word.lower().rstrip(b"s") in owner.lower().encode()
        for word in re.findall(rb"[A-Za-z][a-z]{3,}", before.split()[-1] if before.split() else b"")
    )


def _shifts(broken: Broken, use: Use) -> bool:
    """Whether an argument now lands in another of the parameters."""
    old, new = (
        [each.name for each in one.parameters or ()] if one else [] for one in (broken.old, broken.new)
    )
    given = old[: use.arguments.positional] if use.arguments else []
    return given != new[: len(given)]
