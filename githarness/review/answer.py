"""Answering a person's question about a finding or a change, in plain text, with the reviewer's tools."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from githarness.findings import Finding
from githarness.git.change import FileChange
from githarness.llm.backend import text_of
from githarness.llm.budget import estimate_tokens
from githarness.llm.client import Client
from githarness.llm.errors import BadReply
from githarness.llm.replies import without_leading_thought
from githarness.review.guidance import GUIDANCE_TOKENS, Guidance, lines_within, quoted
from githarness.review.intent import Intent
from githarness.review.investigation import LAST_ROUND, Exploration, LoopLimits, ReviewedTree
from githarness.secrets import mask
from githarness.settings import Mode
from githarness.text import printable, shorten, split_lines
from githarness.tools.listing import changed_characters, file_diff, plain_rows, render

_FIRST_MESSAGE_TOKENS = 16_000
_SMALL_WINDOW = 5000
_LINES_AROUND_FINDING = 25
_LONGEST_TEXT = 6000  # in characters, of a question or an answer


@dataclass(frozen=True)
class Question:
    text: str
    finding: Finding | None = None  # None if it is about the whole change
    earlier: Sequence[str] = ()  # what was said before in its thread, oldest first
    open_findings: Sequence[Finding] = ()  # which a question about the whole change may mean
    place: str = ""  # `PATH:LINE` or `PATH`, if it was asked on a line without a finding

    @property
    def path(self) -> str:
        return self.finding.path if self.finding else re.sub(r":\d+$", "", self.place)


def answer_question(
    question: Question, prompt: str, intent: Intent, client: Client, tree: ReviewedTree
) -> str:
    """The masked answer. The caller has checked that the model may see the findings."""
    settings = tree.visibility.settings
    mode: Mode = settings.review.mode or "think"
    rounds = settings.review.max_rounds * bool(settings.context.max_files)
    if min(client.prompt_capacity(mode), settings.context.max_tokens) < _SMALL_WINDOW:
        mode, rounds = settings.review.mode or "standard", 0
    capacity = min(client.prompt_capacity(mode), settings.context.max_tokens)
    room = min(_FIRST_MESSAGE_TOKENS, (capacity - estimate_tokens(prompt)) * (3 if rounds else 4) // 5)
    known = tree.change.files[0].latest.known_credentials() if tree.change.files else frozenset()
    request = mask(_request(question, intent, tree, room), known)
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": request}]
    text = _Answering("answer", messages, client, tree, mode, LoopLimits(rounds, capacity, 0, 0)).answer()
    return shorten("\n".join(map(printable, split_lines(mask(text, known)))), _LONGEST_TEXT)


class _Answering(Exploration):
    def answer(self) -> str:
        self.explore()
        if text := _said(self._draft or ""):
            return text
        # The results join the question and no tool is offered, so that the model can only answer.
        system, request, *turns = self.messages
        parts = [request["content"]]
        if results := [text_of(turn) for turn in turns if turn["role"] == "tool"]:
            parts += ["# What you looked up", *results, f"[{LAST_ROUND}]"]
        last = [system, {"role": "user", "content": "\n\n".join(parts)}]
        if text := _said(text_of(self._client.complete(self._stage, last, self._mode))):
            return text
        raise BadReply("The model's answer was empty. Ask again, or try another model.")


def _said(reply: str) -> str:
    return without_leading_thought(reply).strip()


def _request(question: Question, intent: Intent, tree: ReviewedTree, room: int) -> str:
    """The question comes last. The change gets the room that the rest leaves, and the tools serve what it lacks."""
    change, scope, finding = tree.change, tree.visibility, question.finding
    files = [file for file in change.files if not scope.left_out(file)]
    paths = [question.path] if question.path else [file.path for file in files]
    before = [
        Guidance(change, scope).for_paths(paths, min(GUIDANCE_TOKENS, room // 8)),
        intent.completed(change, scope).text(room // 12) if files else "",
    ]
    # The newest words are the last to be cut.
    earlier = lines_within([line for text in question.earlier for line in _lines(text)][::-1], room // 6)
    listed = lines_within([_in_brief(other) for other in question.open_findings], room // 4)
    after = [
        quoted("The open findings", listed) if listed else "",
        _finding_text(finding, tree, room // 4) if finding else "",
        quoted("Earlier in the conversation", earlier[::-1]) if earlier else "",
        quoted(
            f"The question, asked at {question.place}" if question.place else "The question",
            _lines(question.text),
        ),
    ]
    files.sort(key=lambda file: file.path not in paths)
    diffs = _diffs(files, room - estimate_tokens("".join(before + after)))
    return "\n\n".join(filter(None, [*before, *diffs, *after]))


def _in_brief(finding: Finding) -> str:
    place = f"{finding.path}:{finding.line}"
    return f"{finding.id} ({finding.severity}) in {place}: {finding.title}. {shorten(finding.detail, 600)}"


def _lines(text: str) -> list[str]:
    """A long text loses its middle, since a question often follows a pasted log."""
    text, half = mask(text), _LONGEST_TEXT // 2
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:half]}…{text[-half:]}"
    return [line for line in split_lines(text) if line.strip()]


def _diffs(files: Sequence[FileChange], room: int) -> list[str]:
    shown, others = [], []
    for file in files:
        diff = file_diff(file) if changed_characters(file) < 3 * room else None
        if diff and estimate_tokens(diff) < room:
            shown.append(diff)
            room -= estimate_tokens(diff)
        else:
            others.append(file.path)
    unseen = f"Also changed, and not shown: {printable(shorten(', '.join(others), 600))}" if others else ""
    return ["# Change", *shown, unseen] if files else []


def _finding_text(finding: Finding, tree: ReviewedTree, tokens: int) -> str:
    fields = {
        "quote": "\n".join(finding.excerpt.code) if finding.excerpt else "",
        "title": finding.title,
        "scenario": finding.detail,
        "related": ", ".join(f"{place.path}:{place.line}" for place in finding.related),
        "suggestion": finding.suggestion,
    }
    claim = json.dumps({key: shorten(text, 1500) for key, text in fields.items() if text}, ensure_ascii=False)
    source = "Your finding" if finding.rule == "model" else f"A finding of the built-in check {finding.rule}"
    parts = [f"# {source} ({finding.severity}) in {printable(finding.path)}, line {finding.line}\n{claim}"]
    version = tree.change.version_in(tree.change.head, finding.path)
    if version and version.is_text:
        span = range(finding.line - _LINES_AROUND_FINDING, finding.end_line + _LINES_AROUND_FINDING + 1)
        code = render(f"{finding.path}, as it is now", plain_rows(version, span))
        parts += [code] if estimate_tokens(code) <= tokens else []
    return "\n\n".join(parts)
