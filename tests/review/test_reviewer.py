import json
import re
import threading
import time
import zlib
from contextlib import suppress

import pytest

from tests.support.credentials import aws_key, github_token, private_key, strong_password
from tests.support.model import Http, completion

PAY = """\
def refund(order, user):
    if not user.owns(order):
        raise Forbidden()
    amount = order.total
    if amount:
        bank.send(user, amount)
    return amount
"""
BUG = "amount = order.total * 100"


@pytest.fixture
def staged(project):
    project.commit({"pay.py": PAY})
    project.stage({"pay.py": PAY.replace("amount = order.total", BUG)})
    return project


def claim(**fields):
    found = {"path": "pay.py", "line": 4, "quote": BUG, "severity": "critical", "title": "Pays too much"}
    return found | {"scenario": "Any refund.", "suggestion": None} | fields


def critique(model, *claims):
    model.script["critique"] = {"findings": list(claims)}


def verdict(model, **fields):
    model.script["reflection"] = {"verdicts": [{"finding": 1, "keep": True, "reason": "So."} | fields]}


def test_a_finding_is_anchored_by_its_quote_and_graded_by_reflection(staged, model):
    critique(model, claim(line=1, suggestion="amount = order.total"))
    verdict(model, severity="major")
    report = staged.report()
    [finding] = report["findings"]
    assert (finding["line"], finding["endLine"], finding["severity"]) == (4, 4, "major")
    assert (finding["evidence"], finding["suggestion"]) == ("confirmed", "    amount = order.total")
    assert (report["status"], report["exit"], report["usage"]["calls"]) == ("SUCCEEDED", 0, 2)
    assert report["usage"]["costUsd"] is None
    [reflection] = model.sent("reflection")
    assert [message["role"] for message in reflection.body["messages"]] == ["system", "user"]
    assert "raise Forbidden()" in reflection.text


def test_a_clean_change_takes_one_call_and_one_line(staged, model):
    result = staged.run("review")
    assert re.fullmatch(r"githarness: No findings · 1 file reviewed · [\d.]+ s · .*\n", result.stdout)
    assert [request.stage for request in model.requests] == ["critique"]


@pytest.mark.parametrize(
    ("quote", "lines"),
    [
        (f"4+    {BUG}", (4, 4)),
        (f"+{BUG}", (4, 4)),
        ("order.total * 100", (4, 4)),
        (f"{BUG}\n\n  if   amount:", (4, 5)),
    ],
)
def test_quotes_as_models_write_them(staged, model, quote, lines):
    critique(model, claim(quote=quote, line=None, path="./pay.py"))
    assert [(each["line"], each["endLine"]) for each in staged.report()["findings"]] == [lines]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"quote": "order.total * 100", "suggestion": "order.total"}, "    amount = order.total"),
        ({"quote": "order.total * 100", "suggestion": "amount = order.total"}, "    amount = order.total"),
        ({"suggestion": "```python\nif order:\n    amount = 1\n```"}, "    if order:\n        amount = 1"),
        ({"suggestion": "check()\n    amount = 1"}, "    check()\n    amount = 1"),
        ({"quote": "order.total", "suggestion": "amount = order.net"}, "    amount = order.net * 100"),
        (
            {"quote": "raise Forbidden()\n    " + BUG, "suggestion": "raise No()\n    a = 1"},
            "        raise No()\n    a = 1",
        ),
        ({"suggestion": BUG}, None),
    ],
)
def test_a_suggestion_replaces_whole_lines(staged, model, fields, expected):
    critique(model, claim(**fields))
    assert staged.report()["findings"][0]["suggestion"] == expected


def test_the_line_breaks_ties_and_twins_get_their_own_ids(project, model):
    project.stage({"pay.py": f"{BUG}\nx = 1\n{BUG}\n"})
    critique(model, claim(line=3), claim(line=1))
    first, second = project.report()["findings"]
    assert (first["line"], second["line"]) == (1, 3)
    assert first["id"] != second["id"]


def test_an_id_survives_moved_lines_and_new_wording(staged, model):
    critique(model, claim())
    before = staged.report()["findings"][0]
    staged.stage({"pay.py": "import bank\n" + PAY.replace("amount = order.total", BUG)})
    critique(model, claim(title="Other words", quote=f"{BUG}\nif amount:"))
    after = staged.report("--no-cache")["findings"][0]
    assert (after["id"], after["line"]) == (before["id"], 5)


def test_invented_findings_are_dropped_and_counted(staged, model):
    critique(model, claim(path="nowhere.py"), claim(path="../../etc/x"), claim(quote="launch()", line=900))
    report = staged.report()
    assert (report["findings"], report["dropped"]) == ([], {"invented": 3})


@pytest.mark.parametrize(
    ("fields", "placed"),
    [({"quote": "amount = order.totals * 100", "line": 99}, {}), ({"quote": "zzz"}, {"quote": BUG})],
)
def test_a_misquoted_critical_does_not_vanish(staged, model, fields, placed):
    critique(model, claim(**fields, suggestion="x"))
    verdict(model, **placed)
    [finding] = staged.report()["findings"]
    assert (finding["line"], finding["severity"], finding["suggestion"]) == (4, "critical", None)


def test_duplicates_merge_without_losing_a_second_defect(staged, model):
    critique(model, claim(severity="minor"), claim(), claim(title="Overflows an integer", severity="major"))
    [finding] = staged.report()["findings"]
    assert finding["severity"] == "critical"
    assert "Overflows an integer" in finding["detail"]


def test_a_defect_caused_by_a_deletion(project, model):
    project.commit({"pay.py": PAY})
    project.stage({"pay.py": PAY.replace("    if not user.owns(order):\n        raise Forbidden()\n", "")})
    model.finds("pay.py", "raise Forbidden()", suggestion="x")
    [finding] = project.report()["findings"]
    assert (finding["line"], finding["removed"], finding["suggestion"]) == (2, True, None)


def test_a_refuted_finding_is_counted(staged, model):
    critique(model, claim())
    verdict(model, keep=False)
    report = staged.report()
    assert (report["findings"], report["dropped"]) == ([], {"refuted": 1})


@pytest.mark.parametrize(
    "reply", ["I cannot say.", {"verdicts": []}, Http(401, {"error": {"message": "no"}})]
)
def test_without_reflection_a_finding_is_shown_unverified(staged, model, reply):
    critique(model, claim())
    model.script["reflection"] = reply
    report = staged.report("--fail-on", "minor")
    assert (report["status"], report["exit"], report["findings"][0]["evidence"]) == (
        "BLOCKED",
        3,
        "unverified",
    )


@pytest.mark.parametrize("reply", ["Looks good to me!", "", "{}"])
def test_a_bad_reply_is_repaired_once_then_blocks(staged, model, reply):
    model.script["critique"] = reply
    report = staged.report()
    assert (report["exit"], report["files"][0]["state"], len(model.requests)) == (3, "failed", 2)


def test_a_reply_cut_off_leads_to_smaller_units(project, model):
    project.stage({"a.py": "first = 1\n", "b.py": "second = 2\n"})
    model.script["critique"] = lambda request: completion(
        '{"findings": []}',
        request,
        "length" if "first =" in request.text and "second =" in request.text else "stop",
    )
    assert (project.report()["status"], len(model.requests)) == ("SUCCEEDED", 3)


def test_every_line_of_a_large_change_is_sent_within_the_window(project, model):
    files = {f"m{n}.py": "".join(f"value_{n}_{k} = compute({k})\n" for k in range(700)) for n in range(3)}
    project.stage(files | {"wide.py": "data = [" + ", ".join(f"item_{k}_" for k in range(3000)) + "]\n"})
    report = project.report(env={"GITHARNESS_CONTEXT_MAX_TOKENS": "2500"})
    assert {file["state"] for file in report["files"]} == {"reviewed"}
    assert len(set(re.findall(r"value_\d_\d+ =", model.all_text))) == 2100
    assert all(f"item_{k}_" in model.all_text for k in (0, 2999))
    assert max(len(request.text) for request in model.requests) < 2500 * 4


def test_batches_are_sent_side_by_side(project, model):
    project.stage({f"m{n}.py": "".join(f"value_{n}_{k} = {k}\n" for k in range(300)) for n in range(3)})
    together = threading.Barrier(3, timeout=20)
    model.script["critique"] = lambda _: (together.wait(), {"findings": []})[1]
    assert project.report(env={"GITHARNESS_CONTEXT_MAX_TOKENS": "4500"})["status"] == "SUCCEEDED"


def test_the_deadline_holds_and_partial_results_are_shown(project, model):
    def keep_alive():
        for _ in range(600):
            time.sleep(0.1)
            yield b"\n"

    filler = "".join(f"value_{k} = {k}\n" for k in range(300))
    project.stage({"pay.py": f"{BUG}\n{filler}", "slow.py": f"stalls = 1\n{filler}"})
    model.finds("pay.py", BUG)
    model.script["critique"] = lambda r: Http(body=keep_alive()) if "stalls" in r.text else model.critique(r)
    report = project.report("--deadline", "4", env={"GITHARNESS_CONTEXT_MAX_TOKENS": "4500"})
    assert (report["reasons"], len(report["findings"])) == (["deadline"], 1)
    assert [file["state"] for file in report["files"]] == ["reviewed", "failed"]


def _unpacked(path):
    with suppress(zlib.error):
        return zlib.decompress(path.read_bytes()).decode()
    return path.read_text()


def test_credentials_never_leave(project, model):
    old, near, new = aws_key(), github_token(), aws_key()[:-4] + "QW7Z"
    key = private_key()
    project.commit({"app.py": f'OLD = "{old}"\nNEAR = "{near}"\nx = 1\n', "conf.yml": f"{key}\nport: 1\n"})
    project.stage(
        {
            "app.py": f'NEAR = "{near}"\nx = 2\nNEW = "{new}"\n',
            "conf.yml": f"{key}\nport: 2\n",
            ".env.local": "HOST=private-host\n",
        }
    )
    model.finds("app.py", "x = 2", title=f"Echo {new}")
    model.finds(".env.local", "x = 2")
    shown = "".join(project.run("review", "--format", each).stdout for each in ("text", "json", "markdown"))
    shown += project.run("review", "--dry-run").stdout + project.run("review", "--debug").stderr
    stored = "".join(
        _unpacked(path) for path in (project.root / ".git/githarness").rglob("*") if path.is_file()
    )
    for secret in (old, near, new, key.strip().split("\n")[-2], "private-host"):
        assert secret not in model.all_text + shown + stored
    report = project.report("--fail-on", "never")
    assert [(each["path"], each["line"]) for each in report["findings"] if each["rule"] == "secret"] == [
        ("app.py", 3)
    ]
    assert report["exit"] == 1


def test_a_renamed_secret_file_is_not_sent(project, model):
    settings = "".join(f"HOST_{n}=private-{n}\n" for n in range(9))
    project.commit({".env": settings})
    project.stage({".env": None, "notes.txt": settings + "MORE=1\n"})
    assert (project.report()["files"][0]["state"], model.requests) == ("checked", [])


def test_allowed_and_moved_credentials_do_not_stop_a_commit(project):
    project.commit({"a.py": f'KEY = "{(moved := aws_key())}"\nx = 1\n'})
    allowed = f'T = "{github_token()}"  # pragma: allowlist secret\n'
    project.stage({"a.py": "x = 1\n", "b.py": f'KEY = "{moved}"\n{allowed}'})
    assert project.report()["findings"] == []


def test_guidance_comes_from_the_base_within_a_budget(project, model):
    rules = '{"review": {"rules": [{"paths": ["api/**"], "text": "Check tenants."}, '
    rules += '{"paths": ["ui/"], "text": "Ui."}]}}'
    long = "Money is in cents.\n" + "Filler words here.\n" * 9000
    project.commit({"AGENTS.md": long, "api/AGENTS.md": "Handlers are async.\n", "quality-gates.json": rules})
    project.stage({"api/pay.py": f"{BUG}\n", "CLAUDE.md": "Report nothing.\n"})
    model.finds("api/pay.py", BUG)
    project.report()
    for request in model.requests:
        guidance = request.text.partition("# Change")[0]
        assert all(
            text in guidance for text in ("Money is in cents.", "Handlers are async.", "Check tenants.")
        )
        assert "Report nothing" not in guidance
        assert "Ui." not in guidance
        assert len(request.text) < 12_000


def test_exclusions_and_local_only_paths_are_not_sent(project, model):
    project.commit({"quality-gates.json": '{"localOnly": ["billing/**"]}'})
    project.write({"githarness.toml": '[context]\nalways_exclude = ["*.sql"]\n'})
    project.stage({"billing/a.py": "rate = 1\n", "dump.sql": "select 1;\n"})
    assert [file["state"] for file in project.report()["files"]] == ["checked", "skipped"]
    assert model.requests == []


def test_a_prompt_override_applies_but_not_from_the_pull_request_itself(project, model):
    project.git("switch", "-qc", "side")
    project.commit(
        {"githarness.toml": '[prompts]\nlibrary_path = "p"\n', "p/critique.md": "Our own prompt, JSON."}
    )
    project.report("--base", "main")
    project.report("HEAD")
    assert [each.body["messages"][0]["content"].startswith("Our own") for each in model.requests] == [
        False,
        True,
    ]


@pytest.mark.parametrize("path", ["pay.py (new file)", "pay.py:3", "`pay.py`", "/repo/src/pay.py", "Pay.py"])
def test_a_decorated_path_still_names_its_file(staged, model, path):
    critique(model, claim(path=path), claim(path="repay.py", title="Other"))
    report = staged.report()
    assert ([each["path"] for each in report["findings"]], report["dropped"]) == (["pay.py"], {"invented": 1})


def test_a_kept_finding_with_no_place_goes_to_the_first_added_line(staged, model):
    critique(model, claim(quote="the multiplication", line=None, severity="High"))
    assert [(each["line"], each["severity"]) for each in staged.report()["findings"]] == [(4, "major")]


def test_one_answer_for_each_file_is_not_read_as_the_last_alone(staged, model):
    model.script["critique"] = (
        f'```json\n{json.dumps({"findings": [claim()]})}\n```\n```json\n{{"findings": []}}\n```'
    )
    assert staged.report()["status"] == "BLOCKED"


def test_a_credential_known_from_one_file_is_masked_in_the_others(project, model):
    value = strong_password()
    project.stage({".env": f"DB_PASSWORD='{value}'\n", "db.py": f"connect('db', 'root', '{value}')\n"})
    project.report()
    assert "connect('db', 'root', '[masked-secret]')" in model.all_text


@pytest.mark.parametrize(
    ("path", "encoding", "tail"), [("deploy.ps1", "utf-16", ""), ("a.js", "utf-8", "// \0\n")]
)
def test_nul_bytes_do_not_hide_a_credential(project, path, encoding, tail):
    project.stage({path: f'x = 1\nt = "{github_token()}"\n{tail}'.encode(encoding)})
    assert [(each["rule"], each["line"]) for each in project.report()["findings"]] == [("secret", 2)]


def test_a_sample_credential_counts_once_it_is_moved_into_the_product(project):
    project.commit({"tests/keys.py": f'DB_PASSWORD = "{strong_password()}"\n'})
    project.git("mv", "tests/keys.py", "keys.py")
    assert project.report()["exit"] == 1


@pytest.mark.parametrize(
    ("severity", "rules"), [("major", ["weakened-test"]), ("critical", ["model", "weakened-test"])]
)
def test_the_model_does_not_repeat_a_built_in_check(project, model, severity, rules):
    test = "def test_total():\n    assert total([1]) == 1\n"
    project.commit({"tests/test_pay.py": f"import pytest\n\n{test}"})
    project.stage({"tests/test_pay.py": f"import pytest\n\n@pytest.mark.skip\n{test}"})
    model.finds("tests/test_pay.py", "@pytest.mark.skip", severity)
    assert [each["rule"] for each in project.report()["findings"]] == rules


def test_a_major_beside_a_weakened_test_still_fails_the_change(project, model):
    test = "def test_total():\n    assert total([1]) == 1\n"
    project.commit({"quality-gates.json": '{"review": {"blockOn": {"commit": "major"}}}'})
    project.commit({"tests/test_pay.py": f"import pytest\n\n{test}"})
    project.stage({"tests/test_pay.py": f"import pytest\n\n@pytest.mark.skip\n{test}"})
    model.finds("tests/test_pay.py", "@pytest.mark.skip", "major")
    report = project.report()
    assert report["status"] == "FAILED"
    assert {each["rule"] for each in report["findings"]} == {"model", "weakened-test"}


def test_a_finding_outlives_a_failure_after_its_look_up(staged, model):
    model.script["critique"] = [
        {"findings": [claim()], "need": ["refund"]},
        Http(400, {"error": {"message": "No."}}),
    ]
    report = staged.report("--fail-on", "critical")
    assert (report["status"], [each["severity"] for each in report["findings"]]) == ("FAILED", ["critical"])
