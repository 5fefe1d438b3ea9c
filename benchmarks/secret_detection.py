"""How many credentials reach the model or pass a commit, and how many harmless look-alikes stop one.

python -m benchmarks.secret_detection CASES.jsonl

Each line of the file is {"path", "text", "secret"}, where the secret is null for a look-alike.
"""

import json
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import TextIO

import click

from githarness.text import escape_for_log
from tests.support.model import ScriptedModel
from tests.support.project import Project

_PIECE = 12  # characters of a credential that count as a leak


def review(folder: Path, path: str, text: str) -> tuple[bool, str]:
    """Whether the secret check stops a commit that adds the file, and all that the model is sent."""
    project = Project(folder)
    project.commit({".gitattributes": "* -text\n"})
    project.stage({path: text})
    with ScriptedModel() as model:
        settings = {"BASE_URL": model.url, "API_KEY": "scripted", "MODEL": "scripted"}
        variables = {f"GITHARNESS_{name}": value for name, value in settings.items()}
        report = project.report(env=variables)
        found = [finding["id"] for finding in report["findings"] if finding["rule"] == "secret"]
        if found and not model.requests:
            # A stopped run calls no model, but the file is sent once its findings are dismissed.
            for finding_id in found:
                project.run("dismiss", finding_id, "--reason", "To measure masking.")
            project.report(env=variables)
        return bool(found), model.all_text


def leaks(secret: str, text: str, sent: str) -> bool:
    """Whether the whole credential was sent, or a piece that the rest of the file does not hold too."""
    rest = text.replace(secret, "")
    lines = [line for line in secret.splitlines() if not line.startswith("-----")]
    pieces = (line[start : start + _PIECE] for line in lines for start in range(len(line) - _PIECE + 1))
    return secret in sent or any(piece in sent and piece not in rest for piece in pieces)


@click.command()
@click.argument("cases", type=click.File(encoding="utf-8"))
def main(cases: TextIO) -> None:
    """Review each case as the only file of a commit, with a scripted model on loopback."""
    tally: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="githarness-secrets-", ignore_cleanup_errors=True) as scratch:
        _forget_the_user(Path(scratch))
        for number, line in enumerate(filter(str.strip, cases), 1):
            case = json.loads(line)
            stopped, sent = review(Path(scratch, str(number)), case["path"], case["text"])
            if case["secret"] is None:
                outcomes = {"look-alike": True, "stopped wrongly": stopped}
            else:
                leaked = leaks(case["secret"], case["text"], sent)
                outcomes = {"credential": True, "reached the model": leaked, "passed": not stopped}
            _, *faults = happened = [outcome for outcome, holds in outcomes.items() if holds]
            tally.update(happened)
            if faults:
                click.echo(escape_for_log(f"  {number} {case['path']}: {', '.join(faults)}"))
    click.echo(
        f"{tally['credential']} credentials: {tally['reached the model']} reached the model, "
        f"{tally['credential'] - tally['passed']} stopped the commit\n"
        f"{tally['look-alike']} look-alikes: {tally['stopped wrongly']} stopped the commit"
    )


def _forget_the_user(scratch: Path) -> None:
    """No key or setting of the user's may send a case to a real model."""
    for name in list(os.environ):
        if name.startswith(("GIT_", "GITHARNESS_")) or name.endswith("_API_KEY"):
            del os.environ[name]
    (scratch / "gitconfig").write_text("[user]\nname = Benchmark\nemail = benchmark@example.com\n")
    os.environ.update(GIT_CONFIG_GLOBAL=str(scratch / "gitconfig"), GIT_CONFIG_NOSYSTEM="1")
    os.environ.update(dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(scratch)))


if __name__ == "__main__":
    main()
