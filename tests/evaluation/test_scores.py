import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from githarness.evaluation.case import Expected
from githarness.evaluation.scores import CaseResult, FindingMatch, ScoredFinding, f1_gain, score


def trial(right, wrong, missed, given="major"):
    expected = [Expected(path="a.py", severity="major", description="A fault.")] * (right + missed)
    findings = [ScoredFinding("a.py", 1, "Title", "Detail", "", given)] * (right + wrong)
    return CaseResult(expected, findings, {index: FindingMatch(index, "") for index in range(right)})


def test_the_interval_is_close_to_the_binomial_one():
    recall = score([trial(1, 0, 0), trial(0, 0, 1)] * 50).overall.recall
    assert recall == pytest.approx((0.5, 0.402, 0.598), abs=0.015)


def test_precision_goes_by_the_given_severity_and_recall_by_the_label():
    scored = score([trial(1, 1, 3, given="minor")]).by_severity
    assert (scored["minor"].precision.value, scored["major"].recall.value) == (0.5, 0.25)


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=6))
def test_figures_lie_in_their_intervals(counts):
    trials = [trial(*each) for each in counts]
    overall = score(trials).overall
    for each in (overall.precision, overall.recall, overall.f1):
        assert 0 <= each.low <= each.value <= each.high <= 1
    assert f1_gain(trials, trials) == (0, 0, 0)
