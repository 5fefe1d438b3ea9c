from difflib import SequenceMatcher
from hashlib import sha1
from itertools import pairwise
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from githarness.git.change import Edit
from githarness.review.coverage import Coverage, Step

TOP, BOTTOM = [f"top {n}" for n in range(4)], [f"bottom {n}" for n in range(4)]
versions = st.lists(st.lists(st.sampled_from("abcde"), max_size=8), min_size=2, max_size=5, unique_by=tuple)


def edit(old, new):
    def version(lines):
        text = "".join(f"{line}\n" for line in lines)
        return SimpleNamespace(id=sha1(text.encode()).hexdigest(), text=text)

    edits = [
        Edit(range(a + 1, b + 1), range(c + 1, d + 1))
        for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    ]
    return SimpleNamespace(path="a", paths=["a"], old=version(old), new=version(new), edits=edits)


def is_covered(file, steps, question):
    return Coverage(steps).covers(file, question)


def reviewed(texts):
    return [Step.of(edit(old, new), "question") for old, new in pairwise(texts)]


@given(versions)
def test_reviewed_edits_cover_their_squash_on_another_base_and_nothing_more(middles):
    texts = [[*TOP, *middle, *BOTTOM] for middle in middles]
    steps = reviewed(texts)
    assert is_covered(edit(texts[0], texts[-1]), steps, "question")
    assert is_covered(edit(["upstream", *texts[0]], ["upstream", *texts[-1]]), steps, "question")
    assert not is_covered(edit(texts[0], texts[-1]), steps, "another question")
    assert not is_covered(edit(texts[0], [*texts[-1], "unreviewed"]), steps, "question")
    assert not is_covered(edit(texts[0], texts[-1][1:]), steps, "question")


def test_the_same_line_in_another_place_is_not_covered():
    steps = reviewed([TOP + BOTTOM, [*TOP, "return", *BOTTOM]])
    assert not is_covered(edit(TOP + BOTTOM, ["return", *TOP, *BOTTOM]), steps, None)


def test_a_base_that_differs_beside_the_edit_is_not_covered():
    steps = reviewed([TOP + BOTTOM, [*TOP, "use(x)", *BOTTOM]])
    assert not is_covered(edit([*TOP, "del x", *BOTTOM], [*TOP, "del x", "use(x)", *BOTTOM]), steps, None)


def with_edits(numbers):
    return [f"line {n}" + (" edited" if n / 5 in numbers else "") for n in range(250)]


def test_edits_stay_covered_however_often_their_branch_is_rebased():
    steps = []
    for number in range(30):
        upstream = [f"upstream {number}", *TOP]
        steps += reviewed([upstream + with_edits(range(count)) for count in (number, number + 1)])
    assert is_covered(edit(TOP + with_edits([]), TOP + with_edits(range(30))), steps, "question")
    assert not is_covered(edit(TOP + with_edits([]), TOP + with_edits(range(31))), steps, "question")


def test_what_is_left_after_dropping_commits_is_covered():
    steps = reviewed([with_edits(range(count)) for count in range(9)])
    assert is_covered(edit(with_edits([]), with_edits([0, 2, 4, 6])), steps, "question")
