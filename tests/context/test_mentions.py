import pytest

from githarness.git import search, selectors


def staged(project, after, before):
    project.commit(before)
    project.stage(after)
    return selectors.staged(project.repository)


@pytest.mark.parametrize("is_large", [False, True])
def test_the_search_sees_the_head_whatever_is_on_disk(project, monkeypatch, is_large):
    monkeypatch.setattr(search, "_LARGE_INDEX_BYTES", 0 if is_large else 10**9)
    project.git("config", "grep.lineNumber", "true")
    change = staged(
        project,
        {"new ü.py": "wanted()\n"},
        {"a.py": "wanted\n", "b.py": "unwanted\n", "c.py": "wanted\n", "d.py": "wanted\n"},
    )
    project.write({"a.py": "gone\n", "b.py": "wanted\n", "c.py": None})
    assert search.files_mentioning(change, ["wanted"], [".py"], [""]) == {
        "wanted": {"a.py", "c.py", "d.py", "new ü.py"}
    }


@pytest.mark.parametrize("has_pcre", [True, False])
def test_words_that_share_a_prefix_are_told_apart(project, monkeypatch, has_pcre):
    words = ["a", "ab", "abc", "a_d", "b$", "ba"]
    change = staged(
        project, {"z.js": "abcd xab\n"}, {f"{n}.js": f"f({word})\n" for n, word in enumerate(words)}
    )
    stream = change.repository.stream
    if not has_pcre:
        monkeypatch.setattr(
            change.repository,
            "stream",
            lambda *given, **options: stream(
                *("--unknown" if each == "-P" else each for each in given), **options
            ),
        )
    found = search.files_mentioning(change, words, [".js"], [""])
    assert found == {word: {f"{n}.js"} for n, word in enumerate(words)}


def test_a_common_word_is_sought_nearby_and_hides_no_rare_one(project, monkeypatch):
    monkeypatch.setattr(search, "MAX_MATCHES", 10)
    change = staged(project, {"m/a.py": "get\n"}, {"a/a.py": "get\n" * 50, "z/a.py": "rare\n"})
    assert search.files_mentioning(change, ["get", "rare"], [".py"], ["m"]) == {
        "get": {"m/a.py"},
        "rare": {"z/a.py"},
    }
