import sqlite3
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from githarness.git import selectors
from githarness.search import Search, index, ranking
from githarness.search.tokenize import TermCounter, terms_in
from githarness.settings import ContextSettings, Settings

CLIENT = """\
import time


def connect(host):
    return host


# Waits longer after each failure.
def retryWithBackoff(call):
    time.sleep(1)
    return call()
"""


def paths(hits):
    return [hit.version.path for hit in hits]


def index_file(project):
    (file,) = project.repository.state_dir.glob("cache/search-*/index.sqlite")
    return file


@pytest.fixture
def read(monkeypatch):
    """The paths that get indexed."""
    seen, real = [], index.read_document
    monkeypatch.setattr(index, "read_document", lambda version: seen.append(version.path) or real(version))
    return seen


@pytest.mark.parametrize("text", [CLIENT, "\ufeff" + CLIENT.replace("\n", "\r\n")])
def test_a_hit_is_the_function_with_its_comment(project, search, text):
    project.write({"client.py": text, "other.py": "x = 1\n"})
    (hit,) = search().find("more retries")
    assert (hit.version.path, hit.spans, hit.why) == ("client.py", (range(8, 12),), "matches retries")


@pytest.mark.parametrize(
    "spellings",
    ["retryLimit retry_limits RETRY_LIMIT", "parse parsing parsed parser", "URLs url", "Größe größe"],
)
def test_spellings_meet(spellings):
    (terms,) = {tuple(terms_in(each)) for each in spellings.split()}
    assert terms


def test_a_path_counts_and_the_limit_holds(project, search):
    project.write({"invoice.py": "x = 1\n", "a.py": "print('invoice')\n", "b.py": "print('invoice', 2)\n"})
    assert paths(search().find("invoice", 2)) == ["invoice.py", "a.py"]


@pytest.mark.parametrize(
    ("files", "imported"),
    [
        ({"app.py": "import store\ncheckout = 1\n"}, "store.py"),
        ({"app.js": "import x from './store';\nlet checkout;\n"}, "store.js"),
        (
            {"src/app.rs": "use crate::store::Db;\nfn checkout() {}\n", "src/lib.rs": "mod app;"},
            "src/store.rs",
        ),
        ({"go.mod": "module m\n", "a.go": 'package a\nimport "m/db"\nfunc checkout() {}\n'}, "db/store.go"),
    ],
)
def test_what_a_hit_imports_follows_it(project, search, files, imported):
    project.write(files | {imported: "// nothing\n"})
    first, second = search().find("checkout")
    assert (second.version.path, second.why) == (imported, f"imported by {first.version.path}")


def test_only_trusted_history_counts(project):
    project.commit({"a.py": "ledger = 1\n", "b.py": "ledger = 2\n"})
    project.commit({"b.py": "ledger = 3\n"})
    project.git("switch", "-qc", "topic")
    for number in range(4, 8):
        project.commit({"a.py": f"ledger = {number}\n"})
    change = selectors.branch(project.repository, "main")
    hits = Search(
        change, change.head, lambda _: True, Settings(context=ContextSettings(semantic=False))
    ).find("ledger")
    assert paths(hits) == ["b.py", "a.py"]
    assert "changed lately" in hits[0].why


def test_refused_and_foreign_files_and_secrets_are_not_kept(project, search):
    password = "zq" + "xjvkwplmrt" + "7741"
    hidden = ["private/a.py", ".env", "yarn.lock", "vendor/a.go", "a.min.js"]
    project.write(dict.fromkeys(hidden, "ledger = 'withheld'\n"))
    project.write({"a.bin": b"\0ledger withheld", "packed.js": "ledger(withheld);" * 99})
    project.write({"ok.py": f'ledger = "postgres://app:{password}@db.internal/x"\n'})
    assert paths(search(lambda path: not path.startswith("private/")).find("ledger")) == ["ok.py"]
    with closing(sqlite3.connect(index_file(project))) as database:
        documents = [zlib.decompress(data) for (data,) in database.execute("SELECT data FROM documents")]
    stored = index_file(project).read_bytes() + b"".join(documents)
    assert b"postgr" in stored and b"withheld" not in stored and b"xjvkwplmrt" not in stored


def test_a_file_refused_later_is_not_returned(project, search):
    project.write({"app.py": "import store\nledger = 1\n", "store.py": "ledger = 2\n"})
    assert len(search().find("ledger")) == 2
    assert paths(search(lambda path: path != "store.py").find("ledger")) == ["app.py"]


def test_only_new_content_is_read_again(project, search, read):
    project.write({"a.py": CLIENT, "b.py": "ledger = 1\n"})
    search().find("ledger")
    read.clear()
    project.write({"a.py": None, "moved.py": CLIENT, "b.py": "journal = 1\n"})
    assert paths(search().find("ledger backoff")) == ["moved.py"]
    assert read == ["b.py"]


@pytest.fixture
def large_tree(project, monkeypatch):
    """Forty files and the README, of which one search indexes five."""
    monkeypatch.setattr(ranking, "INDEXED_BYTES", 0)
    monkeypatch.setattr(ranking, "INDEXED_FILES", 1)
    project.write({f"m{number}.py": f"ledger{number} = 1\n" for number in range(10, 50)})


def test_a_large_tree_is_indexed_in_ten_searches_with_the_best_matches_first(large_tree, search, read):
    for number in range(49, 39, -1):
        before = len(read)
        assert paths(search().find(f"ledger{number}", 1)) == [f"m{number}.py"]
        assert len(read) - before <= 5
    assert len(set(read)) == 41


def test_the_same_query_again_indexes_nothing(large_tree, search, read):
    same = search()
    assert same.find("ledger", 3)[:2] == same.find("ledger", 2)
    assert len(read) == 5


def test_an_import_of_a_hit_is_found_before_it_is_indexed(large_tree, project, search):
    project.write({"app.py": "import store\njournal = 1\n", "store.py": "kept = 2\n"})
    assert paths(search().find("journal")) == ["app.py", "store.py"]


def test_a_secret_in_a_file_that_is_not_indexed_makes_no_hit(large_tree, project, search):
    password = "zq" + "xjvkwplmrt" + "7741"
    project.write({f"z{n}.py": f'url{n} = "postgres://app:{password}@db.internal/x"\n' for n in range(9)})
    assert search().find(password) == []


@given(st.lists(st.sampled_from(["retry", "Limits", "ies", "_", " ", "é", "7", "HTTP", "stopped", "."])))
def test_skimming_counts_terms_as_indexing_does(parts):
    text, terms = "".join(parts), set(terms_in("retry_limit stop http7 é"))
    assert TermCounter(terms).count(text.encode()) == Counter(filter(terms.__contains__, terms_in(text)))


def test_old_content_is_dropped(project, search, monkeypatch):
    monkeypatch.setattr(index, "SPARE_DOCUMENTS", 0)
    for number in range(8):
        project.write({"a.py": f"ledger = {number}\n"})
        assert paths(search().find("ledger")) == ["a.py"]
    with closing(sqlite3.connect(index_file(project))) as database:
        assert database.execute("SELECT count(DISTINCT document) FROM postings").fetchone()[0] <= 4


@pytest.mark.parametrize(
    "damage", ["garbage", "cut", "UPDATE documents SET data = x'00'", "UPDATE postings SET chunks = 1"]
)
def test_a_damaged_index_is_built_again(project, search, read, damage):
    project.write({"client.py": CLIENT})
    search().find("backoff")
    file = index_file(project)
    if damage.startswith("UPDATE"):
        with closing(sqlite3.connect(file)) as database, database:
            database.execute(damage)
    else:
        file.write_bytes(b"garbage" * 999 if damage == "garbage" else file.read_bytes()[:5000])
    assert paths(search().find("backoff")) == ["client.py"]
    read.clear()
    assert paths(search().find("backoff")) == ["client.py"] and not read


def test_it_works_without_a_cache_folder(project, search, caplog):
    project.write({"client.py": CLIENT, ".git/githarness/cache": "not a folder"})
    assert paths(search().find("backoff")) == ["client.py"]
    assert "cannot be used" in caplog.text


def test_concurrent_runs_agree(project, search, caplog):
    project.write({f"m{number}.py": f"ledger{number} = 1\n" for number in range(250)})
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda each: paths(each.find("ledger137", 1)), [search() for _ in range(4)]))
    assert found == [["m137.py"]] * 4 and not caplog.text


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text())
@example("\"'); DROP TABLE postings; -- NEAR(a b) * \0 \udc80")
def test_any_query_is_text(project, search, query):
    project.write({"client.py": CLIENT})
    hits = search().find(f"backoff {query}")
    assert "client.py" in paths(hits) and all(hit.why.isprintable() for hit in hits)


@pytest.mark.parametrize("without", ["blob:none", "tree:0"])
def test_a_partial_clone_is_searched_without_downloading(project, search, tmp_path, without):
    project.commit({"near.py": "def walrus(): pass\n", "far/away.py": "def walrus_too(): pass\n"})
    project.commit({"near.py": "def walrus(): return 1\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", f"--filter={without}", "--sparse", project.root.as_uri(), str(tmp_path / "c"))
    project.root = tmp_path / "c"
    packs = set(project.root.glob(".git/objects/pack/*"))
    assert [hit.version.path for hit in search().find("walrus")] == ["near.py"]
    assert set(project.root.glob(".git/objects/pack/*")) == packs
    project.git("sparse-checkout", "add", "far")
    assert len(search().find("walrus")) == 2
