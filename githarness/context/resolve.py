"""What a name refers to in one tree.

An answer is a list of targets; an empty list when the name surely has no meaning there; None when it cannot be told.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from posixpath import basename, dirname, join, normpath
from typing import NamedTuple

from githarness.context.outline import Definition, Import
from githarness.context.sources import Snapshot, Source
from githarness.context.uses import Use
from githarness.languages import language_for
from githarness.languages.base import SELF
from githarness.languages.nodes import CALL, Chain
from githarness.text import decode


class Resolved(NamedTuple):
    path: str
    definition: Definition | None = None  # None for a module


Resolution = list[Resolved] | None

_MAX_FILES_READ = 300
_MAX_DEPTH = 24
# Code that can add names at run time, to a module and to a type.
_OPEN_MODULE = re.compile(
    rb"(?m)^def __getattr__|globals\(\)(\[[^\n]*\] *=[^=]|\.update)|sys\.modules\[__name__\]"
    rb"|include!|Object\.assign\((module\.)?exports"
)
_OPEN_TYPE = re.compile(
    rb"setattr\((self|cls)|__dict__\.update|Object\.assign\((this|\w+\.prototype)|import lombok"
)
# What every object has, or a derive or blanket implementation may supply.
_UNIVERSAL = re.compile(
    r"__\w+__|toString|valueOf|equals|hashCode|clone|default|fmt|eq|cmp|hash|(try_)?(from|into)|to_string|to_owned"
)


class Resolver:
    def __init__(
        self, tree: Snapshot, base: Snapshot, paths_mentioning: Callable[[str], Sequence[str]]
    ) -> None:
        self.tree, self._base, self._paths_mentioning = tree, base, paths_mentioning
        self._answers: dict[tuple[object, ...], Resolution] = {}
        self._depth = 0

    def resolve(self, source: Source, use: Use) -> Resolution:
        """What a use refers to. `source` supplies the imports, and may belong to another tree."""
        if use.is_import:
            imports = [entry for entry in source.outline.imports_on(use.line) if entry.name == use.name]
            is_unambiguous = len({entry.module for entry in imports}) == 1
            return self._imported(source, imports[0]) if is_unambiguous else None
        return self._follow(source, use.chain, use.line, use.owner)

    def callable(self, targets: list[Resolved]) -> Resolution:
        """What a call runs: for a class, its constructor."""
        first = targets[0].definition
        if not first or not first.is_type:
            return targets
        name = language_for(targets[0].path).constructor_name(first.name)
        return self.member(targets[0], name) or None

    def is_through_type(self, source: Source, use: Use) -> bool:
        """Whether it is `Type.method(instance)`, which passes the receiver as an argument."""
        if len(use.chain) < 2 or use.chain[-2] == CALL:
            return False
        left = self._follow(source, use.chain[:-1], use.line, use.owner)
        return bool(left and left[0].definition and left[0].definition.is_type)

    def leaves_project(self, source: Source, use: Use) -> bool:
        """Whether the receiver was made by, or is declared as, something that is not found in this tree."""
        if use.chain and not self._follow(source, use.chain[:1], use.line, use.owner):
            return True
        left = self._follow(source, use.chain[:-1], use.line, use.owner)
        path, definition = left[0] if left else ("", None)
        holder = self.tree.source(path)
        if not holder or not definition or not definition.type:
            return False
        return not self._follow(holder, definition.type[:1], definition.line, definition.owner)

    def inherits_unseen(self, target: Resolved) -> bool:
        """Whether a type has a base outside this tree, which may have any member."""
        return self.member(target, "<none>") is None

    def member(self, target: Resolved, name: str) -> Resolution:
        return self._once(("member", target, name), lambda: self._member(target, name))

    def _once(self, key: tuple[object, ...], find: Callable[[], Resolution]) -> Resolution:
        """Remember an answer, and stop at cycles and very long searches."""
        if key not in self._answers and self._depth < _MAX_DEPTH:
            self._answers[key] = None  # the answer that a cycle gets
            self._depth += 1
            self._answers[key] = find()
            self._depth -= 1
        return self._answers.get(key)

    def _follow(self, source: Source, chain: Chain, line: int, owner: str = "") -> Resolution:
        names = [name for name in chain if name != CALL]
        if not names:
            return None
        while source.family == "c" and names[1:] and self._is_namespace(source, names[0]):
            del names[0]
        found = self._declared_module(source.path, names[0]) if names[1:] and chain[1] != CALL else None
        found = found or self._visible(source, owner if names[0] == "Self" else names[0], line, owner)
        is_called = [after == CALL for name, after in pairwise((*chain, "")) if name != CALL]
        for position, name in enumerate(names[1:], 2):
            if found and source.family in ("rust", "java"):
                found = _field_or_method(found, is_called[position - 2])
            # Overloads and platform variants may differ.
            if not found or len({target.definition.type for target in found if target.definition}) > 1:
                return None
            # In Rust a module and a function may share a name.
            is_path = position < len(names) and not found[0].definition
            found = (is_path and self._declared_module(found[0].path, name)) or self.member(found[0], name)
        return found

    def _is_namespace(self, source: Source, name: str) -> bool:
        """Whether the file or one of its headers opens this C++ namespace. Outlines omit namespaces."""
        files = [source, *self.tree.sources(self._headers(source))]
        return name != "std" and any(file.mentions(f"namespace {name} ") for file in files)

    def _declared_module(self, path: str, name: str) -> Resolution:
        source = self.tree.source(path) if path.endswith(".rs") else None
        if not source or not source.mentions(f"mod {name};"):
            return None
        moved = re.findall(
            rb'#\[path = "(.+)"\]\s*(?:#.*\s*)*(?:pub\S* )?mod %b;' % re.escape(name.encode()), source.data
        )
        if moved:
            return _module(normpath(join(dirname(path), decode(moved[0]))))
        return _module(self.tree.submodule(path, name))

    def _visible(self, source: Source, name: str, line: int, owner: str) -> Resolution:
        """What a bare name means on a line, looking from the innermost scope outwards."""
        family, is_certain = source.family, True
        if family in ("java", "c") and owner and owner != name:
            holder = self._visible(source, owner, line, "")
            members = self.member(holder[0], name) if holder else None
            if members:
                return members
            is_certain = members is not None
        local = [entry for entry in source.outline.imports_on(line) if entry.first and entry.alias == name]
        if local:
            return self._imported(source, local[0]) if len(set(local)) == 1 else None
        if family == "java" and (types := [found for found in source.outline.named(name) if found.is_type]):
            return [Resolved(source.path, definition) for definition in types]
        if family == "rust":
            if name in ("crate", "super", "self"):
                return _module(self.tree.locate(source.path, name))
            for block in source.outline.around(line):
                is_module = block.is_block and block.name[1:].islower()
                if is_module and (inner := self._defined(source.path, name, block.name[1:])):
                    return inner
        found = self._at_top(source, name)
        if not found and (folders := source.language.package_folders(dirname(source.path))):
            nearby = [target for folder in folders for target in self._in_package(folder, name, source) or ()]
            found = nearby or found
        if not found and family == "rust" and (crate := self.tree.locate(source.path, name)):
            return _module(crate)
        return found or (found if is_certain and name not in source.language.built_ins else None)

    def _defined(self, path: str, name: str, owner: str) -> list[Resolved]:
        source = self.tree.source(path)
        found = source.outline.named(name, owner) if source and source.mentions(name) else ()
        return [Resolved(path, definition) for definition in found]

    def _at_top(self, source: Source, name: str) -> Resolution:
        return self._once(("top", source, name), lambda: self._find_at_top(source, name))

    def _find_at_top(self, source: Source, name: str) -> Resolution:
        own = self._defined(source.path, name, "")
        if source.family == "c":
            declared = (target for path in self._headers(source) for target in self._defined(path, name, ""))
            return [*own, *declared]
        imports = source.outline.imports_on(0)
        if named := list(dict.fromkeys(entry for entry in imports if entry.alias == name)):
            if own:
                return own if source.family != "python" else None
            # Rust chooses among several by `cfg`, and each must work. Elsewhere one is a fallback.
            return self._imported(source, named[0]) if len(named) == 1 or source.family == "rust" else None
        if own:
            return own
        if module := self._declared_module(source.path, name):
            return module
        wildcards = (entry._replace(name=name) for entry in imports if entry.alias == "*")
        found = _first_of(self._imported(source, entry) for entry in wildcards)
        if found == [] and source.family == "python":
            found = _module(self.tree.submodule(source.path, name)) or found
        return None if found == [] and self._may_bind(source.path, name) else found

    def _headers(self, source: Source) -> list[str]:
        pending, seen = [source], {source.path: None}
        for includer in pending:
            for include in includer.outline.imports:
                path = self.tree.locate(includer.path, include.module)
                if path and path not in seen and len(seen) < _MAX_DEPTH:
                    seen[path] = None
                    pending += self.tree.sources([path])
        return list(seen)[1:]

    def _may_bind(self, path: str, name: str, is_member: bool = False) -> bool:
        """Whether the file may give the name a meaning in a way that outlines do not show."""
        source = self.tree.source(path)
        if source is None:
            return False
        if (_OPEN_TYPE if is_member else _OPEN_MODULE).search(source.data) or not source.data:
            return bool(source.version.size)
        if not source.mentions(name):
            return False
        if source.root and source.root.has_error and not source.language.has_preprocessor:
            return True
        outlined = {definition.line for definition in source.outline.named(name)}
        return any(
            (use.is_binding and use.line not in outlined and (use.is_member or not use.is_local or is_member))
            or (not use.chain and not use.is_member and not use.is_local)
            for use in source.uses(name)
        )

    def _imported(self, source: Source, binding: Import) -> Resolution:
        if binding.module == SELF:
            return self._at_top(source, binding.name)
        if source.family == "rust":
            chain = (*binding.module.split("::"), *filter(None, [binding.name]))
            found = self._follow(source, chain, 0)
            if found is None and chain[0] not in ("crate", "self", "super"):
                # In the 2015 edition, a path starts at the crate's root without saying so.
                return self._follow(source, ("crate", *chain), 0) or None
            return found
        path = self.tree.locate(source.path, binding.module)
        if path is None:
            return [] if self._was_deleted(source, binding) else None
        if source.family == "java" and path.endswith(".java"):
            found = self._defined(path, binding.module.rpartition(".")[2], "")
            return self.member(found[0], binding.name) if found else None
        if path == source.path and source.family == "python":
            return _module(self.tree.submodule(path, binding.name))
        return self.member(Resolved(path), binding.name) if binding.name else _module(path)

    def _was_deleted(self, source: Source, binding: Import) -> bool:
        """Whether the change deleted the module, and no installed package can supply it instead."""
        top = binding.module.partition(".")[0]
        is_own = not top or (
            source.family == "python" and top != binding.module and self.tree.locate(source.path, top)
        )
        if not (is_own and binding.name and binding.alias != "*"):
            return False
        # A module that is not found may be data, a component, or compiled from another language.
        if not (former := self._base.locate(source.path, binding.module)):
            return False
        stem = f"{basename(former).rpartition('.')[0]}."
        return not any(basename(sibling).startswith(stem) for sibling in self.tree.paths_in(dirname(former)))

    def _in_package(self, folder: str, name: str, origin: Source | None, owner: str = "") -> Resolution:
        if (origin is None or origin.family == "java") and self.tree.has(
            path := join(folder, f"{name}.java")
        ):
            return self._defined(path, name, "") or None
        paths = [path for path in self.tree.paths_in(folder) if path.endswith(".go")]
        if not (origin and origin.path.endswith("_test.go")) and not owner:
            paths = [path for path in paths if not path.endswith("_test.go")]
        found = [target for path in paths[:_MAX_FILES_READ] for target in self._defined(path, name, owner)]
        return found or (None if len(paths) > _MAX_FILES_READ else [])

    def _member(self, target: Resolved, name: str) -> Resolution:
        source, definition = self.tree.source(target.path), target.definition
        if source is None:
            return self._in_package(target.path, name, None)
        if definition is None:
            if source.family == "rust" and name == "super":
                return _module(self.tree.locate(source.path, name))
            return self._at_top(source, name)
        if not definition.is_type:
            kind = self._follow(source, definition.type, definition.line, definition.owner)
            return self.member(kind[0], name) if kind else None
        own = self._own_members(source, definition, name)
        if own and (source.family != "java" or name == definition.name):
            return own
        if source.outline.named("__getattr__", definition.name):
            return None
        found = _first_of(self._inherited(source, definition, base, name) for base in definition.bases)
        if own:  # In Java, inherited overloads count as well.
            return own + (found or [])
        if found == [] and (_UNIVERSAL.fullmatch(name) or self._may_bind(source.path, name, is_member=True)):
            return None
        if found == [] and source.family == "rust" and self._may_come_from_trait(source, definition, name):
            return None
        return found

    def _inherited(self, source: Source, heir: Definition, base: Chain, name: str) -> Resolution:
        if found := self._follow(source, base, heir.line):
            return self.member(found[0], name)
        if not (known := source.language.built_in_class(base)):
            return None
        is_hidden = any(mention.is_binding for mention in source.uses(base[0])) or any(
            entry.alias in (base[0], "*") and entry.module != "abc" for entry in source.outline.imports
        )
        return None if is_hidden or hasattr(known, name) else []

    def _own_members(self, source: Source, holder: Definition, name: str) -> list[Resolved]:
        if source.family == "go":
            return self._in_package(dirname(source.path), name, source, holder.name) or []
        found = self._defined(source.path, name, holder.name)
        if source.family == "rust" and not found:
            for other in self.tree.sources(self._paths_mentioning(name)):
                members = self._defined(other.path, name, holder.name) if other.mentions(holder.name) else []
                if members and self._at_top(other, holder.name) in (None, [Resolved(source.path, holder)]):
                    found += members
        return found

    def _may_come_from_trait(self, source: Source, holder: Definition, name: str) -> bool:
        traits = {
            base[-2] for block in source.outline.named(f"<{holder.name}") for base in block.bases if base
        }
        if traits & {"Deref", "Iterator", "Future", "Stream", "Read", "Write"}:
            return True
        return any(
            kind.kind == "interface"
            for other in self.tree.sources(self._paths_mentioning(name))
            for namesake in other.outline.named(name)
            for kind in other.outline.named(namesake.owner)
        )


def _field_or_method(found: list[Resolved], is_called: bool) -> list[Resolved]:
    """Tell apart a field and a method of the same name by whether it is called."""
    other = "value" if is_called else "function"
    return [target for target in found if not target.definition or target.definition.kind != other] or found


def _module(path: str | None) -> Resolution:
    return None if path is None else [Resolved(path)]


def _first_of(answers: Iterable[Resolution]) -> Resolution:
    result: Resolution = []
    for answer in answers:
        if answer:
            return answer
        if answer is None:
            result = None
    return result
