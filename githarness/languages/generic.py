"""Languages of which only the definitions are known. Each is a grammar and a query for them."""

from githarness.languages.base import Language


def _tags(functions: str, types: str, values: str = "") -> str:
    """A query that captures the `name` field of these node types."""
    kinds = {"function": functions, "class": types, "value": values}
    return "\n".join(
        f"({node} name: (_) @name) @{kind}" for kind, nodes in kinds.items() for node in nodes.split()
    )


class Ruby(Language):
    grammars = {"ruby": (".rb", ".rake", ".gemspec")}
    tags = _tags("method singleton_method", "class module") + "(assignment left: (constant) @name) @value"


class Php(Language):
    grammars = {"php": (".php",)}
    tags = (
        _tags(
            "function_definition method_declaration",
            "class_declaration enum_declaration interface_declaration trait_declaration",
        )
        + "(const_element . (name) @name) @value"
    )

    def load_grammar(self, name: str) -> object:
        from tree_sitter_php import language_php

        return language_php()


class CSharp(Language):
    grammars = {"c_sharp": (".cs",)}
    tags = _tags(
        "constructor_declaration local_function_statement method_declaration",
        "class_declaration enum_declaration interface_declaration record_declaration struct_declaration",
        "property_declaration",
    )


class Kotlin(Language):
    grammars = {"kotlin": (".kt", ".kts")}
    tags = _tags("function_declaration", "class_declaration object_declaration")


class Lua(Language):
    grammars = {"lua": (".lua",)}
    tags = (
        _tags("function_declaration", "")
        + "(assignment_statement (variable_list . name: (_) @name) (expression_list . (function_definition))) @function"
        + "(field name: (identifier) @name value: (function_definition)) @function"
    )
