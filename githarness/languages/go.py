"""Go."""

import re
from collections.abc import Iterator
from posixpath import join
from typing import TYPE_CHECKING

from githarness.languages.base import FileTree, ImportedName, Language, folders_above, words
from githarness.languages.nodes import Chain, field, instance_of, parts, text

if TYPE_CHECKING:
    from tree_sitter import Node


class Go(Language):
    family = "go"
    grammars = {"go": (".go",)}
    built_ins = words("min max clear len cap copy close delete new print any")
    import_keywords = ("import",)
    signature_start = rb"(?:func|type|var|const) |\t\w+(?:\(.*\) *[\w(*\[]| +=)|\t[A-Z]\w*\("
    groups_parameters = True

    functions = words("function_declaration method_declaration method_elem")
    types = words("type_spec")
    interfaces = words("interface_type")
    values = words("const_spec field_declaration type_alias var_spec")
    wrappers = words(
        "block const_declaration expression_statement field_declaration_list if_statement type_declaration "
        "var_declaration var_spec_list"
    )
    member_access = {"selector_expression": ("operand", "field"), "qualified_type": ("package", "name")}
    calls = {"call_expression": "function", "composite_literal": "type"}
    transparent = words("parenthesized_expression unary_expression")
    function_scopes = words("func_literal function_declaration method_declaration")
    block_scopes = words("block for_statement if_statement")
    import_statements = words("import_declaration")
    patterns = words("expression_list")
    not_binding = words("binary_expression")
    labels = words("break_statement continue_statement goto_statement labeled_statement package_clause")
    ordered_declarations = words("short_var_declaration")

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        for child in parts(node):
            if child.type == "import_spec_list":
                yield from self.read_import(child, scope)
            elif module := text(field(child, "path"))[1:-1]:
                alias = text(field(child, "name")) or re.sub(r"/v\d+$", "", module).rpartition("/")[2]
                yield "*" if alias == "." else alias, module, ""

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        root = next((folder for folder in folders_above(origin) if tree.has(join(folder, "go.mod"))), "")
        named = re.search(r"(?m)^module\s+(\S+)", tree.text_of(join(root, "go.mod")))
        if not named or not f"{module}/".startswith(f"{named[1]}/"):
            return None
        folder = join(root, module[len(named[1]) + 1 :]).rstrip("/")
        return folder if tree.paths_in(folder) else None

    def package_folders(self, folder: str) -> list[str]:
        return [folder]

    def type_body(self, node: "Node") -> "Node | None":
        return field(node, "type")

    def bases(self, node: "Node") -> Iterator[Chain]:
        """The embedded types."""
        body = self.type_body(node)
        members = parts(parts(body)[0]) if body and body.type == "struct_type" else parts(body)
        return (instance_of(member) for member in members if not field(member, "name"))

    def expands_to_many(self, arguments: "Node") -> bool:
        """One call may return all the arguments of another."""
        return [argument.type for argument in parts(arguments)] == ["call_expression"]
