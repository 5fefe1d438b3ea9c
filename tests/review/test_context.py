"""Context as it reaches the model."""

import pytest

from githarness.llm.budget import estimate_tokens
from tests.support.credentials import aws_key

PRICE = "def price(item):\n    return item.cents\n"
CALLER = "from shop import price\n\n\ndef total(cart):\n    return sum(price(item) for item in cart) // 100\n"


@pytest.fixture
def staged(project):
    project.commit(
        {"shop.py": PRICE, "billing/cart.py": CALLER, "far.py": "def rounding():\n    return 'down'\n"}
    )
    project.stage({"shop.py": PRICE.replace("cents", "cents / 100")})
    return project


def test_a_caller_is_shown_to_both_passes_and_can_carry_the_finding(staged, model):
    model.finds("billing/cart.py", "return sum(price(item) for item in cart) // 100")
    assert [(each["path"], each["line"]) for each in staged.report()["findings"]] == [("billing/cart.py", 5)]
    assert all("item.cents / 100" in each.text and "for item in cart" in each.text for each in model.requests)
    assert "billing/cart.py:" in staged.run("review", "--dry-run").stdout.partition("Context chosen")[2]


@pytest.mark.parametrize(
    "env", [{"GITHARNESS_CONTEXT_ALWAYS_EXCLUDE": "billing/"}, {"GITHARNESS_CONTEXT_MAX_FILES": "0"}, {}]
)
def test_what_may_not_be_sent_is_neither_context_nor_looked_up(staged, model, env):
    if not env:
        staged.stage({"quality-gates.json": '{"localOnly": ["billing/**"]}'})
    model.script["critique"] = {"findings": [], "need": ["total", "billing/cart.py", "../outside"]}
    assert staged.report(env=env)["status"] == "SUCCEEDED"
    assert "for item in cart" not in model.all_text


def test_context_is_masked(project, model):
    project.commit({"shop.py": PRICE, "cart.py": CALLER.replace("// 100", f'or "{(key := aws_key())}"')})
    project.stage({"shop.py": PRICE.replace("cents", "cents / 100")})
    project.report()
    assert "for item in cart" in model.all_text
    assert key not in model.all_text


def test_always_include(staged, model):
    staged.report(env={"GITHARNESS_CONTEXT_ALWAYS_INCLUDE": "far.py"})
    assert "return 'down'" in model.all_text


@pytest.mark.parametrize("stage", ["critique", "reflection"])
def test_a_reply_with_need_gets_one_round_of_look_ups(staged, model, stage):
    model.finds("shop.py", "return item.cents / 100")
    usual = model.script[stage]
    model.script[stage] = lambda request: usual(request) | {"need": ["rounding"]}
    assert len(staged.report()["findings"]) == 1
    assert ["return 'down'" in request.text for request in model.sent(stage)] == [False, True]


def test_the_model_thinks_unless_told_otherwise(staged, model):
    assert staged.report("--dry-run")["requests"][0]["mode"] == "think"
    assert staged.report("--dry-run", "--mode", "standard")["requests"][0]["mode"] == "standard"


def test_a_renamed_file_stays_confined(staged, model):
    staged.git("mv", "billing/cart.py", "cart.py")
    model.script["critique"] = {"findings": [], "need": ["total", "cart.py"]}
    staged.report(
        env={"GITHARNESS_CONTEXT_ALWAYS_EXCLUDE": "billing/", "GITHARNESS_CONTEXT_ALWAYS_INCLUDE": "*.py"}
    )
    assert "item.cents / 100" in model.all_text
    assert "for item in cart" not in model.all_text


@pytest.mark.parametrize(
    "need", [["/far.py", "//far.py", "./far.py", "a/../far.py"], ["billing", "", ".", ":far.py"]]
)
def test_another_spelling_of_a_path_opens_nothing(staged, model, need):
    model.script["critique"] = {"findings": [], "need": need}
    assert staged.report(env={"GITHARNESS_CONTEXT_ALWAYS_EXCLUDE": "/far.py"})["status"] == "SUCCEEDED"
    assert "return 'down'" not in model.all_text


def test_no_request_outgrows_the_limit(project, model):
    code = "".join(f"def step_{n}(a):\n    return step_{n + 1}(a) + {n}\n" for n in range(150))
    project.commit({"a.py": code, "b.py": code})
    project.stage({"a.py": code.replace("+", "-")})
    for n in range(8):
        model.finds(
            "a.py", f"return step_{n + 1}(a) - {n}", title=f"Fault {n}", scenario="It is wrong. " * 110
        )
    for stage, usual in model.script.items():
        model.script[stage] = lambda request, usual=usual: usual(request) | {"need": ["b.py"]}
    assert len(project.report(env={"GITHARNESS_CONTEXT_MAX_TOKENS": "3000"})["findings"]) == 8
    assert max(estimate_tokens(each.text) for each in model.requests) <= 3000


@pytest.mark.parametrize(("length", "is_whole"), [(100, True), (900, False)])
def test_the_enclosing_function_is_whole_or_else_its_first_line_and_the_nearby_ones(
    project, model, length, is_whole
):
    code = "def outer(rows):\n" + "".join(f"    step_{n}(rows)\n" for n in range(length))
    project.commit({"a.py": code})
    project.stage({"a.py": code.replace("step_50(", "leap_50(")})
    project.report()
    assert all(text in model.all_text for text in ("1 def outer(rows):", "step_40(", "step_60("))
    assert ("step_99(" in model.all_text) == is_whole
