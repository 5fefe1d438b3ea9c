"""Files reach the checks and the model as their authors see them, however they were saved."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.git import selectors
from githarness.git.change import Edit
from githarness.git.masked_lines import MaskedLines
from githarness.git.notebook import Notebook
from githarness.secrets import MASK
from githarness.text import decode, encoding_of
from tests.review.test_changes import BAD, BUG, GOOD, places, states
from tests.support.credentials import github_token, private_key, random_text
from tests.support.model import calling

WIDE = [("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "utf-16-le"), ("\ufeff", "utf-32-le")]
FILLER = "".join(f"value_{n} = compute({n})\n" for n in range(200))


def staged_file(project):
    return selectors.staged(project.repository).files[0]


@pytest.mark.parametrize(("mark", "encoding"), WIDE)
def test_wide_text_is_reviewed_by_its_own_lines(project, model, mark, encoding):
    def saved(code):
        # Each of these two characters holds the byte of a line feed.
        return f"{mark}# 上《\n{FILLER}{code}".replace("\n", "\r\n").encode(encoding)

    project.commit({"mean.py": saved(GOOD)})
    project.stage({"mean.py": saved(BAD)})
    file = staged_file(project)
    assert file.edits == [Edit(range(203, 204), range(203, 204))]
    assert file.new.from_utf8(file.new.utf8.replace(b"/ 0", b"/ count")) == saved(GOOD)
    model.finds("mean.py", BUG)
    assert places(project.report()) == [("mean.py", 203)]


def test_a_token_in_a_large_utf16_file_stops_the_commit(project):
    dump = "INSERT INTO t VALUES (1, N'row');\r\n" * 5000 + f"-- {github_token()}\r\n"
    project.stage({"dump.sql": dump.encode("utf-16")})
    report = project.report("--no-model")
    assert (report["exit"], places(report)) == (1, [("dump.sql", 5001)])


def test_a_token_that_a_shell_appended_to_utf16_stops_the_commit(project):
    project.stage({"run.ps1": "$a = 1\r\n".encode("utf-16") + f"$t = '{github_token()}'\n".encode()})
    assert project.report("--no-model")["reasons"] == ["critical-finding", "secret"]


def test_saving_utf16_as_utf8_changes_no_line(project, model):
    project.commit({"mean.py": GOOD.encode("utf-16")})
    project.stage({"mean.py": GOOD})
    assert states(project.report()) == {"mean.py": ("checked", "text unchanged")}


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("cp1252", "# Größe prüfen – 5 €"),  # noqa: RUF001
        ("cp1252", "# café"),
        ("gbk", "# 计算订单总价"),
        ("cp932", "# ユーザーの認証を行う \\ ~"),
        ("cp1251", "# Проверка прав пользователя"),
    ],
)
def test_one_comment_in_a_code_page_reaches_the_model_intact(project, model, encoding, comment):
    project.stage({"mean.py": f"{FILLER}{comment}\n".encode(encoding)})
    project.report()
    assert f"201+{comment}" in model.all_text


def test_an_edit_that_the_encoding_cannot_hold_is_refused(project):
    project.stage({"a.txt": "café\n".encode("cp1252")})
    version = staged_file(project).new
    assert version.from_utf8("thé\n".encode()) == b"th\xe9\n"
    with pytest.raises(UnicodeError):
        version.from_utf8("茶\n".encode())


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_utf8_is_never_taken_for_anything_else(text):
    assert encoding_of(text.encode()) == "utf-8"
    assert encoding_of(f"{text} é ".encode() + b"\xff") == "utf-8"


@given(st.lists(st.binary(max_size=6).map(lambda noise: noise.replace(b"\0", b"")), max_size=30))
def test_no_guess_changes_code_or_line_numbers(noise):
    data = b"".join(part + b"\nx = a[0] \\ ~b\n" for part in noise)
    text = decode(data, encoding_of(data))
    assert (text.count("\n"), text.count("\nx = a[0] \\ ~b\n")) == (data.count(b"\n"), len(noise))


@pytest.mark.parametrize(
    "data", [b"\0" * 99, b"\x89PNG\0\0", b"\xff\xfe\0\0\1\0\0\0", b"\1\0\2\0" * 9, b"a\0"]
)
def test_binary_data_is_not_taken_for_wide_text(project, data):
    project.stage({"data": data})
    assert staged_file(project).new.is_binary


def cell(source, *outputs, kind="code"):
    lines = source.splitlines(keepends=True)
    return {"cell_type": kind, "metadata": {}, "outputs": list(outputs), "source": lines}


def printed(text):
    return {"name": "stdout", "output_type": "stream", "text": text.splitlines(keepends=True)}


def notebook(*cells, indent=1):
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}, indent=indent) + "\n"


def line_of(saved, text):
    return saved[: saved.index(text)].count("\n") + 1


def test_a_notebook_is_reviewed_as_code_on_the_lines_of_its_json(project, model):
    saved = notebook(cell("# Means", kind="markdown"), cell(f'print("é")\n{BAD}', printed("epoch 1\n")))
    project.stage({"a.ipynb": saved})
    model.finds("a.ipynb", BUG, suggestion="return total / count")
    report = project.report()
    assert places(report) == [("a.ipynb", line_of(saved, BUG))]
    assert (report["findings"][0]["code"], report["findings"][0]["suggestion"]) == (f"    {BUG}", None)
    assert report["findings"][0]["title"].endswith("(cell 2)")
    assert f"\n{line_of(saved, 'epoch 1')}+" not in model.all_text
    assert '+print("é")' in model.all_text
    assert "+# %% cell 2 (code)" in model.all_text


@pytest.mark.parametrize("indent", [1, None])
def test_no_tool_shows_a_notebooks_outputs(project, model, indent):
    nested = {"output_type": "display_data", "data": {"application/json": {"cells": [cell("row 8812")]}}}
    project.commit({"a.ipynb": notebook(cell("fit(1)", printed("row 8810\n")), indent=indent)})
    project.stage({"a.ipynb": notebook(cell("fit(2)", printed("row 8811\n"), nested), indent=indent)})
    calls = [("read_file", {"path": "a.ipynb", "before": before}) for before in (False, True)]
    calls += [("grep", {"pattern": "row|fit"}), ("git_diff", {})]
    model.script["critique"] = [calling(*calls), {"findings": []}]
    assert states(project.report()) == {"a.ipynb": ("reviewed", None)}
    assert model.sent("critique")[-1].text.count("fit(2)") == 4
    assert "row 881" not in model.all_text


def test_running_a_notebook_again_costs_nothing(project, model):
    project.commit({"a.ipynb": notebook(cell(GOOD)), "quality-gates.json": '{"limits": {"maxLines": 9}}'})
    project.stage({"a.ipynb": notebook(cell(GOOD, printed("loss 0.1\n" * 50)))})
    report = project.report()
    assert (report["status"], model.requests) == ("SUCCEEDED", [])
    assert states(report) == {"a.ipynb": ("checked", "no cell's source changed")}


VALUE = "Kx7" + random_text(25)


@pytest.mark.parametrize("layout", ["lines", "strings", "one line"])
@pytest.mark.parametrize(
    ("leaking", "secret"),
    [
        (cell(f'# Set up\nkey = os.getenv("WEATHER_API_KEY", "{VALUE}")\nrun()'), VALUE),
        (cell("show()", printed(f"\x1b[31m{github_token()}\x1b[0m\n")), github_token()),
        (cell("show()", printed(private_key())), "-----BEGIN"),
    ],
    ids=["in the source", "in a coloured output", "a key in an output"],
)
def test_a_secret_in_a_notebook_stops_the_commit(project, model, layout, leaking, secret):
    leaking = leaking | {"source": "".join(leaking["source"])} if layout == "strings" else leaking
    saved = notebook(cell("import os"), leaking, indent=None if layout == "one line" else 1)
    project.stage({"a.ipynb": saved})
    report = project.report()
    assert (report["exit"], places(report)) == (1, [("a.ipynb", line_of(saved, secret))])
    assert report["findings"][0]["title"].endswith("(cell 2)") is (layout != "one line")
    assert secret not in json.dumps(report) + project.run("review", "--dry-run").stdout


def test_a_notebook_that_a_merge_broke_shows_its_markers_and_no_output():
    saved = notebook(cell("a = 1\nb = 2", printed("row 1\n"))).replace('    "b = 2"', '<<<<<<< HEAD\n"b = 2"')
    shown = list(filter(None, Notebook(saved[:-9]).lines(str)))
    assert shown == ["# %% cell 1 (code)", "a = 1", "<<<<<<< HEAD", "b = 2"]


def test_a_notebook_of_format_3():
    cells = [{"cell_type": "code", "input": ["a = 1"], "outputs": [printed("row 1")]}]
    saved = json.dumps({"worksheets": [{"cells": cells}]}, indent=1)
    assert list(filter(None, Notebook(saved).lines(str))) == ["# %% cell 1 (code)", "a = 1"]


CODE = st.lists(st.sampled_from([*'"\\{}[]:, aé\n', '"source": ', '"outputs"', "<<<<<<<"])).map("".join)


@given(st.lists(st.tuples(CODE, CODE), min_size=1, max_size=4), st.sampled_from([1, 4]))
def test_every_source_line_keeps_its_number_and_no_output_is_shown(cells, indent):
    saved = notebook(*(cell(source, printed(f"OUT{output}OUT")) for source, output in cells), indent=indent)
    parsed = Notebook(saved)
    lines, raw = parsed.lines(str), saved.splitlines()
    numbers = sorted(number for number in parsed.source_lines if not lines[number - 1].startswith("# %%"))
    assert [lines[n - 1] for n in numbers] == [line for source, _ in cells for line in source.splitlines()]
    assert all(json.loads(raw[n - 1].rstrip(",")).rstrip("\n") == lines[n - 1] for n in numbers)
    assert len(lines) == len(raw) == parsed.text.count("\n")
    assert "OUT" not in "".join(lines)
    assert parsed.text.count("OUT") == 2 * len(cells)


def test_a_large_file_is_masked_only_where_it_is_read():
    masked = []
    lines = MaskedLines([f"a{n}" for n in range(100_000)], lambda text: masked.append(text) or text.upper())
    assert (len(lines), lines[-1], lines[-3:-1]) == (100_000, "A99999", ["A99997", "A99998"])
    assert sum(text.count("\n") for text in masked) < 2000
    assert list(lines) == [f"A{n}" for n in range(100_000)]


def test_a_key_across_two_blocks_of_a_large_file_is_masked(project):
    row = "INSERT INTO t VALUES (1, 'a row of no interest');\n"
    start = row * 29_995 + private_key()
    project.commit({"dump.sql": start})
    project.stage({"dump.sql": start + row})
    version = staged_file(project).new
    assert version.is_large
    assert version.lines[29_996:-2] == [MASK] * (private_key().count("\n") - 2)


def test_settings_saved_as_utf16_are_obeyed(project, model):
    project.commit({"githarness.toml": '[context]\nalways_exclude = ["données/"]\n'.encode("utf-16")})
    project.stage({"données/a.py": GOOD})
    assert states(project.report()) == {"données/a.py": ("skipped", "excluded by context.always_exclude")}
