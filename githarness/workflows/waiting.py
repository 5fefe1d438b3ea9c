"""Waiting for work that a verdict does not depend on: neither its errors nor its delays reach the caller."""

import logging
from concurrent.futures import Future, wait
from traceback import format_exception
from typing import TypeVar

from githarness.errors import UsageError
from githarness.llm.budget import Budget
from githarness.llm.errors import ModelError, NoModel
from githarness.secrets import mask
from githarness.text import shorten

log = logging.getLogger(__name__)

T = TypeVar("T")


def awaited(work: Future[T], budget: Budget) -> T | str:
    """Its result, or why there is none."""
    if not wait([work], budget.seconds_left).done:
        return "the deadline came first (`review.deadline`)"
    error = work.exception()
    if error is None:
        return work.result()
    log.debug("%s", mask("".join(format_exception(error))))
    is_foreseen = isinstance(error, ModelError | NoModel | UsageError | OSError)
    said = str(error) if is_foreseen else f"internal error, please report it with --debug: {error!r}"
    return shorten(mask(said), 400).rstrip(".")
