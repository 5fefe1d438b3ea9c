"""In each sample, `target` is defined from the line marked FIRST to the one marked LAST."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from githarness.context.sources import outline_of
from githarness.context.symbols import defined_on, definitions_around
from githarness.git import selectors

SAMPLES = {
    "nested.py": "def outer():\n    @cache  # FIRST\n    def target(\n        a,\n    ):\n"
    "        s = '''\nflush left\n'''\n"
    "        return a  # LAST\n    return target(1)\n",
    "a.js": "function outer() {\n  const target = (a) => { // FIRST\n    return a;\n  }; // LAST\n  target(1);\n}\n",
    "a.ts": "class A {\n  private async target<T>(a: T): Promise<T> { // FIRST\n    return a;\n"
    "  } // LAST\n  b() {}\n}\n",
    "a.go": "package a\n\nfunc (s *S) target(a int) (int, error) { // FIRST\n\treturn a, nil\n} // LAST\n\nvar b = 1\n",
    "a.rs": "impl S {\n    pub fn target<T>(a: T) -> T // FIRST\n    where\n        T: Copy,\n"
    "    {\n        a\n    } // LAST\n}\n",
    "a.c": "int target(int a);\n\nstatic int *target(int a, /* FIRST */\n                   int b)\n"
    "{\n#ifdef X\n  if(a) {\n"
    "#else\n  if(b) {\n#endif\n    goto out;\n  }\nout:\n  return 0;\n} /* LAST */\n\nint c;\n",
    "macro.h": "#define target(a) /* FIRST */ \\\n  ((a) + 1) /* LAST */\n#define other 1\n",
    "A.java": "class A {\n  int target(int a) throws E { // FIRST\n    return a;\n  } // LAST\n"
    "  int b = target(1);\n}\n",
    "a.rb": "class A\n  def self.target(a) # FIRST\n    a\n  rescue E\n    0\n  end # LAST\n\n  def b; end\nend\n",
    "a.php": "<?php\nclass A {\n    public function target($a) // FIRST\n    {\n        return $a;\n    } // LAST\n}\n",
    "A.cs": "class A\n{\n    public int target(int a) // FIRST\n    {\n        return a;\n    } // LAST\n}\n",
    "B.cs": "class B\n{\n    public int target // FIRST\n    {\n        get { return 1; }\n    } // LAST\n}\n",
    "a.kt": "class A {\n    fun <T> List<T>.target(a: Int): Int { // FIRST\n        return a\n    } // LAST\n}\n",
    "a.lua": "local M = {}\nfunction M.target(a) -- FIRST\n  if a then\n    return 1\n  end\nend -- LAST\nreturn M\n",
    "b.lua": "local M = {\n  target = function(a) -- FIRST\n    return a\n  end, -- LAST\n}\n",
    "a.swift": "struct A {\n    func target(a: Int) -> Int { // FIRST\n        return a\n    } // LAST\n}\n",
    "a.ex": "defmodule A do\n  def target(a) do # FIRST\n    a\n  end # LAST\nend\n",
    "a.sh": "target() { # FIRST\n  echo hi\n} # LAST\ntarget\n",
}


@pytest.mark.parametrize("path", SAMPLES)
def test_a_definition_is_shown_whole(project, tools, path):
    project.commit({path: SAMPLES[path]})
    heading, *rows = tools()("find_symbol", name="target").partition("\n\n")[0].split("\n")
    lines = SAMPLES[path].split("\n")
    first, last = (next(n for n, line in enumerate(lines, 1) if mark in line) for mark in ("FIRST", "LAST"))
    assert heading == f"## {path}: defines `target`"
    assert [int(re.match(r"\d+", row)[0]) for row in rows] == list(range(first, last + 1))


@pytest.mark.parametrize(
    ("path", "owner"),
    [("a.rb", "A"), ("a.php", "A"), ("A.cs", "A"), ("a.kt", "A"), ("a.lua", "M"), ("b.lua", "")],
)
def test_the_generic_tier_has_outlines(project, path, owner):
    project.stage({path: SAMPLES[path]})
    [file] = selectors.staged(project.repository).files
    assert [(each.owner, each.kind) for each in outline_of(file.new).named("target")] == [(owner, "function")]


def test_uses_are_told_apart_and_shown_under_their_function(project, tools):
    code = (
        "def setup(c):\n    c.limit = 0\n"
        + "    pass\n" * 9
        + "def use(c):\n"
        + "    pass\n" * 9
        + "    f(c.limit)\n"
    )
    project.commit({"a.py": code, "b.sql": "select limit(1);\n"})
    result = tools()("find_symbol", name="Config.limit")
    assert "## a.py: writes it at 2; reads it at 22" in result and "## b.sql: calls it at 1" in result
    assert "12 def use(c):" in result


@pytest.mark.parametrize("files", [9, 200])
def test_the_named_owner_comes_first(project, tools, files):
    project.commit(
        {f"m{n}.py": f"class C{n}:\n    def run(self):\n        return {n}\n" for n in range(files)}
    )
    assert tools()("find_symbol", name="C8.run").startswith("## m8.py: defines `run`")


@given(
    st.lists(
        st.text(" \t(){}:=#*<>,.afn\\", max_size=60) | st.sampled_from(["def f():", "(" * 5000]), min_size=1
    )
)
def test_any_text_has_definitions_only_above_a_line(lines):
    assert all(
        0 < line < len(lines) and defined_on(lines, line) for line in definitions_around(lines, len(lines))
    )
