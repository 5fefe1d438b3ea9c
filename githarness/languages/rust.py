"""Rust."""

import re
from collections.abc import Iterator
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING

from githarness.git.change import FileVersion
from githarness.languages.base import (
    FileTree,
    ImportedName,
    Language,
    Parameter,
    Signature,
    first_existing,
    folders_above,
    words,
)
from githarness.languages.nodes import field, parts, text

if TYPE_CHECKING:
    from tree_sitter import Node

# Macros such as `cfg_unix! { ... }` wrap ordinary items, which the grammar would read as bare tokens.
_ITEM_MACRO = re.compile(rb"(?m)^( *)((?:cfg_\w{2,}|feature|pin_project)! *)(?=\{)")


class Rust(Language):
    family = "rust"
    grammars = {"rust": (".rs",)}
    built_ins = words("drop Result Option Box Vec String size_of align_of")
    import_keywords = ("use",)
    signature_start = rb".*\b(?:fn|struct|enum|trait|type|const|static|impl) "

    functions = words("function_item function_signature_item")
    types = words("enum_item struct_item")
    interfaces = words("trait_item")
    values = words("assignment_expression const_item enum_variant field_declaration static_item type_item")
    wrappers = words(
        "block declaration_list else_clause expression_statement field_declaration_list foreign_mod_item"
    )
    member_blocks = words("impl_item mod_item")
    heritage = words("trait_bounds")
    not_bases = words("lifetime type_arguments")
    member_access = {
        "attribute": ("object", "attribute"),
        "qualified_type": ("package", "name"),
        "field_expression": ("value argument", "field"),
        "scoped_identifier": ("path scope", "name"),
        "scoped_type_identifier": ("path", "name"),
    }
    calls = {"call_expression": "function", "struct_expression": "name"}
    transparent = words("parenthesized_expression reference_expression unary_expression")
    function_scopes = words("closure_expression function_item")
    block_scopes = words("block for_expression if_expression match_arm")
    import_statements = words("use_declaration")
    patterns = words("closure_parameters parameters")
    not_binding = words("binary_expression struct_expression")
    labels = words("label lifetime")
    ordered_declarations = words("let_declaration")

    def rewrite(self, version: FileVersion) -> bytes | None:
        data, replaced = _ITEM_MACRO.subn(
            lambda found: found[1] + b"extern".ljust(len(found[2])), version.utf8
        )
        return data if replaced else None

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        # In an inline module, `super` is the file itself.
        is_inline = scope is not None and scope.type == "mod_item"
        for alias, module, name in _used(node):
            yield alias, re.sub(r"^super\b", "self", module) if is_inline else module, name

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        """`module` is only the first segment of a path, because the others may be re-exports."""
        if module == "self":
            return origin
        if module == "super":
            folder = dirname(_module_folder(origin))
            return first_existing(
                tree, (f"{folder}.rs", *(join(folder, name) for name in ("mod.rs", "lib.rs", "main.rs")))
            )
        above = list(folders_above(origin))
        if module == "crate":
            return first_existing(
                tree, (join(folder, name) for folder in above for name in ("lib.rs", "main.rs"))
            )
        spellings = (module, module.replace("_", "-"))
        folders = [*above[-2:], *(join(parent, name) for parent in ("", "crates") for name in spellings)]
        for folder in folders:
            named = re.search(r'(?m)^name\s*=\s*"(.+)"', tree.text_of(join(folder, "Cargo.toml")))
            if named and named[1] in spellings:
                return first_existing(tree, [join(folder, "src/lib.rs")])
        return None

    def submodule(self, tree: FileTree, path: str, name: str) -> str | None:
        stem = join(_module_folder(path), name)
        return first_existing(tree, (f"{stem}.rs", f"{stem}/mod.rs"))

    def signature(
        self, node: "Node", statement: "Node", parent: "Node", parameters: list[Parameter], is_method: bool
    ) -> Signature:
        takes_self = bool(parameters) and parameters[0].name == "self"
        return Signature(parameters[takes_self:], takes_self)

    def type_body(self, node: "Node") -> "Node | None":
        """A unit struct has no body, so its name stands in as a node with no members."""
        return field(node, "body name")


def _used(node: "Node", prefix: tuple[str, ...] = ()) -> Iterator[ImportedName]:
    if node.type in ("use_declaration", "use_list"):
        for child in parts(node):
            if child.type != "visibility_modifier":
                yield from _used(child, prefix)
    elif node.type == "scoped_use_list":
        yield from _used(parts(node)[-1], (*prefix, *re.findall(r"\w+", text(field(node, "path")))))
    elif prefix or node.type in ("scoped_identifier", "use_as_clause", "use_wildcard"):
        spelled = text(field(node, "path") if node.type == "use_as_clause" else node)
        *path, name = [*prefix, *([] if spelled == "self" else re.findall(r"\w+|\*", spelled))] or [""]
        alias = text(field(node, "alias")) or name
        yield (alias, "::".join(path), "" if name == "*" else name) if path else (alias, name, "")


def _module_folder(path: str) -> str:
    return dirname(path) if basename(path) in ("mod.rs", "lib.rs", "main.rs") else path.removesuffix(".rs")
