"""The secret check on real commits: its advice, large files, and what it loads."""

import json
import sys
from hashlib import sha256

import pytest

from githarness.checks import secret
from githarness.git.pushing import upcoming
from githarness.git.selectors import staged
from githarness.pipeline.checks import guarding_checks, pushed_secret_checks
from githarness.pipeline.job import Job
from githarness.secrets import MASK, scanning, vendors
from tests.support import credentials as fake

ROW = "INSERT INTO t VALUES (1);\n"
LEAK = f"-- {fake.github_token()}\n"


def checked(project):
    return guarding_checks(Job.of(staged(project.repository)))


def test_the_advice_fits_the_file(project):
    project.stage({"a.json": json.dumps({"token": fake.github_token(1)}), "a.sql": LEAK})
    in_json, in_sql = sorted(checked(project).findings, key=lambda finding: finding.path)
    assert "comment" not in in_json.detail and "`githarness:allow` comment" in in_sql.detail
    assert f"githarness dismiss {in_json.id} " in in_json.detail


def test_only_the_lines_near_an_edit_are_scanned(project, monkeypatch):
    project.commit({"dump.sql": ROW * 20_000})
    project.stage({"dump.sql": ROW * 10_000 + LEAK + ROW * 10_000})
    scanned, scan = [], scanning.scan
    monkeypatch.setattr(scanning, "scan", lambda text: scanned.append(len(text)) or scan(text))
    assert [finding.line for finding in checked(project).findings] == [10_001]
    assert 0 < sum(scanned) < 1000 * len(ROW)


def test_a_file_too_large_to_review_is_still_scanned(project):
    project.stage({"dump.sql": ROW * 700_000 + LEAK})
    results = checked(project)
    assert ([finding.line for finding in results.findings], results.failures) == ([700_001], {})


def test_a_file_too_large_to_scan_fails_at_the_commit_and_in_any_pushed_commit(project, monkeypatch):
    monkeypatch.setattr(secret, "_LARGEST_SCANNED", 1000)
    project.git("remote", "add", "origin", str(project.root.parent / "remote.git"))
    project.git("init", "-q", "--bare", "../remote.git")
    project.git("push", "-q", "-u", "origin", "main")
    project.stage({"dump.sql": ROW * 100, "logo.png": b"\0\1\2\3" * 500})
    assert list(checked(project).failures) == ["dump.sql"]
    project.commit()
    project.commit({"dump.sql": None})
    (why,) = pushed_secret_checks(upcoming(project.repository)).failures.values()
    assert "not scanned for credentials" in why


@pytest.mark.parametrize(
    ("added", "loads"), [("total = 1\n", False), (f'f("{fake.random_text(30, 1)}")\n', True)]
)
def test_the_library_is_loaded_only_for_a_new_random_value(project, added, loads):
    old = f'f("{fake.random_text(30)}")\n'
    project.commit({"app.py": old})
    project.stage({"app.py": old + added})
    result = project.execute(sys.executable, "-X", "importtime", "-m", "githarness", "review", "--no-model")
    assert (result.returncode, "kingfisher_sdk" in result.stderr) == (0, loads)


@pytest.mark.parametrize(
    "line",
    [
        "golang.org/x/exp v0.0.0-20260709184058-243e02a382f8",
        f"corp.io/shop v1.2.0 h1:vz/{fake.random_text(40)}=",
        f'"packageManager": "pnpm@10.3.4+sha512.{fake.random_text(128, 0, fake.HEX)}"',
        f"Sec-WebSocket-Accept: {fake.random_text(27)}=",
    ],
    ids=lambda line: line[:12],
)
def test_versions_and_digests_do_not_need_the_library(monkeypatch, line):
    asked = []
    monkeypatch.setattr(vendors, "_kingfisher_matches", lambda word: asked.append(word) or [])
    assert (scanning.find_secrets(line, "a.txt"), asked) == ([], [])


def stage_in_lfs(project, text):
    name = sha256(text.encode()).hexdigest()
    project.write({f".git/lfs/objects/{name[:2]}/{name[2:4]}/{name}": text.encode()})
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{name}\nsize {len(text)}\n"
    project.stage({"dump.sql": pointer})


def test_text_in_lfs_is_scanned_to_its_end(project):
    stage_in_lfs(project, ROW * 700_000 + LEAK)
    results = checked(project)
    assert ([finding.line for finding in results.findings], results.failures) == ([700_001], {})


def test_text_in_lfs_can_be_too_large_to_scan(project, monkeypatch):
    monkeypatch.setattr(secret, "_LARGEST_SCANNED", 1000)
    stage_in_lfs(project, ROW * 100)
    assert "not scanned for credentials" in checked(project).failures["dump.sql"]
    project.stage({"quality-gates.json": '{"ignore": ["*.sql"]}'})
    project.git("commit", "-qm", "Ignore dumps", "quality-gates.json")
    assert checked(project).failures == {}


def test_a_password_named_far_away_in_a_large_file_is_masked(project):
    start = "CREATE ROLE shop PASSWORD 'hunter22';\n" + ROW * 50_000
    project.commit({"dump.sql": start})
    project.stage({"dump.sql": start + "CALL enter('hunter22');\n"})
    (file,) = staged(project.repository).files
    assert file.new.is_large
    assert file.new.lines[-1] == f"CALL enter('{MASK}');"
