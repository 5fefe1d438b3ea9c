"""Finding a file's imports and re-exports, wherever they stand."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from githarness.context.nodes import (
    FUNCTIONS,
    ancestors,
    field,
    first_line,
    last_line,
    occurrences,
    parts,
    text,
)
from githarness.context.outline import Import

if TYPE_CHECKING:
    from tree_sitter import Node

Binding = tuple[str, str, str]  # alias, module, name
SELF = "<self>"  # as a module: the file gives one of its own names a second one
_MODULE = re.compile(r"[\w@$~./:<-]{1,200}>?")


def imports_in(root: "Node", family: str) -> Iterator[Import]:
    keywords, read = _READERS[family]
    for keyword in keywords:
        for token in occurrences(root, keyword):
            statement, *outer = ancestors(root, token)
            scope = next((each for each in outer if each.type in FUNCTIONS or each.type == "mod_item"), None)
            lines = (first_line(scope), last_line(scope)) if scope else (0, 0)
            for alias, module, name in read(statement):
                if scope and scope.type == "mod_item":
                    module = re.sub(r"^super\b", "self", module)
                if _MODULE.fullmatch(module):
                    yield Import(alias, module, name, *lines)
                elif family == "javascript":  # the name is bound, whatever the module is called
                    yield Import(alias, "?", name, *lines)


def _python(node: "Node") -> Iterator[Binding]:
    module = text(field(node, "module_name"))
    if any(each.type == "wildcard_import" for each in node.named_children):
        yield "*", module, ""
    for each in node.children_by_field_name("name"):
        name, alias = text(field(each, "name") or each), text(field(each, "alias"))
        if module:
            yield alias or name, module, name
        else:
            yield (alias, name, "") if alias else (name.partition(".")[0], name.partition(".")[0], "")


def _javascript(node: "Node") -> Iterator[Binding]:
    if node.type == "call_expression":
        yield from _required(node)
        return
    module = text(field(node, "source"))[1:-1] or SELF
    if node.type == "export_statement" and any(each.type == "default" for each in node.children):
        exported = field(node, "declaration value")
        if exported and (name := exported if exported.type == "identifier" else field(exported, "name")):
            yield "default", SELF, text(name)
        return
    if any(each.type == "*" for each in node.children):
        yield "*", module, ""
    clauses = [each for each in parts(node) if each.type == "import_clause"]
    for each in parts(clauses[0] if clauses else node):
        if each.type == "identifier" and clauses:
            yield text(each), module, "default"
        elif each.type in ("namespace_import", "namespace_export"):
            yield text(parts(each)[0]), module, ""
        elif each.type in ("named_imports", "export_clause"):
            for specifier in parts(each):
                original, alias = text(field(specifier, "name")), text(field(specifier, "alias"))
                if module != SELF or alias not in ("", original):
                    yield alias or original, module, original


def _required(call: "Node") -> Iterator[Binding]:
    module, holder, name = text(field(call, "arguments"))[2:-2], call.parent, ""
    if holder and holder.type == "member_expression":
        name = text(field(holder, "property"))
        holder = holder.parent
    target = field(holder, "name left") if holder else None
    if target and target.type == "object_pattern" and not name:
        for each in parts(target):
            if each.type in ("shorthand_property_identifier_pattern", "pair_pattern"):
                yield text(field(each, "value") or each), module, text(field(each, "key") or each)
    elif target and target.type == "identifier":
        yield text(target), module, name
    else:
        yield "*", module, ""


def _go(node: "Node") -> Iterator[Binding]:
    for each in parts(node):
        if each.type == "import_spec_list":
            yield from _go(each)
        elif module := text(field(each, "path"))[1:-1]:
            alias = text(field(each, "name")) or re.sub(r"/v\d+$", "", module).rpartition("/")[2]
            yield "*" if alias == "." else alias, module, ""


def _rust(node: "Node", prefix: tuple[str, ...] = ()) -> Iterator[Binding]:
    if node.type in ("use_declaration", "use_list"):
        for each in parts(node):
            if each.type != "visibility_modifier":
                yield from _rust(each, prefix)
    elif node.type == "scoped_use_list":
        yield from _rust(parts(node)[-1], (*prefix, *re.findall(r"\w+", text(field(node, "path")))))
    elif prefix or node.type in ("scoped_identifier", "use_as_clause", "use_wildcard"):
        spelled = text(field(node, "path") if node.type == "use_as_clause" else node)
        *path, name = [*prefix, *([] if spelled == "self" else re.findall(r"\w+|\*", spelled))] or [""]
        alias = text(field(node, "alias")) or name
        yield (alias, "::".join(path), "" if name == "*" else name) if path else (alias, name, "")


def _java(node: "Node") -> Iterator[Binding]:
    spelled = re.sub(r"^import\s+(static\s+)?|[\s;]", "", text(node))
    module, _, name = spelled.rpartition(".")
    yield name, module, "" if name == "*" else name


def _c(node: "Node") -> Iterator[Binding]:
    yield "*", text(field(node, "path"))[1:-1], ""


_READERS: "dict[str, tuple[tuple[str, ...], Callable[[Node], Iterator[Binding]]]]" = {
    "python": (("import",), _python),
    "javascript": (("import", "export", "require"), _javascript),
    "go": (("import",), _go),
    "rust": (("use",), _rust),
    "java": (("import",), _java),
    "c": (("#include",), _c),
}
