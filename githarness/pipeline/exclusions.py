"""Keeping what the working tree's settings exclude from a review that runs under the base's settings."""

from contextlib import suppress
from dataclasses import replace

from githarness.errors import UsageError
from githarness.globs import union
from githarness.pipeline.job import Job
from githarness.settings import files_in, load_settings


def with_own_exclusions(job: Job) -> Job:
    """The job, also withholding every file that the commit hook would withhold."""
    context = job.settings.context
    with suppress(UsageError):  # the check on protected files reports broken settings
        own = load_settings(files_in(job.change.repository.root)).context
        context = context.model_copy(
            update={"always_exclude": union([context.always_exclude, own.always_exclude])}
        )
    return replace(job, settings=job.settings.model_copy(update={"context": context}))
