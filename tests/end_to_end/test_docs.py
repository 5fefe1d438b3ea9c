"""The manual and the help texts describe the product as it is."""

import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from githarness.agents.personas import load_personas
from githarness.agents.task import Contract
from githarness.cli import cli
from githarness.evaluation.case import GitCase, WrittenCase
from githarness.policy.loading import parse_policy
from githarness.settings import Settings
from githarness.validation import validate

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Hidden folders hold installed tools, whose pages are not this project's.
MARKDOWN = sorted([*ROOT.glob("*.md"), *ROOT.glob("[!.]*/**/*.md")])
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SPAN = re.compile(r"`([^`]+)`")
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
# `/githarness …` is a comment on a pull request; a longer path is the program.
CALL = re.compile(r"(?:^|\$ |=\S+ |-- |bin/)githarness ([a-z-].*)", re.MULTILINE)
OPTIONS_OF_OTHER_PROGRAMS = {"--build-arg", "--no-verify"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(page.read_text("utf-8")) if language in languages]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def spans(page):
    return [" ".join(span.split()) for span in SPAN.findall(prose(page))]


def commands(group=cli):
    context = click.Context(group)
    for name in group.list_commands(context):
        yield (command := group.get_command(context, name))
        if isinstance(command, click.Group):
            yield from commands(command)


def parse(line, command=cli):
    """Raises on an unknown command, option or choice. Prose may leave out what is required."""
    words = shlex.split(re.split(r" [|>&] ?| \$| …", line)[0], comments=True)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        _, command, words = command.resolve_command(click.Context(command), words)
    context = click.Context(command)
    given, extra, _ = command.make_parser(context).parse_args(words)
    if extra:
        raise click.UsageError(f"Unexpected arguments: {extra}")
    for each in command.params:
        if isinstance(each.type, click.Choice) and isinstance(value := given.get(each.name), str):
            each.type.convert(value, each, context)


@pytest.mark.parametrize("line", ["revue", "review --fast", "review --format pdf", "members add", "cost now"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line)


@each_page
def test_commands_parse(page):
    for text in [*blocks(page, "sh", "console", "yaml"), *spans(page)]:
        for line in CALL.findall(text):
            parse(line)


@each_page
def test_options_named_alone_exist(page):
    names = {command.name for command in commands()}
    known = {name for command in [cli, *commands()] for each in command.params for name in each.opts}
    known.add("--help")
    ours = [span for span in spans(page) if span.startswith("--") or span.split()[0] in names]
    assert set(OPTION.findall(" ".join(ours))) - known - OPTIONS_OF_OTHER_PROGRAMS == set()


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MARKDOWN, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", SPAN.sub("", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_json_examples_are_valid(page):
    for text in blocks(page, "json"):
        data = json.loads(text)
        if "goal" in data:
            validate(Contract, data, page.name)
        elif data.keys().isdisjoint({"runId", "mcpServers"}):  # a report, and another program's settings
            parse_policy(text.encode())


@each_page
def test_toml_examples_are_valid(page):
    for text in blocks(page, "toml"):
        data = tomllib.loads(text)
        if text.startswith("# personas.toml"):
            assert data.keys() <= load_personas(lambda _, text=text: text.encode()).keys()
        elif "description" in data:
            validate(GitCase if "git" in data else WrittenCase, data, page.name)
        elif "mcp_servers" not in data:  # Codex's settings, which Codex itself is tested with
            validate(Settings, data, page.name)


def test_the_reference_is_up_to_date():
    generator = runpy.run_path(str(ROOT / "docs/generate_reference.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["render"](), "Run docs/generate_reference.py."


@pytest.mark.parametrize("group", [cli, *(each for each in commands() if isinstance(each, click.Group))])
def test_help_cuts_no_summary_short(group):
    listing = group.get_help(click.Context(group, terminal_width=78)).partition("Options:")[2]
    assert "..." not in listing
    context = click.Context(group)
    shown = [name for name in group.list_commands(context) if not group.get_command(context, name).hidden]
    assert all(f"\n  {name} " in listing for name in shown)


def test_every_option_is_explained():
    options = ((command, each) for command in commands() for each in command.params)
    bare = [(c.name, each.name) for c, each in options if isinstance(each, click.Option) and not each.help]
    assert bare == []
