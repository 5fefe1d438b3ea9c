import json

import pytest

from githarness.git import selectors
from githarness.llm.budget import Budget
from githarness.pipeline.job import Job
from githarness.review.investigation import ReviewedTree, ReviewReader
from githarness.tools.read_tools import READ_TOOLS
from githarness.tools.toolbox import Toolbox
from githarness.tools.visibility import Visibility


@pytest.fixture
def tools(project):
    """Gives a function that calls a tool on what is staged now."""

    def on_staged():
        job = Job.of(selectors.staged(project.repository))
        visibility = Visibility(job.settings, job.policy).across(job.change)
        reader = ReviewReader(ReviewedTree(job.change, visibility, Budget(job.settings.cost, 60)))
        toolbox = Toolbox(reader, READ_TOOLS)
        return lambda tool, **arguments: toolbox.call(tool, json.dumps(arguments)).text

    return on_staged
