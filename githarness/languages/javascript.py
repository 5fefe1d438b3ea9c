"""JavaScript and TypeScript."""

import re
from collections.abc import Iterator
from posixpath import dirname, join, normpath, splitext
from typing import TYPE_CHECKING

from githarness.languages.base import (
    MODULE_NAME,
    NOT_A_STATEMENT,
    SELF,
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

_JSDOC_PARAMETER = re.compile(r"@param\s+\{([^\n]*?)\}\s+(\[?)([\w$]+)")


class JavaScript(Language):
    family = "javascript"
    grammars = {
        "javascript": (".js", ".jsx", ".mjs", ".cjs"),
        "typescript": (".ts", ".mts", ".cts"),
        "tsx": (".tsx",),
    }
    built_ins = words(
        "fetch structuredClone atob btoa escape unescape isNaN isFinite URL Promise Map Set WeakMap WeakSet "
        "Symbol Buffer URLSearchParams Event Request Response Headers Blob File FormData AbortController "
        "WebSocket TextEncoder TextDecoder crypto performance process console window document global "
        "globalThis setImmediate queueMicrotask requestAnimationFrame require "
        "describe it test expect beforeEach afterEach jest vi "
        "Omit Pick Partial Required Readonly Record Awaited NonNullable NoInfer"
    )
    import_keywords = ("import", "export", "require")
    signature_start = (
        rb".*\b(?:function|class|export|exports|interface|enum|prototype)\b|(?:const|let|var|type) |"
        + NOT_A_STATEMENT
        + rb"\s*(?:\w+ +)*[*#]?[\w$]+\??(?:<.*>)?(?: *= *(?:async *)?)?\((?:.*[{,]|.*\):.*|.*=>.*|.*\})?\s*$"
    )

    functions = words(
        "abstract_method_signature function_declaration function_signature generator_function_declaration "
        "method_definition method_signature"
    )
    function_values = words("arrow_function function_expression generator_function")
    types = words("abstract_class_declaration class_declaration enum_declaration")
    interfaces = words("interface_declaration")
    values = words(
        "assignment_expression field_definition property_signature public_field_definition "
        "type_alias_declaration variable_declarator"
    )
    wrappers = words(
        "ambient_declaration else_clause export_statement expression_statement if_statement "
        "lexical_declaration try_statement variable_declaration with_statement"
    )
    heritage = words("class_heritage extends_clause extends_type_clause implements_clause")
    not_bases = words("type_arguments")
    member_access = {"member_expression": ("object", "property")}
    calls = {"call_expression": "function", "new_expression": "constructor type"}
    transparent = words("non_null_expression parenthesized_expression unary_expression")
    function_scopes = words(
        "arrow_function function_declaration function_expression generator_function_declaration "
        "method_definition"
    )
    block_scopes = words("catch_clause for_in_statement for_statement if_statement statement_block")
    import_statements = words("export_clause import_statement")
    patterns = words("formal_parameters")
    not_binding = words("binary_expression jsx_closing_element jsx_opening_element jsx_self_closing_element")
    labels = words("break_statement continue_statement jsx_attribute labeled_statement")

    def load_grammar(self, name: str) -> object:
        if name == "javascript":
            return super().load_grammar(name)
        import tree_sitter_typescript

        return getattr(tree_sitter_typescript, f"language_{name}")()

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        for alias, module, name in _required(node) if node.type == "call_expression" else _imported(node):
            # The name is bound even if the module's name is computed or unusual.
            yield alias, module if MODULE_NAME.fullmatch(module) else "?", name

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        if module.startswith(("@/", "~/")):
            stems = [join(folder, "src", module[2:]) for folder in folders_above(origin)]
        elif module.startswith("."):
            stems = [normpath(join(dirname(origin), module))]
        else:
            return None
        endings = [*self.extensions, ".d.ts"]
        for stem in stems:
            bare, extension = splitext(stem)
            # TypeScript imports `a.ts` as `a.js`.
            exact, bare = ([stem], bare) if extension in endings else ([], stem)
            indexes = [normpath(f"{stem}/index{ending}") for ending in endings]
            if found := first_existing(tree, [*exact, *(bare + ending for ending in endings), *indexes]):
                return found
        return None

    def signature(
        self, node: "Node", statement: "Node", parent: "Node", parameters: list[Parameter], is_method: bool
    ) -> Signature:
        if any(child.type in ("get", "set") for child in node.children):
            return Signature(None)
        if node.type == "method_signature":
            return Signature(parameters)
        return Signature(_with_jsdoc(parameters, statement, parent, node))


def _imported(node: "Node") -> Iterator[ImportedName]:
    """The names that an `import` or `export` statement binds."""
    module = text(field(node, "source"))[1:-1] or SELF
    if node.type == "export_statement" and any(child.type == "default" for child in node.children):
        exported = field(node, "declaration value")
        if exported and (name := exported if exported.type == "identifier" else field(exported, "name")):
            yield "default", SELF, text(name)
        return
    if any(child.type == "*" for child in node.children):
        yield "*", module, ""
    clauses = [child for child in parts(node) if child.type == "import_clause"]
    for child in parts(clauses[0] if clauses else node):
        if child.type == "identifier" and clauses:
            yield text(child), module, "default"
        elif child.type in ("namespace_import", "namespace_export"):
            yield text(parts(child)[0]), module, ""
        elif child.type in ("named_imports", "export_clause"):
            for specifier in parts(child):
                original, alias = text(field(specifier, "name")), text(field(specifier, "alias"))
                if module != SELF or alias not in ("", original):
                    yield alias or original, module, original


def _required(call: "Node") -> Iterator[ImportedName]:
    """The names that the result of a `require` call is assigned to."""
    module, holder, name = text(field(call, "arguments"))[2:-2], call.parent, ""
    if holder and holder.type == "member_expression":
        name = text(field(holder, "property"))
        holder = holder.parent
    target = field(holder, "name left") if holder else None
    if target and target.type == "object_pattern" and not name:
        for child in parts(target):
            if child.type in ("shorthand_property_identifier_pattern", "pair_pattern"):
                yield text(field(child, "value") or child), module, text(field(child, "key") or child)
    elif target and target.type == "identifier":
        yield text(target), module, name
    else:
        yield "*", module, ""


def _with_jsdoc(
    parameters: list[Parameter], node: "Node", parent: "Node", function: "Node"
) -> list[Parameter]:
    """In plain JavaScript any argument may be left out, unless a comment types it as required."""
    listed = parts(field(function, "parameters"))
    if not parameters or any(parameter.type.endswith("_parameter") for parameter in listed):
        return parameters
    if parent.type.endswith("_declaration"):
        node, parent = parent, parent.parent or parent
    comment = (parent if parent.type == "export_statement" else node).prev_sibling
    typed = _JSDOC_PARAMETER.findall(text(comment)) if comment and comment.is_extra else []
    required = {name for kind, bracket, name in typed if not bracket and not re.search("=$|undefined", kind)}
    return [
        parameter._replace(required=parameter.required and parameter.name in required)
        for parameter in parameters
    ]
