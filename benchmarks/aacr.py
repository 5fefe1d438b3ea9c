"""Turn the pull requests of AACR-Bench into cases for `githarness eval`.

python benchmarks/aacr.py DATASET CLONES_DIR OUT [--repos OWNER/NAME,...] [--defects-only]
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from clones import find_clone, size_of

from githarness.evaluation.case import Commits, Expected, GitCase, save_case
from githarness.findings import Severity

# The data set grades nothing, so a comment's category stands in for its severity.
CATEGORIES: dict[str, tuple[str, Severity]] = {
    "Security Vulnerability": ("security", "critical"),
    "Code Defect": ("defect", "major"),
    "Performance": ("performance", "minor"),
    "Maintainability and Readability": ("readability", "minor"),
}


def expected_of(comment: dict[str, Any]) -> Expected:
    tag, severity = CATEGORIES[comment["category"]]
    line = comment["from_line"] if comment["side"] == "right" else None
    return Expected(
        path=comment["path"], line=line or None, severity=severity, description=comment["note"], tag=tag
    )


@click.command()
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.argument("clones", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(file_okay=False, path_type=Path))
@click.option("--repos", metavar="OWNER/NAME,...", help="Only these repositories.")
@click.option("--defects-only", is_flag=True, help="Leave out the comments on readability.")
def main(dataset: Path, clones: Path, out: Path, repos: str | None, defects_only: bool) -> None:
    """DATASET is a checkout of alibaba/aacr-bench, or its positive_samples.json."""
    file = dataset / "dataset/positive_samples.json" if dataset.is_dir() else dataset
    tally: Counter[str] = Counter({"written": 0})
    for pull in json.loads(file.read_bytes()):
        owner, project, _, number = urlsplit(pull["githubPrUrl"]).path.strip("/").split("/")[:4]
        if repos and f"{owner}/{project}" not in repos.split(","):
            continue
        base, head = pull["source_commit"], pull["target_commit"]
        expected = [
            each
            for each in map(expected_of, pull["comments"])
            if not defects_only or each.tag != "readability"
        ]
        if not (clone := find_clone(clones, f"{owner}/{project}")):
            tally["without a clone"] += 1
        elif not (
            clone.commit(base) and clone.commit(head) and clone.text("merge-base", base, head, ok=(0, 1))
        ):
            tally["with commits absent"] += 1
        elif not expected:  # that would not make it a clean change
            tally["with no comment left"] += 1
        else:
            case = GitCase(
                description=pull["githubPrUrl"],
                tags=sorted({each.tag for each in expected if each.tag}),
                stage="pr",
                git=Commits(clone=str(clone.root), base=base, head=head),
                expected=expected,
            )
            name = f"{owner}-{project}-{number}"
            save_case(case, out / f"{name}.toml")
            click.echo(f"{name}: {size_of(case, clone)}")
            tally["written"] += 1
    click.echo(f"Pull requests: {', '.join(f'{number} {what}' for what, number in tally.items())}.")


if __name__ == "__main__":
    main()
