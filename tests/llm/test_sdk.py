import subprocess
import sys

REVIEW_THEN_USE_THE_SDK = """
import sys
from githarness.cli import cli

try:
    cli(["review"])
except SystemExit as stop:
    assert not stop.code
unused = [name for name in sys.modules if name.startswith("openai.types.responses.")]
assert "openai" in sys.modules and len(unused) < 20, unused

import openai
from openai.types import Model
from openai.types.responses.response import Response

assert openai.types.responses.Response is Response
assert Model(id="m", created=0, object="model", owned_by="o").id == "m"
assert openai.OpenAI(api_key="unused").responses.create
assert not hasattr(openai.types, "NoSuchType")
"""


def test_a_review_loads_few_of_the_sdks_types_and_leaves_them_usable(project, model):
    project.stage({"a.py": "answer = 42\n"})
    result = subprocess.run(
        [sys.executable, "-c", REVIEW_THEN_USE_THE_SDK], cwd=project.root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert model.requests
