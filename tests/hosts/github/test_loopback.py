"""The loopback GitHub refuses what the real one refuses; the other tests here rely on that."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.support.github import BOT, READ_ONLY, WRITE

LINES = [f"line {number}\n" for number in range(1, 41)]


@pytest.fixture
def pull(github):
    """Hunks cover lines 2-8 and 27-33. The base has since changed line 18."""
    github.commit({"a.txt": "".join(LINES)})
    opened = github.open_pull({"a.txt": "".join(LINES).replace("line 5\n", "x\n").replace("line 30", "y")})
    opened.base_sha = github.commit({"a.txt": "".join(LINES).replace("line 18", "z")})
    return opened


def send(github, method, path, body=None, permissions=WRITE):
    url = f"{github.api_url}/repos/{github.full_name}/{path}" if path else github.graphql_url
    headers = {"Authorization": f"Bearer {github.token(permissions)}"}
    return requests.request(method, url, json=body, headers=headers, timeout=30)


def review(github, *anchors):
    comments = [{"path": "a.txt", "body": "Look."} | anchor for anchor in anchors]
    return send(github, "POST", "pulls/1/reviews", {"event": "COMMENT", "body": "Hm.", "comments": comments})


def test_one_bad_anchor_rejects_the_whole_review(github, pull):
    for bad in (
        {"line": 9},
        {"line": 18},
        {"line": 5, "side": "UP"},
        {"line": 5, "path": "README.md"},
        {"line": 5, "start_line": 5},
        {"line": 30, "start_line": 5},
        {"line": 5, "body": "x" * 65_537},
    ):
        assert review(github, {"line": 5}, bad).status_code == 422, bad
    assert pull.reviews == pull.review_comments == []
    assert review(github, {"line": 8, "start_line": 2}, {"line": 30, "side": "LEFT"}).status_code == 200
    assert [each["user"]["login"] for each in pull.review_comments] == [BOT, BOT]


def test_requests_are_checked_against_the_description(github, pull):
    assert send(github, "POST", "issues/1/comments", {"text": "Hi."}).status_code == 422
    assert send(github, "GET", "pulls/1/files?size=5").status_code == 422
    assert send(github, "POST", "pulls/1/reviews", {"body": "No event."}).status_code == 422
    assert send(github, "GET", "pulls/1/nothing").status_code == 404
    assert len(github.violations) == 5
    github.violations.clear()


def test_concurrent_comments_are_kept_and_paged(github, pull):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: send(github, "POST", "issues/1/comments", {"body": str(n)}), range(105)))
    assert len(send(github, "GET", "issues/1/comments").json()) == 30
    first = send(github, "GET", "issues/1/comments?per_page=500")
    last = send(github, "GET", first.links["next"]["url"].partition("shop/")[2])
    assert (len(first.json()), len(last.json()), "next" in last.links) == (100, 5, False)


def test_files_stop_at_3000_and_big_ones_have_no_patch(github):
    files = github.open_pull({"big": "x\n" * 20_001} | {f"f/{n}": f"{n}\n" for n in range(3000)}).files()
    assert (len(files), "patch" in files[0], "patch" in files[1]) == (3000, False, True)


def test_permissions(github, pull):
    assert send(github, "POST", "issues/1/comments", {"body": "Hi."}, READ_ONLY).status_code == 403
    review(github, {"line": 5})
    thread = f"PRRT_{pull.review_comments[0]['id']}"
    mutation = {
        "query": f'mutation {{ resolveReviewThread(input: {{threadId: "{thread}"}}) {{ thread {{ id }} }} }}'
    }
    assert send(github, "POST", "", mutation).json()["errors"][0]["type"] == "FORBIDDEN"
    send(github, "POST", "", mutation, WRITE | {"contents": "write"})
    assert list(pull.resolved_by.values()) == [BOT]


def test_a_job_starts_from_one_merge_commit_and_no_credentials(pull, runner):
    job = runner.job(pull)
    assert job.checkout.git("rev-list", "HEAD") == job.env["GITHUB_SHA"] != pull.head
    assert job.execute("git", "fetch", "origin", env={"GIT_TERMINAL_PROMPT": "0"}).returncode == 128
