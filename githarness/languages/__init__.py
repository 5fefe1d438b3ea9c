"""The languages that githarness parses. Each module here that defines a `Language` adds one."""

from importlib import import_module
from pkgutil import iter_modules
from posixpath import splitext

from githarness.languages.base import Language

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

LANGUAGES = [language() for language in Language.__subclasses__()]
_BY_EXTENSION = {extension: language for language in LANGUAGES for extension in language.extensions}
_PLAIN_TEXT = Language()


def language_for(path: str) -> Language:
    """The language of a file. One that is not parsed gets a language with no family and no grammar."""
    return _BY_EXTENSION.get(splitext(path)[1], _PLAIN_TEXT)


def family_of(path: str) -> str:
    return language_for(path).family
