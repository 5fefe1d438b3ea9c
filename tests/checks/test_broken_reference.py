import pytest

from githarness.checks.broken_reference import check_broken_references
from githarness.git import selectors

LOAD = "def load(path):\n    return path\n"
STORE = "class Store:\n    def put(self, key):\n        pass\n\n    def drop_all(self):\n        pass\n"
NO_DROP = STORE.partition("\n    def drop_all")[0]
USE_LOAD = "from pkg.lib import load\n\nload(1)  # stale\n"
USE_STORE = "from pkg.lib import Store\n\ndef run(store: Store):\n    store.drop_all()  # stale\n"
JAVA = "package a;\npublic class Lib {\n  public Lib(int a) {}\n  public int put(int a) { return a; }\n}\n"
JAVA_USE = "package b;\nimport a.Lib;\nclass App {\n  Lib lib;\n  int run() {\n  return lib.put(1); // stale\n  }\n}\n"
GO = "package lib\n\ntype Store struct{}\n\nfunc New() *Store { return nil }\n\nfunc (s *Store) Put(a int) {}\n"
GO_USE = 'package main\n\nimport "x.test/m/lib"\n\nfunc main() {\n\ts := lib.New()\n\ts.Put(1) // stale\n}\n'
RUST = "pub struct Store;\nimpl Store {\n    pub fn put(&self, a: u8) {}\n}\n"
RUST_USE = "mod store;\nuse crate::store::Store;\nfn run(s: &Store) {\n    s.put(1); // stale\n}\n"
CPP = "class Store {\n public:\n  void put(int a);\n};\n"
CPP_USE = '#include "store.h"\nvoid run(Store* s) {\n  s->put(1); // stale\n}\n'
C_USE = '#include "lib.h"\nint main(void) {\n  return load(1); // stale\n}\n'
TS = "export function load(a: number) {\n  return a\n}\n"


def python(old, new, user, /, **others):
    before = {"pkg/__init__.py": "", "pkg/lib.py": old, "app.py": user}
    return before, {"pkg/lib.py": new} | {f"pkg/{name}.py": text for name, text in others.items()}


def edit(path, old, new, others):
    return {path: old} | others, {path: new}


def java(new, user=JAVA_USE):
    return edit("src/a/Lib.java", JAVA, new, {"src/b/App.java": user})


BREAKS = {
    "removed": python(LOAD, "", USE_LOAD),
    "deleted module": python(LOAD, None, USE_LOAD),
    "new parameter": python(LOAD, LOAD.replace("(path)", "(path, mode)"), USE_LOAD),
    "parameter on its own line": python(
        "def load(\n    a,\n):\n    pass\n", "def load(\n    a,\n    b,\n):\n    pass\n", USE_LOAD
    ),
    "renamed keyword": python(LOAD, LOAD.replace("path", "file"), USE_LOAD.replace("(1)", "(path=1)")),
    "import alone": python(LOAD, "", "from pkg.lib import load  # stale\n"),
    "module attribute": python(LOAD, "", "import pkg.lib\npkg.lib.load(1)  # stale\n"),
    "aliased import": python(
        LOAD, "def load(a, b): ...\n", "from pkg.lib import load as get\nget(1)  # stale\n"
    ),
    "BOM and CRLF": python(
        "\ufeff" + LOAD.replace("\n", "\r\n"), "", "\ufeff" + USE_LOAD.replace("\n", "\r\n")
    ),
    "typed receiver": python(STORE, NO_DROP, USE_STORE),
    "constructor": python(
        "class A:\n    def __init__(self): ...\n",
        "class A:\n    def __init__(self, b): ...\n",
        "from pkg.lib import A\nA()  # stale\n",
    ),
    "re-export": edit(
        "pkg/lib.py",
        LOAD,
        "def load(): ...\n",
        {"pkg/__init__.py": "from .lib import load\n", "app.py": "import pkg\npkg.load(1)  # stale\n"},
    ),
    "typescript barrel": edit(
        "lib.ts",
        TS,
        TS.replace("number", "number, b: string"),
        {
            "index.ts": "export * from './lib.js'\n",
            "app.ts": "import {load} from './index'\nload(1) // stale\n",
        },
    ),
    "commonjs": edit(
        "lib.js",
        "function load() {}\nmodule.exports = { load }\n",
        "module.exports = {}\n",
        {"app.js": "const lib = require('./lib')\nlib.load() // stale\n"},
    ),
    "go": edit(
        "lib/a.go", GO, GO.replace("a int", "a, b int"), {"go.mod": "module x.test/m\n", "main.go": GO_USE}
    ),
    "rust": edit("src/store.rs", RUST, RUST.replace("put", "set"), {"src/lib.rs": RUST_USE}),
    "java removed": java(JAVA.replace("put", "set")),
    "java parameters": java(JAVA.replace("put(int a", "put(int a, int b")),
    "java constructor": java(
        JAVA.replace("Lib(int a", "Lib("), JAVA_USE.replace("lib.put(1)", "new Lib(1).hashCode()")
    ),
    "java static import": java(
        JAVA.replace("put", "set"), JAVA_USE.replace("a.Lib;", "static a.Lib.put;").replace("lib.put", "put")
    ),
    "c parameters": edit(
        "include/lib.h", "int load(int a);\n", "int load(int a, char *b);\n", {"src/main.c": C_USE}
    ),
    "c removed": edit("lib.h", "int load(int a);\n", "int read_all(int a);\n", {"main.c": C_USE}),
    "built-in base": python(
        STORE.replace("Store", "Store(dict)"), NO_DROP.replace("Store", "Store(dict)"), USE_STORE
    ),
    "lost import under a remark": edit(
        "lib.ts", TS, "", {"app.ts": "import {load} from './lib'\n// @ts-expect-error\nload(1).x // stale\n"}
    ),
    "rust field named like a method": edit(
        "src/store.rs",
        RUST,
        RUST.replace("put", "set"),
        {
            "src/lib.rs": "mod store;\nstruct A { s: store::Store }\n"
            "impl A {\n    fn s(&self) {\n        self.s.put(1); // stale\n    }\n}\n"
        },
    ),
    "c++ method": edit("store.h", CPP, CPP.replace("int a", "int a, int b"), {"app.cc": CPP_USE}),
    "c++ namespace": edit(
        "lib.h",
        "namespace n {\nint load(int a);\n}\n",
        "namespace n {\nint load();\n}\n",
        {"a.cc": C_USE.replace("load", "n::load")},
    ),
}

HARMLESS = {
    "optional parameter": python(LOAD, LOAD.replace("(path)", "(path, mode=1)"), USE_LOAD),
    "moved and re-exported": python(LOAD, "from pkg.new import load\n", USE_LOAD, new=LOAD),
    "star re-export": python(LOAD, "from .new import *\n", USE_LOAD, new=LOAD),
    "taken from a library": python(LOAD, "from json import load\n", USE_LOAD),
    "moved to a compiled module": python(LOAD, "from ._native import load\n", USE_LOAD),
    "rewritten in Cython": (python(LOAD, None, USE_LOAD)[0], {"pkg/lib.py": None, "pkg/lib.pyx": LOAD}),
    "left to a built-in base": python(
        "class Store(dict):\n    def clear(self): ...\n",
        "class Store(dict): ...\n",
        USE_STORE.replace("drop_all", "clear"),
    ),
    "a library's class named like a built-in": python(
        "from db import dict\n" + STORE.replace("Store", "Store(dict)"),
        "from db import dict\n" + NO_DROP.replace("Store", "Store(dict)"),
        USE_STORE,
    ),
    **{
        f"now imported from {module}": edit(
            "a.js", "const Node = 1\nuse(Node)\n", f"import {{ Node }} from '{module}'\nuse(Node)\n", {}
        )
        for module in ("#node", "./node.json", "./Node.vue", "./node?raw", "./[id]/(group)/node")
    },
    "alias left to a global": edit("a.js", "const should = chai.should\nshould()\n", "should()\n", {}),
    "polyfill left to a global": edit("a.js", "class Headers {}\nnew Headers()\n", "new Headers()\n", {}),
    "alias kept": python(LOAD, LOAD.replace("load", "read") + "load = read\n", USE_LOAD),
    "module __getattr__": python(LOAD, "def __getattr__(name): ...\n", USE_LOAD),
    "namesake": python(LOAD, "", "from json import load\nload(1)\n"),
    "shadowed": python(LOAD, "", "from pkg.lib import *\ndef run(load):\n    load(1)\n"),
    "comment and string": python(LOAD, "", "import pkg.lib\n# pkg.lib.load(1)\n'pkg.lib.load(1)'\n"),
    "guarded import": python(
        LOAD, "", "try:\n    from pkg.lib import load\nexcept ImportError:\n    load = id\nload(1)\n"
    ),
    "guarded, with a flag": python(
        LOAD,
        "",
        "try:\n    from pkg.lib import load\n    ok = 1\nexcept Exception:\n    ok = 0\nif ok:\n    load(1)\n",
    ),
    "known to the author": python(
        LOAD, "def load(): ...\n", USE_LOAD.replace("stale", "type: ignore[call-arg]")
    ),
    "c moved behind a macro": (
        {"lib.h": '#include "new.h"\nint load(int a);\n', "new.h": "", "main.c": C_USE},
        {"lib.h": '#include "new.h"\n', "new.h": "API(int, load, (int a));\n"},
    ),
    "spread": python(LOAD, "def load(a, b): ...\n", USE_LOAD.replace("(1)", "(*rest)")),
    "decorated": python(LOAD, "@inject\ndef load(a, b): ...\n", USE_LOAD),
    "broken before": python(LOAD, "def load(a, b): ...\n", USE_LOAD.replace("(1)", "()")),
    "inherited": python(STORE, STORE.replace("Store", "Base") + "class Store(Base):\n    pass\n", USE_STORE),
    "inherited from a library": python(
        STORE.replace("Store", "Store(db.Base)"), NO_DROP.replace("Store", "Store(db.Base)"), USE_STORE
    ),
    "a library's method": python(
        STORE, NO_DROP, "import db\nfrom pkg.lib import Store\ndb.connect().drop_all()\n"
    ),
    "unrelated receiver": python(STORE, NO_DROP, "def run(thing):\n    thing.drop_all()\n"),
    "half-written file": python(LOAD, "x = (\n" + LOAD, USE_LOAD),
    "vendored user": edit("lib.py", LOAD, "", {"vendor/app.py": "from lib import load\n"}),
    "javascript extra parameter": edit(
        "lib.js",
        "export function load(a) {}\n",
        "export function load(a, b) {}\n",
        {"app.js": "import {load} from './lib'\nload(1)\n"},
    ),
    "typescript optional": edit(
        "lib.ts",
        TS,
        TS.replace("number", "number, b?: string"),
        {"app.ts": "import {load} from './lib'\nload(1)\n"},
    ),
    "destructured export": edit(
        "lib.ts", TS, "export const { load } = make()\n", {"app.ts": "import {load} from './lib'\nload(1)\n"}
    ),
    "go moved in its package": (
        {"lib/a.go": GO, "go.mod": "module x.test/m\n", "main.go": GO_USE},
        {"lib/a.go": GO.rpartition("func")[0], "lib/b.go": "package lib\nfunc (s *Store) Put(a int) {}\n"},
    ),
    "go package of the same name": edit(
        "lib/a.go", "package lib\ntype lib struct{}\n", "package lib\n", {"lib/b.go": "package lib\n"}
    ),
    "rust moved to a trait": edit(
        "src/store.rs",
        RUST,
        "pub struct Store;\npub trait P {\n    fn put(&self, a: u8) {}\n}\nimpl P for Store {}\n",
        {"src/lib.rs": RUST_USE},
    ),
    "java overload": java(
        JAVA.replace("public int put(int a)", "public int put(int a, int b) { return b; }\n  int put(long c)")
    ),
    "java inherited overload": (
        {"src/a/Lib.java": JAVA, "src/b/App.java": JAVA_USE},
        {
            "src/a/Base.java": JAVA.replace("Lib", "Base"),
            "src/a/Lib.java": JAVA.replace("class Lib", "class Lib extends Base").replace(
                "put(int a", "put(int a, int b"
            ),
        },
    ),
    "java varargs": java(JAVA.replace("put(int a", "put(int a, String... b")),
    "c++ default": edit("store.h", CPP, CPP.replace("int a", "int a, int b = 0"), {"app.cc": CPP_USE}),
    "c lost to the grammar": edit(
        "a.c",
        "int first(void) {\n}\nint load(int a) { return a; }\n" + C_USE,
        "#define END }\nint first(int a) {\nEND\nint load(int a) { return a; }\n" + C_USE,
        {},
    ),
    "c macro instead": edit("lib.h", "int load(int a);\n", "#define load(a) (a)\n", {"main.c": C_USE}),
    "c left to the system": edit(
        "lib.h", "int strdup(int a);\n", "#include <string.h>\n", {"main.c": C_USE.replace("load", "strdup")}
    ),
}


def findings(project, before, after):
    project.commit(before)
    project.stage(after)
    change = selectors.staged(project.repository)
    return list(check_broken_references(change, change.files))


@pytest.mark.parametrize("name", BREAKS)
def test_a_stale_use_is_reported_where_it_stands(project, name):
    before, after = BREAKS[name]
    marked = [
        (path, number, "critical")
        for path, text in before.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "stale" in line
    ]
    assert [(each.path, each.line, each.severity) for each in findings(project, before, after)] == marked


@pytest.mark.parametrize("name", HARMLESS)
def test_what_still_works_or_cannot_be_resolved_is_not_reported(project, name):
    assert findings(project, *HARMLESS[name]) == []


def test_a_stale_use_in_a_test_is_major(project):
    found = findings(project, *edit("pkg/lib.py", LOAD, "", {"tests/test_lib.py": USE_LOAD}))
    assert [each.severity for each in found] == ["major"]


def test_a_receiver_found_only_by_elimination_is_major(project):
    found = findings(project, *python(STORE, NO_DROP, "def run(store):\n    store.drop_all()\n"))
    assert [(each.line, each.severity) for each in found] == [(2, "major")]


def test_a_use_in_an_ignored_file_is_not_reported(project):
    before, after = BREAKS["new parameter"]
    project.commit(before | {"quality-gates.json": '{"version": 1, "ignore": ["app.py"]}'})
    project.stage(after)
    assert project.report("--no-model")["findings"] == []


def test_the_review_stops_the_commit_with_no_model(project):
    before, after = BREAKS["new parameter"]
    project.commit(before)
    project.stage(after)
    report = project.report("--no-model", "--fail-on", "critical")
    assert (report["exit"], [each["rule"] for each in report["findings"]]) == (1, ["broken-reference"])
