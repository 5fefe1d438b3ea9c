"""The same look-ups, finding and verdict, in the format that each tool asks for."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from staging import Line

MARK = "ScriptedDefect"  # one word, so that a tool's line wrapping cannot split it
_TITLE = f"{MARK}: empty input is mishandled"
_SCENARIO = (
    "When the caller passes an empty value, this line takes the wrong branch "
    "and the command returns a stale result instead of an error."
)
_REASON = "The scenario holds."
_SUMMARY = "The change is sound, apart from how it handles empty input."
TOOL_ROUNDS = 2
_LINES_READ = 60
_LARGEST_GROUP = 10  # that open-code-review allows; smaller groups cost it more tokens


@dataclass
class Asked:
    body: dict[str, Any]
    stage: str | None
    text: str
    line: Line | None
    investigates: bool

    @property
    def look_up(self) -> tuple[dict[str, Any], str] | None:
        """The lines to read and the word to search for, while this conversation has tool rounds left."""
        done = sum(message["role"] == "assistant" for message in self.body["messages"])
        if not (self.investigates and self.line and self.body.get("tools") and done < TOOL_ROUNDS):
            return None
        first = 1 if done else max(1, self.line.number - _LINES_READ // 2)
        words = sorted(
            dict.fromkeys(re.findall(r"\w+", f"{self.line.text} {self.line.path}")), key=len, reverse=True
        )
        return {"start_line": first, "end_line": first + _LINES_READ - 1}, words[done % len(words)]


@dataclass
class Reply:
    kind: str  # "look-up", "finding", "verdict" or "other"
    content: object = None
    calls: Sequence[tuple[str, dict[str, Any]]] = ()  # each tool's name and arguments


def githarness(asked: Asked) -> Reply:
    if asked.stage == "reflection":
        numbers = re.findall(r"^Finding (\d+) \(", asked.text, re.MULTILINE)
        kept = [{"finding": int(n), "reason": _REASON, "keep": True, "severity": "major"} for n in numbers]
        return Reply("verdict", {"verdicts": kept})
    if not (line := asked.line):
        return Reply("other", {"findings": []})
    if look_up := asked.look_up:
        lines, word = look_up
        return Reply(
            "look-up", calls=[("read_file", {"path": line.path} | lines), ("grep", {"pattern": word})]
        )
    overview = [
        {"kind": kind, "path": line.path, "line": line.number, "text": _SUMMARY} for kind in ("does", "look")
    ]
    return Reply("finding", {"findings": [finding_at(line)], "overview": overview})


def finding_at(line: Line) -> dict[str, Any]:
    finding = {"path": line.path, "line": line.number, "quote": line.text.strip(), "severity": "major"}
    return finding | {"title": _TITLE, "scenario": _SCENARIO, "suggestion": None}


def pr_agent(asked: Asked) -> Reply:
    issues = " []"
    if line := asked.line:
        issues = (
            f"\n  - relevant_file: |\n      {line.path}\n    issue_header: |\n      {_TITLE}"
            f"\n    issue_content: |\n      {_SCENARIO}\n    start_line: {line.number}\n    end_line: {line.number}"
        )
    review = (
        "estimated_effort_to_review_[1-5]: 2\nrelevant_tests: |\n  No\n"
        f"key_issues_to_review:{issues}\nsecurity_concerns: |\n  No\n"
    )
    return Reply("finding" if line else "other", "review:\n" + textwrap.indent(review, "  "))


def gito(asked: Asked) -> Reply:
    if "--Issues Detected by You--" in asked.text:
        return Reply("other", _SUMMARY)
    if not (line := asked.line):
        return Reply("other", [])
    finding = {"title": _TITLE, "details": _SCENARIO, "tags": ["bug"], "severity": 2, "confidence": 1}
    place = {"start_line": line.number, "end_line": line.number}
    return Reply("finding", [finding | {"affected_lines": [place]}])


def lgtmaybe(asked: Asked) -> Reply:
    _, auditing, claims = asked.text.rpartition("Findings (indexed from 0):\n")
    if auditing:
        count = len(json.JSONDecoder().raw_decode(claims)[0])
        kept = [
            {"index": n, "keep": True, "confidence": 9, "broad": False, "needs": []} for n in range(count)
        ]
        return Reply("verdict", {"verdicts": kept})
    if not (line := asked.line):
        return Reply("other", {"findings": []})
    finding = {"path": line.path, "line": line.number, "severity": "high", "title": _TITLE}
    finding |= {"body": _REASON, "failure_scenario": _SCENARIO, "anchor": line.text}
    return Reply("finding", {"findings": [finding]})


def open_code_review(asked: Asked) -> Reply:
    """An agent: it groups the files, plans, comments and finishes, and then filters its comments."""
    tools = {tool["function"]["name"] for tool in asked.body.get("tools", [])}
    if "approve_all_comments" in tools:
        return Reply("verdict", calls=[("approve_all_comments", {})])
    if "Group the following changed files:" in asked.text:
        files = [int(index) for index in re.findall(r"^\[(\d+)\] ", asked.text, re.MULTILINE)]
        groups = [files[start : start + _LARGEST_GROUP] for start in range(0, len(files), _LARGEST_GROUP)]
        return Reply("other", [{"label": f"part {group[0]}", "files": group} for group in groups])
    if not tools:
        return Reply("other", f"Summary: A small change.\n\nIssues\n1. [high] {_SCENARIO}")
    if not (line := asked.line) or MARK in asked.text:  # its second round lists what the first one found
        return Reply("other", calls=[("task_done", {"state": "DONE"})])
    if look_up := asked.look_up:
        lines, word = look_up
        read, search = {"file_path": line.path} | lines, {"search_text": word, "case_sensitive": True}
        return Reply("look-up", calls=[("file_read", read), ("code_search", search)])
    comment = {"path": line.path, "existing_code": line.text, "content": f"{_TITLE}. {_SCENARIO}"}
    comment |= {"category": "bug", "severity": "high"}
    return Reply("finding", calls=[("code_comment", {"comments": [comment]})])
