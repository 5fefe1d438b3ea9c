import shutil
import sys
import textwrap

import click

from githarness.hooks.diagnosis import diagnose
from githarness.secrets import mask
from githarness.text import count, printable

_COLORS = {"ok": "green", "note": "yellow", "broken": "red"}
_MARGIN = 18


@click.command()
@click.option("--offline", is_flag=True, help="Do not send the model its one tiny test request.")
def doctor(offline: bool) -> None:
    """Check git, the settings, the model and the hooks. Exits 1 if one is broken."""
    width = max(shutil.get_terminal_size().columns - _MARGIN, 40) if sys.stdout.isatty() else sys.maxsize
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    broken = 0
    for topic, state, text in diagnose(offline=offline):
        lines = [part for line in mask(text).splitlines() for part in wrapper.wrap(printable(line))]
        label = click.style(f"{state:8}", fg=_COLORS[state]) + f"{topic:10}"
        click.echo(label + f"\n{' ' * _MARGIN}".join(lines))
        broken += state == "broken"
    click.echo(f"\n{count(broken, 'problem')} to fix." if broken else "\nNothing is broken.")
    sys.exit(1 if broken else 0)
