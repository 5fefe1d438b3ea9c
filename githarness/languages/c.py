"""C and C++."""

from collections.abc import Iterator
from posixpath import join, normpath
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
from githarness.languages.nodes import declared, field, parts, text

if TYPE_CHECKING:
    from tree_sitter import Node


class C(Language):
    family = "c"
    grammars = {"c": (".c",), "cpp": (".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx")}
    import_keywords = ("#include",)
    signature_start = (
        NOT_A_STATEMENT
        + rb"\s*(?:[\w<>:,*&]+ +)+[*&]*[\w:]+ *\(|[\w:]+\(|\s*(?:class|struct|typedef|# *define) "
    )
    has_preprocessor = True

    functions = words("function_definition")
    types = words("class_specifier struct_specifier")
    values = words(
        "alias_declaration assignment_expression declaration field_declaration preproc_def "
        "preproc_function_def type_definition"
    )
    wrappers = words(
        "declaration_list else_clause expression_statement field_declaration_list if_statement "
        "linkage_specification namespace_definition preproc_elif preproc_else preproc_if preproc_ifdef "
        "template_declaration try_statement"
    )
    heritage = words("base_class_clause")
    not_bases = words("access_specifier")
    member_access = {
        "field_expression": ("value argument", "field"),
        "qualified_identifier": ("scope", "name"),
    }
    calls = {"call_expression": "function", "new_expression": "constructor type"}
    transparent = words("parenthesized_expression unary_expression")
    function_scopes = words("function_definition lambda_expression")
    block_scopes = words("catch_clause compound_statement for_statement if_statement")
    not_binding = words("attribute binary_expression")
    labels = words("break_statement continue_statement goto_statement labeled_statement namespace_definition")

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        yield "*", text(field(node, "path"))[1:-1], ""

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        nearby = (
            normpath(join(folder, inner, module))
            for folder in folders_above(origin)
            for inner in ("", "include", "src")
        )
        changed = (path for path in tree.changed_paths if path.endswith(f"/{module}"))
        return first_existing(tree, nearby) or first_existing(tree, changed)

    def declares_function(self, node: "Node") -> bool:
        return node.type != "type_definition" and _function_declarator(node) is not None

    def function_header(self, node: "Node") -> "tuple[Node | None, Node | None]":
        declarator = _function_declarator(node)
        return (declared(declarator), field(declarator, "parameters")) if declarator else (None, None)


def _function_declarator(node: "Node") -> "Node | None":
    inner = field(node, "declarator")
    while inner and inner.type in ("pointer_declarator", "reference_declarator"):
        inner = parts(inner)[-1]
    if inner is None or inner.type != "function_declarator":
        return None
    return None if parts(inner)[0].type == "parenthesized_declarator" else inner
