"""What a language supplies with no definition in the project."""

import abc
import builtins

from githarness.context.outline import CALL, Chain

GLOBALS = {
    "python": set(dir(builtins)),
    "go": {"min", "max", "clear", "len", "cap", "copy", "close", "delete", "new", "print", "any"},
    "javascript": {
        *("fetch", "structuredClone", "atob", "btoa", "escape", "unescape", "isNaN", "isFinite", "URL"),
        *("Promise", "Map", "Set", "WeakMap", "WeakSet", "Symbol", "Buffer", "URLSearchParams", "Event"),
        *("Request", "Response", "Headers", "Blob", "File", "FormData", "AbortController", "WebSocket"),
        *("TextEncoder", "TextDecoder", "crypto", "performance", "process", "console", "window", "document"),
        *("global", "globalThis", "setImmediate", "queueMicrotask", "requestAnimationFrame", "require"),
        *("describe", "it", "test", "expect", "beforeEach", "afterEach", "jest", "vi"),
        *("Omit", "Pick", "Partial", "Required", "Readonly", "Record", "Awaited", "NonNullable", "NoInfer"),
    },
    "rust": {"drop", "Result", "Option", "Box", "Vec", "String", "size_of", "align_of"},
}


def python_class(instance: Chain) -> type | None:
    """The class of the interpreter's own that a base names, if no name in the file hides it."""
    match instance:
        case (name, call) if call == CALL:
            found = getattr(builtins, name, None)
        case ("abc", name, _):
            found = getattr(abc, name, None)
        case _:
            found = None
    return found if isinstance(found, type) else None
