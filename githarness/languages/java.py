"""Java."""

import re
from collections.abc import Iterator
from posixpath import join
from typing import TYPE_CHECKING

from githarness.languages.base import (
    NOT_A_STATEMENT,
    FileTree,
    ImportedName,
    Language,
    first_existing,
    folders_above,
    words,
)
from githarness.languages.nodes import text

if TYPE_CHECKING:
    from tree_sitter import Node


class Java(Language):
    family = "java"
    grammars = {"java": (".java",)}
    import_keywords = ("import",)
    signature_start = (
        NOT_A_STATEMENT
        + rb"\s*(?:[\w<>\[\],.?@]+ +)+\w+ *\(|.*\b(?:class|interface|enum|record|static) |\s*[A-Z]\w*\("
    )
    declares_all_fields = True

    functions = words("constructor_declaration method_declaration")
    types = words("class_declaration enum_declaration record_declaration")
    interfaces = words("interface_declaration")
    values = words(
        "assignment_expression constant_declaration enum_constant field_declaration variable_declarator"
    )
    wrappers = words("block enum_body_declarations expression_statement if_statement try_statement")
    heritage = words("argument_list extends_interfaces super_interfaces superclass type_list")
    not_bases = words("type_arguments")
    member_access = {
        "field_access": ("object", "field"),
        "method_invocation": ("object", "name"),
        "scoped_identifier": ("path scope", "name"),
        "scoped_type_identifier": ("path", "name"),
    }
    calls = {"object_creation_expression": "type"}
    transparent = words("parenthesized_expression unary_expression")
    function_scopes = words("constructor_declaration lambda_expression method_declaration")
    block_scopes = words("block catch_clause enhanced_for_statement for_statement if_statement")
    import_statements = words("import_declaration")
    patterns = words("formal_parameters inferred_parameters")
    not_binding = words("binary_expression")
    labels = words(
        "break_statement continue_statement element_value_pair labeled_statement package_declaration"
    )

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        spelled = re.sub(r"^import\s+(static\s+)?|[\s;]", "", text(node))
        module, _, name = spelled.rpartition(".")
        yield name, module, "" if name == "*" else name

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        stem = module.replace(".", "/")
        roots = [
            twin.rstrip("/")
            for folder in folders_above(origin)
            for twin in self.package_folders(f"{folder}/")
        ]
        roots += [path.partition(f"/{stem}")[0] for path in tree.changed_paths if f"/{stem}" in path]
        return first_existing(tree, (join(root, stem) + ending for ending in (".java", "") for root in roots))

    def package_folders(self, folder: str) -> list[str]:
        """A package is spread over the main and the test sources."""
        return list(dict.fromkeys((folder, folder.replace("src/test/", "src/main/"))))

    def constructor_name(self, type_name: str) -> str:
        return type_name
