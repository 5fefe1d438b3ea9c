"""Generated Python repositories. Module N calls module N - 1, so every function has a caller elsewhere."""

from pathlib import Path

from staging import Staged, git

_MODULES_PER_PACKAGE = 100
_FUNCTIONS = 8


def repository(folder: Path, files: int) -> None:
    folder.mkdir()
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "config", "maintenance.auto", "false")
    stream = ["commit refs/heads/main\ncommitter Benchmark <benchmark@example.com> 0 +0000\ndata 5\nStart\n"]
    for number in range(files):
        source = _module(number)
        stream.append(f"M 100644 inline {path_of(number)}\ndata {len(source)}\n{source}\n")
    git(folder, "fast-import", "--quiet", feed="".join(stream).encode())
    git(folder, "reset", "--quiet", "--hard")


def typical_change(folder: Path, files: int = 3) -> Staged:
    """In each file, a function that another file calls is edited, and a new one is added."""
    for number in range(10, 10 * files + 1, 10):
        edited = _module(number).replace("return total\n", "return max(total, minimum or 0)\n", 1)
        edited = edited.replace("(rows, rate):", "(rows, rate, minimum=None):", 1)
        (folder / path_of(number)).write_text(edited + _function(number, _FUNCTIONS))
    return _staged(folder)


def wide_change(folder: Path, *, edited: bool) -> Staged:
    """Twelve files gain 150 lines each. `edited` alters one line in the middle of them."""
    for number in range(40, 52):
        added = "".join(_function(number, index) for index in range(_FUNCTIONS, _FUNCTIONS + 15))
        if edited and number == 45:
            added = added.replace("amount_15 = row", "amount_15 = 2 * row")
        (folder / path_of(number)).write_text(_module(number) + added)
    return _staged(folder)


def _staged(folder: Path) -> Staged:
    git(folder, "add", "--update")
    return Staged(folder)


def path_of(number: int) -> str:
    return f"shop/part_{number // _MODULES_PER_PACKAGE}/orders_{number}.py"


def _module(number: int) -> str:
    other = abs(number - 1)
    imported = path_of(other).removesuffix(".py").replace("/", ".")
    functions = "".join(_function(number, index) for index in range(_FUNCTIONS))
    return (
        f"from {imported} import total_{other}_0\n{functions}\n\n"
        f"def run(rows):\n    return total_{other}_0(rows, {number})\n"
    )


def _function(number: int, index: int) -> str:
    """Ten lines."""
    return f"""

def total_{number}_{index}(rows, rate):
    total = {index}
    for row in rows:
        amount_{index} = row.get("price", 0) * row.get("quantity", {number})
        if row.get("discount_{index}"):
            amount_{index} -= amount_{index} * rate
        total += amount_{index}
    return total
"""
