"""Why a model gave no usable answer. Each message names the cause and the remedy."""

from githarness.report.model import ModelReason
from githarness.secrets import mask
from githarness.text import collapse_whitespace, printable

RUN_ENDED = "The run ended before the model answered."


class NoModel(Exception):
    """Nothing is configured. The message says how to turn a model on."""


class ModelError(Exception):
    reason: ModelReason = "model-failed"

    def __init__(self, message: str) -> None:
        super().__init__(printable(collapse_whitespace(mask(message))))


class Unreachable(ModelError):
    reason = "model-unreachable"


class BadReply(ModelError):
    """The model answered, but not with what was asked."""

    texts: tuple[str, ...] = ()  # what it wrote, the latest first


class TooLarge(ModelError):
    """The prompt or the reply does not fit; a smaller request may."""


class OutOfTime(ModelError):
    reason = "deadline"


class OutOfBudget(ModelError):
    reason = "budget-spent"
