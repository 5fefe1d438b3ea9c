"""The daily loop in a scratch repository: commit, finding, fix, push."""

import json
import os
import random
import shlex
import string
import subprocess
import sys
import tempfile
from pathlib import Path

ORDERS = """\
def find_order(db, order_id):
    return db.execute("SELECT * FROM orders WHERE id = ?", (order_id,)).fetchone()


def total(prices):
    return sum(prices)
"""
WRONG_DISCOUNT = ORDERS.replace("total(prices)", "total(prices, percent_off=0)").replace(
    "sum(prices)", "sum(prices) * percent_off / 100"
)
TESTS = """\
from orders import total


def test_total_of_nothing():
    assert total([]) == 0


def test_total():
    assert total([2, 3]) == 5
"""


class Terminal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The user's model and keys apply; their git hooks and signing do not.
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        self._env |= {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GITHARNESS_SKIP": "agents",
        }

    def quietly(self, line: str) -> str:
        return self._run(line, capture_output=True, check=True).stdout

    def type(self, line: str) -> bool:
        print(f"\n$ {line}", flush=True)
        return self._run(line).returncode == 0

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8")
        self.quietly(f"git add {name}")

    def _run(self, line: str, **options) -> subprocess.CompletedProcess[str]:
        program, *arguments = shlex.split(line)
        command = [sys.executable, "-m", program] if program == "githarness" else [program]
        return subprocess.run([*command, *arguments], cwd=self.folder, env=self._env, text=True, **options)


def set_up(scratch: Path) -> Terminal:
    (scratch / "shop").mkdir()
    terminal = Terminal(scratch / "shop")
    terminal.quietly("git init --bare ../remote.git")
    terminal.quietly("git init --initial-branch=main")
    terminal.quietly("git config user.name Demo")
    terminal.quietly("git config user.email demo@example.com")
    terminal.quietly("git remote add origin ../remote.git")
    terminal.write("orders.py", ORDERS)
    terminal.write("test_orders.py", TESTS)
    terminal.quietly("git commit -m 'Add orders'")
    terminal.quietly("git push origin main")
    return terminal


def loop(terminal: Terminal) -> None:
    print("1. Install the hooks in a scratch repository.")
    terminal.type("githarness install --pre-push")

    print("\n2. Commit a wrong discount, without the test that it breaks, and with a leaked token.")
    token = "ghp_" + "".join(random.choices(string.ascii_letters + string.digits, k=36))
    terminal.write("orders.py", WRONG_DISCOUNT)
    terminal.write("test_orders.py", TESTS.rpartition("\n\ndef ")[0])
    terminal.write("config.py", f'GITHUB_TOKEN = "{token}"\n')
    if terminal.type("git commit -m 'Add discounts'"):
        sys.exit("The hook should have stopped that commit.")

    print("\n3. The token stopped the commit. Without it the commit lands, and the findings stay open.")
    terminal.write("config.py", 'import os\n\nGITHUB_TOKEN = os.environ["GITHUB_TOKEN"]\n')
    if not terminal.type("git commit -m 'Add discounts'"):
        sys.exit("The hook should have let that commit through.")
    if not terminal.type("githarness findings --wait"):
        sys.exit("The model's review failed. `githarness doctor` says why.")

    print("\n4. Fix them, commit and push.")
    findings = json.loads(terminal.quietly("githarness findings --format json"))["findings"]
    if any(finding["suggestion"] for finding in findings):
        terminal.type("githarness fix")
    else:
        print("   No model suggested a fix. With one, `githarness fix` would now mend the discount.")
    terminal.type("git restore --source=HEAD^ test_orders.py")
    terminal.type("git commit -am 'Fix the findings'")
    terminal.type("git push origin main")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="githarness-demo-", ignore_cleanup_errors=True) as scratch:
        loop(set_up(Path(scratch)))
    print("\nTo set up a repository of your own, run `githarness init` in it.")
