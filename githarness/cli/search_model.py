"""Asking before the search model's first download. A search itself never downloads."""

import click

from githarness.cli.ui.terminal import has_terminal
from githarness.search import semantic
from githarness.settings import Settings
from githarness.text import printable


def offer_search_model(settings: Settings) -> None:
    """Call it before a command that searches starts its work. A refusal is remembered."""
    if not has_terminal() or not semantic.awaits_download(settings):
        return
    question = f"To search code by meaning, download {semantic.MODEL} (23 MB) from Hugging Face?"
    if click.confirm(question, default=True, err=True):
        semantic.local_embedder(may_download=True)
    else:
        from githarness.setup.init import turn_off_semantic_search

        click.echo(printable(turn_off_semantic_search()), err=True)
