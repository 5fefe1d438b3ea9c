"""A small project with a defect, and agents that follow a script."""

import json

from tests.support.model import calling

RIGHT = "    return sum(prices)"
WRONG = "    return sum(prices[1:])"
SOUND = f"def total(prices):\n{RIGHT}\n"
BROKEN = f"def total(prices):\n{WRONG}\n"
TEST_PATH = "tests/test_total.py"
TEST = "from shop import total\n\n\ndef test_total():\n    assert total([2, 3]) == 5\n"
FIX = {"shop.py": SOUND}


def writes(files, report="Done."):
    """An agent that writes these files in its first turn."""
    calls = [("write_file", {"path": path, "content": text}) for path, text in files.items()]
    return lambda request: calling(*calls)(request) if calls and is_first_turn(request) else report


def is_first_turn(request):
    return len(request.body["messages"]) == 2


def script(model, tests=None, fix=None, suggestion=None, path="shop.py", quote=WRONG):
    model.finds(path, quote, title="The first price is left out", suggestion=suggestion)
    model.script["critique"] = lambda request: (
        {"findings": []} if is_about_proposal(model) else model.critique(request)
    )
    model.script["test_engineer"] = writes({TEST_PATH: TEST} if tests is None else tests)
    model.script["scaffolder"] = writes(fix or {})


def is_about_proposal(model):
    return any(request.stage not in ("critique", "reflection") for request in model.requests)


def policy(*commands, **keys):
    gates = [{"id": f"gate-{number}", "run": run} for number, run in enumerate(commands)]
    return {"quality-gates.json": json.dumps({"gates": gates, **keys})}


def regression(project, others=None):
    project.commit({"shop.py": SOUND, **(others or {})})
    project.stage({"shop.py": BROKEN})


def new_code(project, others=None):
    if others:
        project.commit(others)
    project.stage({"shop.py": BROKEN})


def prove(project, *arguments, **options):
    report = project.report("--prove", *arguments, **options)
    return report, report["findings"][0]
