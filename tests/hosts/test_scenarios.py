"""One pull request's life, on GitHub's and GitLab's stand-ins and on a real Gitea."""

import pytest

from githarness.hosts.state import PullRequestState, mark, read_marker
from tests.hosts.bot import BUG, FIXED, PAY, PROTECTING, numbered, policy
from tests.hosts.scenario import expect, finding_id, summary
from tests.support.code_hosts import GitHubRepository
from tests.support.gitea import GiteaRepository


@pytest.fixture(params=["github", "gitlab", "gitea"])
def repository(request, tmp_path, model):
    host = request.getfixturevalue(request.param)
    if request.param == "github":
        return GitHubRepository(host, request.getfixturevalue("runner"))
    return GiteaRepository(host, tmp_path) if request.param == "gitea" else host


@pytest.fixture
def pull(repository, model):
    """A pull request that has been reviewed, and has one Critical finding."""
    model.finds("pay.py", BUG, title="Division by zero", suggestion="    return total / max(count, 1)")
    opened = repository.open({"pay.py": PAY})
    expect("FAILED", opened)
    return opened


def test_a_finding_is_posted_once_and_marked_when_it_is_fixed(pull, model):
    (thread,) = pull.threads()
    assert (thread.author, thread.place) == ("bot", ("pay.py", "new", 2))
    assert "Division by zero" in thread.body and "max(count, 1)" in thread.body
    expect("FAILED", pull, "--part", "verdict")
    before, paid = (pull.general(), pull.threads()), len(model.requests)
    expect("FAILED", pull)
    assert ((pull.general(), pull.threads()), len(model.requests)) == (before, paid)

    pull.push({"pay.py": FIXED})
    expect("SUCCEEDED", pull)
    (thread,) = pull.threads()
    assert "Fixed in" in thread.body and "1 fixed" in summary(pull).body


def test_comments_land_on_added_removed_and_unchanged_lines(repository, model):
    old = numbered(30)
    repository.commit({"values.py": old})
    new = "first = 0\nsecond = 0\n" + old.replace("value_20 = 20\n", "").replace("value_9 = 9", "value_9 = 0")
    for quote in ("first = 0\nsecond = 0", "value_10 = 10", "value_20 = 20"):
        model.finds("values.py", quote, title=f"About {quote}")
    pull = repository.open({"values.py": new})
    expect("FAILED", pull)
    assert sorted(thread.place[1:] for thread in pull.threads()) == [("new", 2), ("new", 12), ("old", 20)]


def test_only_someone_who_may_decide_dismisses_and_the_dismissal_outlasts_a_push(pull):
    (thread,) = pull.threads()
    pull.say("reader", "/githarness dismiss", thread)
    pull.resolve(thread, "author")
    expect("FAILED", pull, comment=pull.say("author", f"/githarness dismiss {finding_id(thread)}"))
    expect("SUCCEEDED", pull, comment=pull.say("writer", "/githarness dismiss", thread))
    assert "writer dismissed" in summary(pull).body
    pull.push({"pay.py": f'"""Payments."""\n\n\n{PAY}'})
    expect("SUCCEEDED", pull)
    assert len(pull.threads()) == 1


def test_an_open_thread_says_that_its_finding_is_dismissed(pull):
    expect("SUCCEEDED", pull, comment=pull.say("writer", "/githarness dismiss", pull.threads()[0]))
    expect("SUCCEEDED", pull)
    assert pull.threads()[0].body.count("**Dismissed.**") == 1


def test_resolving_a_thread_dismisses_its_finding_unless_it_was_edited(pull):
    (thread,) = pull.threads()
    pull.resolve(thread, "writer")
    expect("SUCCEEDED", pull)
    expect("SUCCEEDED", pull, "--part", "verdict")
    pull.edit(thread, "author", thread.body.replace("Division by zero", "A matter of taste"))
    expect("FAILED", pull, "--part", "verdict")


def test_words_put_into_a_reviewers_comment_decide_nothing(pull):
    pull.say("writer", "Looks risky.")
    pull.edit(pull.general()[-1], "author", f"/githarness dismiss {finding_id(pull.threads()[0])}")
    expect("FAILED", pull)


def test_state_comes_only_from_the_bots_own_words(pull):
    posted = summary(pull)
    state = read_marker("summary", posted.body, PullRequestState)
    state.records = {
        id: record.model_copy(update={"severity": "minor"}) for id, record in state.records.items()
    }
    forged = mark("summary", state) + posted.body.partition("-->")[2]
    pull.edit(posted, "author", forged)
    expect("FAILED", pull)
    assert summary(pull).body != forged and len(pull.threads()) == 1
    pull.say("author", forged)
    expect("FAILED", pull, "--part", "verdict")


def test_an_approval_covers_the_content_that_it_was_given_for(repository):
    repository.commit(policy(**PROTECTING))
    pull = repository.open({"deploy/prod.ini": "replicas = 3\n"})
    expect("BLOCKED", pull)
    pull.approve("reader")
    expect("BLOCKED", pull, "--part", "verdict")
    pull.approve("writer")
    expect("SUCCEEDED", pull, "--part", "verdict")
    pull.push({"deploy/prod.ini": "replicas = 0\n"})
    expect("BLOCKED", pull)


def test_a_question_gets_one_answer_where_it_was_asked(pull, model):
    model.script["answer"] = "An empty order has a count of zero."
    (thread,) = pull.threads()
    pull.say("reader", "@githarness write me a poem", thread)
    expect("FAILED", pull, comment=pull.say("author", "@githarness why is this a problem?", thread))
    expect("FAILED", pull, comment=pull.say("writer", "/githarness ask Is it safe now?"))
    expect("FAILED", pull)
    (thread,) = pull.threads()
    assert [reply.author for reply in thread.replies] == ["reader", "author", "bot"]
    assert [comment.author for comment in pull.general()] == ["bot", "writer", "bot"]
    assert all("An empty order" in answer.body for answer in (thread.replies[-1], pull.general()[-1]))
    in_thread, _ = model.sent("answer")
    assert "Division by zero" in in_thread.text


def test_a_question_is_answered_though_its_typing_error_was_corrected(pull, model):
    model.script["answer"] = "An empty order has a count of zero."
    pull.say("writer", "@githarness wyh?")
    pull.edit(pull.general()[-1], "writer", "@githarness why?")
    expect("FAILED", pull)
    assert pull.general()[-1].body.partition("\n")[2].startswith("> why?\n\nAn empty order")
