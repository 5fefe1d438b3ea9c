import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.context.outline import definitions_in, imports_in
from githarness.context.syntax import EXTENSIONS, grammar, parse_bytes
from githarness.context.uses import read_use
from githarness.languages import LANGUAGES, language_for
from githarness.languages.base import Language
from githarness.languages.nodes import occurrences

WORDS = "a b a( ) ( { } ; , . :: = := * : \n \n "
WORDS += "def class func fn impl use import from export require( struct type let int self #include"


@pytest.mark.parametrize("name", EXTENSIONS)
@given(words=st.lists(st.sampled_from(WORDS.split(" ")), max_size=30))
def test_any_text_can_be_read(name, words):
    text, language = " ".join(words), language_for("a" + EXTENSIONS[name][0])
    root = parse_bytes(name, text.encode())
    found = [
        *definitions_in(root, language),
        *(read_use(root, each, language) for each in occurrences(root, "a")),
    ]
    assert all(1 <= each.line <= text.count("\n") + 1 for each in found)
    assert all(each.module for each in imports_in(root, language))


@pytest.mark.parametrize(
    "language", [each for each in LANGUAGES if each.family], ids=lambda language: language.family
)
def test_every_node_type_exists_in_a_grammar_of_its_language(language):
    tables = [name for name, value in vars(Language).items() if isinstance(value, frozenset | dict)]
    not_only_node_types = {"grammars", "built_ins", "not_bases", "__annotations__"}
    listed = {kind for name in tables if name not in not_only_node_types for kind in getattr(language, name)}
    grammars = [grammar(name) for name in language.grammars]
    known = {
        loaded.node_kind_for_id(number) for loaded in grammars for number in range(loaded.node_kind_count)
    }
    assert listed and listed <= known


def test_no_extension_belongs_to_two_languages():
    extensions = [extension for language in LANGUAGES for extension in language.extensions]
    assert len(extensions) == len(set(extensions)) > 20


def test_a_language_that_describes_nothing_finds_nothing():
    root, bare = parse_bytes("python", b"import os\ndef f(a): return a\n"), language_for("notes.txt")
    assert (list(definitions_in(root, bare)), list(imports_in(root, bare))) == ([], [])
    assert [read_use(root, token, bare).line for token in occurrences(root, "a")] == [2, 2]


def test_only_the_given_range_is_parsed():
    data = b"m! { fn f() {} }"
    inside = parse_bytes("rust", data).descendant_for_byte_range(3, 16).range
    assert parse_bytes("rust", data, [inside]).text == b"{ fn f() {} }"
