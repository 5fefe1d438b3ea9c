"""Commit a change with real defects through the githarness hook, in a scratch repository."""

import os
import random
import shlex
import string
import subprocess
import sys
import tempfile
from pathlib import Path

BEFORE = """\
def find_order(db, order_id):
    return db.execute("SELECT * FROM orders WHERE id = ?", (order_id,)).fetchone()


def total(prices):
    return sum(prices)
"""

DEFECTS = """\
def find_order(db, order_id):
    return db.execute(f"SELECT * FROM orders WHERE id = {order_id}").fetchone()


def total(prices, percent_off=0):
    return sum(prices) * percent_off / 100
"""

FIXED = BEFORE.replace("sum(prices)", "sum(prices) * (100 - percent_off) / 100").replace(
    "total(prices)", "total(prices, percent_off=0)"
)


def main() -> None:
    token = "ghp_" + "".join(random.choices(string.ascii_letters + string.digits, k=36))
    # The user's model and keys apply; their git hooks and signing do not.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    with tempfile.TemporaryDirectory(prefix="githarness-demo-", ignore_cleanup_errors=True) as folder:

        def run(*command: str) -> None:
            subprocess.run(command, cwd=folder, env=env, check=True)

        def commit(message: str, orders: str, config: str) -> bool:
            Path(folder, "orders.py").write_text(orders, encoding="utf-8")
            Path(folder, "config.py").write_text(config, encoding="utf-8")
            run("git", "add", ".")
            command = ["git", "commit", "-m", message]
            print(f"$ {shlex.join(command)}", flush=True)
            return subprocess.run(command, cwd=folder, env=env).returncode == 0

        print("1. Make a scratch repository and install the hook.\n")
        run("git", "init", "--quiet", "--initial-branch=main")
        run("git", "config", "user.name", "Demo")
        run("git", "config", "user.email", "demo@example.com")
        commit("Add orders", BEFORE, "")
        print("$ githarness install", flush=True)
        run(sys.executable, "-m", "githarness", "install")

        print("\n2. Commit a leaked token, an SQL injection and a wrong discount.")
        print("   The built-in checks find the token. The other two take a model.\n")
        if commit("Add discounts", DEFECTS, f'GITHUB_TOKEN = "{token}"\n'):
            sys.exit("The hook should have stopped that commit.")

        print("\n3. The commit was stopped. Fix all three and commit again.\n")
        if not commit("Add discounts", FIXED, 'import os\n\nGITHUB_TOKEN = os.environ["GITHUB_TOKEN"]\n'):
            sys.exit("The hook should have let that commit through.")

    print("\nTo set up a repository of your own, run `githarness init` in it.")


if __name__ == "__main__":
    main()
