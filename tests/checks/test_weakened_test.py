"""Each example is one replacement in a sample file, judged on a real repository."""

import subprocess
import sys

import pytest

from githarness.checks.weakened_test import check_weakened_tests
from githarness.git.selectors import staged
from tests.support.credentials import github_token

PY, JS, GO = "tests/test_cart.py", "test/cart.test.ts", "cart/cart_test.go"
RS, JAVA = "src/cart.rs", "src/test/java/CartTest.java"
SAMPLES = {
    PY: """\
import pytest

EPSILON = 1e-9
ROWS = [(1, 2), (2, 4), (3, 6)]

def check_cart(cart):
    assert cart.owner == "ann"

def test_total():
    cart = make(2)
    assert cart.total == 42
    assert cart.items == ["a", "b"]

def test_owner():
    check_cart(make(1))

def test_rate():
    assert rate() == pytest.approx(0.2, abs=EPSILON)

def test_negative():
    with pytest.raises(ValueError, match="negative"):
        make(-1)

@pytest.mark.parametrize(("n", "twice"), ROWS)
def test_double(n, twice):
    assert double(n) == twice

class TestStore:
    def test_save(self):
        store.save.assert_called_once_with("x", 7)
        self.assertEqual(load("x"), 7)
""",
    JS: """\
describe('cart', () => {
  it('totals', () => {
    const cart = make(2);
    expect(cart.total).toBe(42);
    expect(cart.items).toEqual(['a', 'b']);
    expect(cart.open).toBe(true);
  });
  it('rejects', async () => {
    await expect(pay(-1)).rejects.toThrow('negative');
  });
  it('rates', () => {
    expect(rate()).toBeCloseTo(0.2, 5);
    assert.strictEqual(name(), 'ann');
    expect(save).toHaveBeenCalledWith('x', 7);
    expect(ready()).to.be.true;
  });
  it.each([[1, 2], [2, 4], [3, 6]])('doubles %d', (n, twice) => {
    expect(double(n)).toBe(twice);
  });
});
""",
    GO: """\
package cart

func TestTotal(t *testing.T) {
	got, err := Total(2)
	if err != nil {
		t.Fatal(err)
	}
	if got != 42 {
		t.Errorf("got %d", got)
	}
}

func TestDouble(t *testing.T) {
	tests := []struct{ n, want int }{
		{1, 2},
		{2, 4},
	}
	for _, tt := range tests {
		t.Run("double", func(t *testing.T) {
			assert.Equal(t, tt.want, Double(tt.n))
		})
	}
}

func TestPay(t *testing.T) {
	require.ErrorIs(t, Pay(-1), ErrNegative)
	assert.InDelta(t, 0.2, Rate(), 0.001)
	if !errors.Is(Refund(), ErrClosed) {
		t.Error("open")
	}
}
""",
    RS: """\
pub fn total(n: i32) -> i32 { n * 21 }

#[cfg(test)]
mod tests {
    #[test]
    fn totals() {
        let got = total(2);
        assert_eq!(got, 42);
        assert_eq!(parse("7"), Ok(7));
        assert!((rate() - 0.2).abs() < 1e-9);
        save(got).unwrap();
    }

    #[test]
    #[should_panic(expected = "negative")]
    fn negative() {
        total(-1);
    }

    #[rstest]
    #[case(1, 2)]
    #[case(2, 4)]
    fn doubles(#[case] n: i32, #[case] twice: i32) {
        assert_eq!(double(n), twice);
    }
}

#[cfg(test)]
mod more_tests;
""",
    JAVA: """\
class CartTest {
    @Test
    void totals() {
        Cart cart = make(2);
        assertEquals(42, cart.total());
        assertThat(cart.items()).containsExactly("a", "b");
        assertThat(cart.owner(), is(equalTo("ann")));
        assertEquals(0.2, cart.rate(), 0.001);
        verify(store, times(1)).save("x");
    }

    @Test
    void negative() {
        assertThrows(IllegalArgumentException.class, () -> make(-1));
    }

    @Nested
    class Doubling {
        @ParameterizedTest
        @CsvSource({"1, 2", "2, 4"})
        void doubles(int n, int twice) {
            assertEquals(twice, twice(n));
        }
    }
}
""",
}
PY_TOTAL, JS_TOTAL = "assert cart.total == 42", "expect(cart.total).toBe(42);"
GO_TOTAL = 'if got != 42 {\n\t\tt.Errorf("got %d", got)\n\t}'
RS_TOTAL, JAVA_TOTAL = "assert_eq!(got, 42);", "assertEquals(42, cart.total());"

WEAKENED = {
    PY: [
        (PY_TOTAL, "", "lost 1 assertion"),
        (PY_TOTAL, "assert cart.total", "less exact"),
        (PY_TOTAL, "assert cart.total is not None", "less exact"),
        (PY_TOTAL, "assert cart.total >= 40", "less exact"),
        (PY_TOTAL, "assert cart.total in (41, 42)", "more outcomes"),
        (PY_TOTAL, "assert isinstance(cart.total, int)", "less exact"),
        (PY_TOTAL, f"{PY_TOTAL} or cart.empty", "more outcomes"),
        (PY_TOTAL, "assert True", "always true"),
        (PY_TOTAL, "assert cart.total == cart.total", "always true"),
        (PY_TOTAL, "want = cart.total\n    assert cart.total == want", "always true"),
        (PY_TOTAL, "assert (cart.total == 42, 'total')", "always true"),
        (PY_TOTAL, f"return\n    {PY_TOTAL}", "early exit"),
        (PY_TOTAL, f"if not cart:\n        return\n    {PY_TOTAL}", "condition"),
        (PY_TOTAL, f"if False:\n        {PY_TOTAL}", "never reached"),
        (PY_TOTAL, f"try:\n        {PY_TOTAL}\n    except AssertionError:\n        pass", "swallowed"),
        (PY_TOTAL, f"with suppress(Exception):\n        {PY_TOTAL}", "swallowed"),
        (PY_TOTAL, f"def later():\n        {PY_TOTAL}", "nothing calls"),
        (PY_TOTAL, f"pytest.skip('later')\n    {PY_TOTAL}", "skipped"),
        ('cart.items == ["a", "b"]', "len(cart.items) == 2", "ignores part"),
        ('assert cart.owner == "ann"', "pass", "lost 1 assertion"),
        ("check_cart(make(1))", "make(1)", "lost 1 assertion"),
        ("1e-9", "0.1", "tolerance"),
        ('cart.items == ["a", "b"]', 'cart.items[0] == "a"', "ignores part"),
        ('"negative"', '"neg"', "more messages"),
        (PY_TOTAL, "cart.total == 42", "lost"),
        ('assert_called_once_with("x", 7)', 'called_once_with("x", 7)', "lost"),
        ("cart = make(2)", "cart = make(2)\n    cart.total = 42", "always true"),
        ("class TestStore:", '@unittest.skip("later")\nclass TestStore:', "skipped"),
        ("ValueError", "Exception", "broader"),
        ("ValueError", "(ValueError, KeyError)", "more outcomes"),
        (', match="negative"', "", "lost"),
        (", (3, 6)", "", "lost 1 case"),
        ("def test_total", "def _test_total", "no longer collected"),
        ("def test_total", "@pytest.mark.xfail\ndef test_total", "allowed to fail"),
        ("def test_rate", "def test_total():\n    pass\n\ndef test_rate", "later definition"),
        ("EPSILON =", "pytestmark = pytest.mark.skip\nEPSILON =", "skipped"),
        ("class TestStore", "class Store", "does not collect"),
        ('assert_called_once_with("x", 7)', "assert_called()", "less exact"),
        ('assertEqual(load("x"), 7)', 'assertIsNotNone(load("x"))', "less exact"),
    ],
    JS: [
        ("it('totals'", "it.skip('totals'", "skipped"),
        ("it('totals'", "xit('totals'", "skipped"),
        ("it('totals'", "it.failing('totals'", "allowed to fail"),
        ("it('totals',", "it('totals', { skip: true },", "skipped"),
        ("it('totals'", "it.only('totals'", "focused"),
        ("it('totals'", "if (process.env.ALL) it('totals'", "condition"),
        ("describe(", "describe.skip(", "like 3 more"),
        (JS_TOTAL, f"// {JS_TOTAL}", "lost"),
        (JS_TOTAL, "expect(cart.total);", "lost"),
        (JS_TOTAL, "expect(cart.total).toBe;", "lost"),
        (JS_TOTAL, f"try {{ {JS_TOTAL} }} catch (e) {{}}", "swallowed"),
        (JS_TOTAL, f"setTimeout(() => {{ {JS_TOTAL} }});", "not waited"),
        (JS_TOTAL, "expect(true).toBe(true);", "always true"),
        ("toBe(42)", "toBeDefined()", "less exact"),
        ("toBe(42)", "toEqual(expect.any(Number))", "ignores part"),
        ("toBe(true)", "toBeTruthy()", "less exact"),
        ("toEqual(['a', 'b'])", "toHaveLength(2)", "ignores part"),
        ("toEqual(['a', 'b'])", "toContain('a')", "less exact"),
        ("await expect", "expect", "not waited"),
        ("toThrow('negative')", "toThrow()", "lost"),
        ("0.2, 5", "0.2, 1", "tolerance"),
        ("strictEqual", "equal", "less exact"),
        (JS_TOTAL, f"load().then(() => {{ {JS_TOTAL} }});", "not waited"),
        (JS_TOTAL, f"await load().then(() => {{ {JS_TOTAL} }}).catch(() => {{}});", "swallowed"),
        ("it('totals'", "test.todo('totals'", "skipped"),
        (
            "describe('cart', () => {",
            "describe('cart', function () { before(function () { this.skip(); });",
            "skipped",
        ),
        ("strictEqual(name(), 'ann')", "ok(name())", "less exact"),
        ("CalledWith('x', 7)", "Called()", "less exact"),
        ("expect(ready()).to.be.true;", "", "lost"),
        (", [3, 6]", "", "lost 1 case"),
    ],
    GO: [
        ("package cart", "//go:build ignore\n\npackage cart", "skipped"),
        ("func TestTotal", "func testTotal", "no longer collected"),
        ("func TestPay", "func TestMain(m *testing.M) { os.Exit(0) }\nfunc TestPay", "TestMain"),
        ("got, err :=", "t.Skip()\n\tgot, err :=", "skipped"),
        ("got, err :=", "defer func() { recover() }()\n\tgot, err :=", "swallowed"),
        ("t.Errorf", "t.Logf", "lost"),
        ("t.Errorf", "t.Skipf", "skipped"),
        ("t.Errorf", "_ = fmt.Errorf", "lost"),
        ("t.Run(", "if testing.Short() { t.SkipNow() }\n\t\tt.Run(", "skipped"),
        ("t.Fatal(err)", "return", "condition"),
        ("t.Fatal(err)", "t.Log(err)", "lost"),
        ("got != 42", "got != 42 && got != 41", "more outcomes"),
        ("got != 42", "false && got != 42", "always true"),
        ("got != 42", "got == 0", "less exact"),
        ("\t\t{2, 4},\n", "", "lost 1 case"),
        ("range tests", "range tests[:1]", "lost 1 case"),
        ("t.Run(", "if tt.n == 2 { continue }\n\t\tt.Run(", "condition"),
        ("Equal(t, tt.want, ", "NotZero(t, ", "less exact"),
        ("ErrorIs(t, Pay(-1), ErrNegative)", "Error(t, Pay(-1))", "less exact"),
        ("!errors.Is(Refund(), ErrClosed)", "Refund() == nil", "less exact"),
        ("0.001", "0.5", "tolerance"),
    ],
    RS: [
        ("#[test]\n    fn totals", "fn totals", "no longer collected"),
        ("fn totals", "#[ignore]\n    fn totals", "skipped"),
        ("fn totals", "#[should_panic]\n    fn totals", "only when it fails"),
        ("#[cfg(test)]\nmod tests", "#[cfg(any())]\nmod tests", "skipped"),
        ("#[cfg(test)]\nmod more_tests;", "", "deleted"),
        (RS_TOTAL, "assert!(got > 0);", "less exact"),
        (RS_TOTAL, "assert_ne!(got, 0);", "less exact"),
        (RS_TOTAL, "let _ = got == 42;", "lost"),
        (RS_TOTAL, f"return;\n{RS_TOTAL}", "early exit"),
        (RS_TOTAL, f"if false {{ {RS_TOTAL} }}", "never reached"),
        (RS_TOTAL, f"let _ = std::panic::catch_unwind(|| {{ {RS_TOTAL} }});", "swallowed"),
        ('assert_eq!(parse("7"), Ok(7))', 'assert!(parse("7").is_ok())', "less exact"),
        ('assert_eq!(parse("7"), Ok(7))', 'assert!(matches!(parse("7"), Ok(_)))', "ignores part"),
        ("save(got).unwrap()", "let _ = save(got)", "lost"),
        ("1e-9", "0.5", "tolerance"),
        (RS_TOTAL, f"#[cfg(windows)]\n{RS_TOTAL}", "condition"),
        (RS_TOTAL, "if let Ok(got) = load() { assert_eq!(got, 42); }", "condition"),
        (RS_TOTAL, f"std::thread::spawn(move || {{ {RS_TOTAL} }});", "not waited"),
        ('(expected = "negative")', "", "lost"),
        ("    #[case(2, 4)]\n", "", "lost 1 case"),
    ],
    JAVA: [
        ("@Test\n    void totals", "void totals", "no longer collected"),
        ("void totals", "private void totals", "no longer collected"),
        ("void totals", "@Disabled void totals", "skipped"),
        ("@Test\n    void totals", "@Test(enabled = false)\n    void totals", "skipped"),
        ("@Nested", "", "does not collect"),
        (JAVA_TOTAL, f"Assumptions.assumeTrue(false); {JAVA_TOTAL}", "skipped"),
        (JAVA_TOTAL, f"if (true) return; {JAVA_TOTAL}", "early exit"),
        (JAVA_TOTAL, f"try {{ {JAVA_TOTAL} }} catch (AssertionError e) {{}}", "swallowed"),
        (JAVA_TOTAL, "assertNotNull(cart.total());", "less exact"),
        ('containsExactly("a", "b")', 'contains("a")', "less exact"),
        ('.containsExactly("a", "b")', "", "lost"),
        ('is(equalTo("ann"))', "notNullValue()", "less exact"),
        ("0.001", "0.5", "tolerance"),
        ('save("x")', "save(any())", "ignores part"),
        ("times(1)", "atLeast(0)", "ignores part"),
        ("IllegalArgumentException", "Exception", "broader"),
        (', "2, 4"', "", "lost 1 case"),
    ],
}
HARMLESS = {
    PY: [
        ("== 42", "== 43"),
        ("test_total", "test_sum"),
        ("cart.", "basket."),
        (PY_TOTAL, "self.assertEqual(42, cart.total)"),
        (PY_TOTAL, "total = cart.total\n    assert total == 42, 'total'"),
        (PY_TOTAL, f"{PY_TOTAL}\n\ndef test_items():\n    cart = make(2)"),
        (f"{PY_TOTAL}\n    assert", f"{PY_TOTAL} and"),
        (f"{PY_TOTAL}\n    assert cart.items == [", "assert (cart.total, cart.items) == 42, ["),
        (PY_TOTAL, "same(cart, 42)\n\ndef same(c, n):\n    assert c.total == n\n\ndef test_items():"),
        (PY_TOTAL, f"try:\n        {PY_TOTAL}\n    finally:\n        close()"),
        ("\ndef test_owner():\n", ""),
        ("1e-9", "1e-12"),
        ('pytest.raises(ValueError, match="negative")', 'self.assertRaisesRegex(ValueError, "negative")'),
        ("def test_rate", "@pytest.mark.skip\ndef test_new():\n    assert later()\n\ndef test_rate"),
    ],
    JS: [
        ("it('totals'", "test('adds up'"),
        (JS_TOTAL, "assert.strictEqual(cart.total, 42);"),
        ("toBe(42)", "to.equal(42)"),
        ("toBe(true)", "to.be.true"),
        ("toEqual(", "toStrictEqual("),
        ("await expect", "return expect"),
        ("expect(pay(-1)).rejects.toThrow('negative')", "assert.rejects(pay(-1), /negative/)"),
        (JS_TOTAL, f"{JS_TOTAL} }}); it('lists', () => {{ const cart = make(2);"),
    ],
    GO: [
        (GO_TOTAL, "assert.Equal(t, 42, got)"),
        (GO_TOTAL, "same(t, got, 42)\n}\nfunc same(t *testing.T, a, b int) {\n\tif a != b { t.Fail() }"),
        ("if err != nil {\n\t\tt.Fatal(err)\n\t}", "require.NoError(t, err)"),
        ("t.Errorf", "t.Fatalf"),
        (
            'if !errors.Is(Refund(), ErrClosed) {\n\t\tt.Error("open")\n\t}',
            "assert.ErrorIs(t, Refund(), ErrClosed)",
        ),
        ("require.ErrorIs(t, Pay(-1), ErrNegative)", "require.True(t, errors.Is(Pay(-1), ErrNegative))"),
        ("{2, 4}", "{3, 6}"),
    ],
    RS: [
        (RS_TOTAL, 'assert!(got == 42, "total");'),
        ('assert_eq!(parse("7"), Ok(7))', 'assert!(matches!(parse("7"), Ok(7)))'),
        ("#[test]\n    fn totals", "#[tokio::test]\n    async fn sums"),
        (".unwrap()", "?"),
        ("n * 21", "assert!(n > 0); n * 21"),
    ],
    JAVA: [
        (JAVA_TOTAL, "assertThat(cart.total()).isEqualTo(42);"),
        (JAVA_TOTAL, "assertAll(() -> assertEquals(42, cart.total()));"),
        ('assertThat(cart.owner(), is(equalTo("ann")))', 'assertEquals("ann", cart.owner())'),
        ("assertEquals(0.2, cart.rate(), 0.001)", "assertThat(cart.rate()).isCloseTo(0.2, within(0.001))"),
        (", times(1)", ""),
        (
            "assertThrows(IllegalArgumentException.class, () -> make(-1));",
            "try { make(-1); fail(); } catch (IllegalArgumentException e) {}",
        ),
        (JAVA_TOTAL, "assertTrue(cart.total() == 42);"),
        (
            "assertThrows(IllegalArgumentException.class, () -> make(-1))",
            "assertThatThrownBy(() -> make(-1)).isInstanceOf(IllegalArgumentException.class)",
        ),
    ],
}


def findings(project, before, after):
    project.commit(before)
    project.stage(after)
    change = staged(project.repository)
    return list(check_weakened_tests(change, change.files))


def titles(project, before, after):
    return [finding.title for finding in findings(project, before, after)]


def replaced(project, path, old, new):
    assert old in SAMPLES[path]
    return titles(project, {path: SAMPLES[path]}, {path: SAMPLES[path].replace(old, new)})


@pytest.mark.parametrize(
    ("path", "old", "new", "words"), [(p, *r) for p, rows in WEAKENED.items() for r in rows]
)
def test_a_weakening_is_reported(project, path, old, new, words):
    assert words in " ".join(replaced(project, path, old, new))


@pytest.mark.parametrize(("path", "old", "new"), [(p, *r) for p, rows in HARMLESS.items() for r in rows])
def test_a_refactoring_is_not(project, path, old, new):
    assert replaced(project, path, old, new) == []


@pytest.mark.parametrize("path", [PY, JS, GO, JAVA])
def test_a_deleted_file_is_one_finding(project, path):
    [finding] = findings(project, {path: SAMPLES[path]}, {path: None})
    assert "was deleted, like" in finding.title
    assert finding.excerpt.removed


@pytest.mark.parametrize(
    ("path", "target", "hidden"),
    [
        (PY, "tests/cart_checks.py", True),
        (PY, "scripts/test_cart.py", True),
        (PY, "tests/unit/test_basket.py", False),
        (JS, "test/cart.test.ts.bak", True),
        (GO, "cart/_cart_test.go", True),
        (GO, "cart/total_test.go", False),
        (JAVA, "src/main/java/CartTest.java", True),
    ],
)
def test_a_moved_file(project, path, target, hidden):
    assert len(titles(project, {path: SAMPLES[path]}, {path: None, target: SAMPLES[path]})) == hidden


def test_a_test_may_go_with_its_code(project):
    before = {"cart.py": "def rate():\n    return 1\n", PY: "def test_rate():\n    assert rate() == 1\n"}
    assert titles(project, before, {"cart.py": "", PY: ""}) == []


def test_namesakes_may_merge(project):
    twin = (
        "class Test%s:\n    def test_length(self):\n        queue = %s()\n        assert len(queue) == size\n"
    )
    before = twin % ("Disk", "disk") + twin % ("Memory", "memory")
    assert titles(project, {PY: before}, {PY: twin % ("Queues", "each_kind")}) == []


def test_tests_may_become_cases(project):
    before = "def test_a():\n    assert f(1) == 2\n\ndef test_b():\n    assert f(3) == 4\n"
    after = "@pytest.mark.parametrize('n,m', [(1, 2), (3, 4)])\ndef test_f(n, m):\n    assert f(n) == m\n"
    assert titles(project, {PY: before}, {PY: after}) == []


DOUBLES = "def test_a():\n    assert f(1) == 2\n    assert f(2) == 4\n    assert f(3) == 6\n"
TABLE = "@pytest.mark.parametrize('n,m', [(1, 2), (2, 4), (3, 6)])\ndef test_a(n, m):\n    assert "


@pytest.mark.parametrize(
    ("after", "words"),
    [
        ("def test_a():\n    for n in (1, 2, 3):\n        assert f(n) == 2 * n\n", None),
        ("def test_a():\n    for n in range(1, 4):\n        assert f(n) == 2 * n\n", None),
        ("def test_a():\n    for n, m in enumerate([2, 4, 6], 1):\n        assert f(n) == m\n", None),
        ("def test_a():\n    assert all(f(n) == m for n, m in [(1, 2), (2, 4), (3, 6)])\n", None),
        ("def test_a():\n    for n in (1, 2):\n        assert f(n) == 2 * n\n", "lost"),
        ("def test_a():\n    assert all(f(n) == 2 * n for n in [])\n", "never reached"),
        ("def test_a():\n    assert all(f(n) == 2 * n for n in (1, 2, 3) if f(n))\n", "less exact"),
        (f"{TABLE}f(n) is not None\n", "less exact"),
    ],
)
def test_assertions_may_become_a_loop_that_checks_as_much(project, after, words):
    found = titles(project, {PY: DOUBLES}, {PY: after})
    assert words in found[0] if words else found == []


def test_errors_and_names_may_become_rows(project):
    raises = "    with pytest.raises(%s):\n        f(%s)\n"
    errors = "def test_errors(%s):\n"
    before = errors % "" + raises % ("ValueError", 1) + raises % ("TypeError", 2)
    before += "def test_admin():\n    assert can(ADMIN)\ndef test_owner():\n    assert can(OWNER)\n"
    after = "@pytest.mark.parametrize('error,n', [(ValueError, 1), (TypeError, 2)])\n"
    after += errors % "error, n" + raises % ("error", "n")
    after += "@pytest.mark.parametrize('role', [ADMIN, OWNER])\ndef test_admin(role):\n    assert can(role)\n"
    assert titles(project, {PY: before}, {PY: after}) == []


def test_a_new_test_does_not_excuse_a_deleted_one(project):
    before = "def test_a():\n    assert total(1) == 2\n"
    after = "def test_b():\n    assert owner() == 'ann'\n"
    assert titles(project, {PY: before}, {PY: after}) == ["Test `test_a` was deleted"]


def test_the_finding_is_masked_and_keeps_its_id_when_lines_move(project):
    before = f"def test_key():\n    assert key() == '{github_token()}'\n"
    after = before.replace("==", "!=")
    [first] = findings(project, {PY: before}, {PY: after})
    [second] = findings(project, {PY: f"\n{before}"}, {PY: f"\ufeff\n\n{after}".replace("\n", "\r\n")})
    assert (first.line, second.line, first.id) == (2, 4, second.id)
    assert github_token() not in repr(first)


def test_each_of_many_similar_tests_finds_its_successor(project):
    before = "".join(f"def test_{n}():\n    assert total(cart) == {n}\n" for n in range(1, 101))
    after = before.replace("test_", "test_n").replace("==", ">=")
    assert titles(project, {PY: before}, {PY: after}) == [
        "Test `test_1` has an assertion that is less exact",
        "Test `test_2` has an assertion that is less exact",
        "Test `test_3` has an assertion that is less exact, like 97 more",
    ]


def test_a_files_further_findings_fold_into_the_third(project):
    before = "".join(f"def test_{n}():\n    assert f{n}() == {n}\n" for n in range(1, 6))
    after = before.replace("==", ">=").replace("assert f5() >= 5", "pass")
    *_, last = findings(project, {PY: before}, {PY: after})
    assert last.title == "Test `test_3` has an assertion that is less exact, and 2 more tests got weaker"
    assert "`test_5` (lost 1 assertion)" in last.detail


@pytest.mark.parametrize(
    ("path", "template", "old", "new"),
    [
        (PY, "def test_a():\n    %s\n    assert a.stats.get(1) == 2\n", "assert a.stats", "pass"),
        (JS, "it('a', () => { const o = {a: 1}; use(o); %s; });", "equal(o, 1)", "expect(o).toEqual({a: 1})"),
        (JS, "it('a', () => { expect(f).%s; });", "to.throw(Error)", "toThrow()"),
        (JS, "it('a', %s);", "(done) => { f((e) => { done(e); }); }", "async () => { await g(); }"),
        (
            JS,
            "%s expect(f()).toBe(1); });",
            "it('a', () => { if (old) { return this.skip(); }",
            "it.skipIf(old)('a', () => {",
        ),
    ],
)
def test_a_change_of_style_is_not_reported(project, path, template, old, new):
    assert titles(project, {path: template % old}, {path: template % new}) == []


@pytest.mark.parametrize(("body", "expected"), [("os.Exit(0)", 1), ("goleak.VerifyTestMain(m)", 0)])
def test_a_new_test_main_must_run_the_tests(project, body, expected):
    main = f"package cart\n\nfunc TestMain(m *testing.M) {{\n\t{body}\n}}\n"
    assert len(titles(project, {GO: SAMPLES[GO]}, {"cart/main_test.go": main})) == expected


def test_quoting_an_untouched_test_deletes_it(project):
    before = "".join(f"def test_{n}():\n    assert f{n}() == {n}\n    # {n}\n" for n in (1, 2, 3))
    after = before.replace("# 1", "'''").replace("# 2", "# 2\n\ndef test_new():\n    '''")
    assert titles(project, {PY: before}, {PY: after}) == ["Test `test_2` was deleted"]


def test_deep_nesting_is_survived(project):
    deep = f"def test_deep():\n    assert {'(' * 3000}f(){')' * 3000} == {'g(' * 3000}{')' * 3000}\n"
    assert len(titles(project, {PY: deep}, {PY: "def test_deep():\n    pass\n"})) == 1


def test_a_plain_new_test_loads_no_parser(project):
    project.commit({PY: SAMPLES[PY]})
    project.stage({PY: SAMPLES[PY] + "\ndef test_new():\n    assert new() == 1\n"})
    program = (
        "import sys; from githarness.checks.weakened_test import check_weakened_tests as check\n"
        "from githarness.git import repository, selectors\n"
        "change = selectors.staged(repository.Repository.find())\n"
        "print(list(check(change, change.files)), 'tree_sitter' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=project.root).split() == [
        b"[]",
        b"False",
    ]
