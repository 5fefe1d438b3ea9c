"""Python."""

import abc
import builtins
import re
import sys
from collections.abc import Iterator
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING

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
from githarness.languages.nodes import CALL, WORD, Chain, field, parts, text

if TYPE_CHECKING:
    from tree_sitter import Node

_KEEPS_PARAMETERS = re.compile(
    r"@(\w+\.)?(staticmethod|classmethod|abstractmethod|override|final|cache|lru_cache|contextmanager)\b"
)


class Python(Language):
    family = "python"
    grammars = {"python": (".py", ".pyi")}
    built_ins = frozenset(dir(builtins))
    import_keywords = ("import",)
    signature_start = rb"\s*(?:async +)?(?:def|class) |\w+ *(?::.*)?="

    not_bases = words("object ABC abc.ABC metaclass=ABCMeta metaclass=abc.ABCMeta")
    functions = words("function_definition")
    types = words("class_definition")
    values = words("assignment")
    wrappers = words(
        "block decorated_definition elif_clause else_clause except_clause expression_statement "
        "if_statement try_statement with_statement"
    )
    heritage = words("argument_list")
    member_access = {"attribute": ("object", "attribute")}
    calls = {"call": "function"}
    transparent = words("parenthesized_expression")
    function_scopes = words("function_definition lambda")
    import_statements = words("import_from_statement import_statement")
    patterns = words(
        "as_pattern_target expression_list global_statement lambda_parameters parameters pattern_list "
        "tuple typed_parameter"
    )
    not_binding = words("aliased_import binary_operator boolean_operator dotted_name keyword_argument")
    labels = words("break_statement continue_statement")

    def read_import(self, node: "Node", scope: "Node | None") -> Iterator[ImportedName]:
        module = text(field(node, "module_name"))
        if any(child.type == "wildcard_import" for child in node.named_children):
            yield "*", module, ""
        for child in node.children_by_field_name("name"):
            name, alias = text(field(child, "name") or child), text(field(child, "alias"))
            if module:
                yield alias or name, module, name
            else:
                yield (alias, name, "") if alias else (name.partition(".")[0], name.partition(".")[0], "")

    def locate(self, tree: FileTree, origin: str, module: str) -> str | None:
        name = module.lstrip(".")
        stem, above = name.replace(".", "/"), list(folders_above(origin))
        if dots := len(module) - len(name):
            return _module_file(tree, join(above[dots - 1], stem)) if dots <= len(above) else None
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        roots = [join(folder, inner).rstrip("/") for folder in above for inner in ("", "src", "lib")]
        # In a repository of several projects, a package may be installed from anywhere.
        top = f"/{name.partition('.')[0]}/"
        roots += [path.partition(top)[0] for path in tree.changed_paths if top in path]
        outside_packages = (root for root in roots if not tree.has(join(root, "__init__.py")))
        return next(filter(None, (_module_file(tree, join(root, stem)) for root in outside_packages)), None)

    def submodule(self, tree: FileTree, path: str, name: str) -> str | None:
        return _module_file(tree, join(dirname(path), name)) if basename(path) == "__init__.py" else None

    def built_in_class(self, base: Chain) -> type | None:
        match base:
            case (name, call) if call == CALL:
                found = getattr(builtins, name, None)
            case ("abc", name, _):
                found = getattr(abc, name, None)
            case _:
                found = None
        return found if isinstance(found, type) else None

    def constructor_name(self, type_name: str) -> str:
        return "__init__"

    def signature(
        self, node: "Node", statement: "Node", parent: "Node", parameters: list[Parameter], is_method: bool
    ) -> Signature:
        decorators = list(map(text, parts(parent)[:-1])) if parent.type == "decorated_definition" else []
        is_bound = is_method and "@staticmethod" not in decorators
        has_receiver = is_bound and bool(parameters) and parameters[0].passed != "rest"
        is_known = all(_KEEPS_PARAMETERS.match(decorator) for decorator in decorators)
        return Signature(
            parameters[has_receiver:] if is_known else None, has_receiver and "@classmethod" not in decorators
        )

    def read_parameters(self, node: "Node") -> list[Parameter]:
        found: list[Parameter] = []
        keyword_only = False
        for entry in parts(node):
            spelled = text(entry)
            name = word[0] if (word := WORD.search(spelled)) else ""
            if spelled == "/":
                found = [earlier._replace(passed="position") for earlier in found]
            elif spelled.startswith("*"):
                keyword_only = True
                if name:
                    found.append(Parameter(name, False, "keywords" if spelled.startswith("**") else "rest"))
            else:
                found.append(
                    Parameter(name, "default" not in entry.type, "keyword" if keyword_only else "either")
                )
        return found


def _module_file(tree: FileTree, stem: str) -> str | None:
    return first_existing(tree, (join(stem, "__init__.py"), f"{stem}.py"))
