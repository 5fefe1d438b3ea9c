"""A branch that is built through the real hooks, with a model that can be held up."""

import json
import threading
import time

import psutil

SHOP = """\
import math


def mean(total, count):
    return total / count


def largest(prices):
    return max(prices)


def smallest(prices):
    return min(prices)


def rounded(price):
    return math.floor(price)
"""
BUG = "return total / (count - count)"
BUGGY = SHOP.replace("return total / count", BUG)


def eventually(condition):
    end = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return result


class Loop:
    def __init__(self, pusher, model):
        self.pusher, self.project, self.model, self.git = pusher, pusher.project, model, pusher.git
        self.released = threading.Event()
        self.released.set()
        model.script["critique"] = self._critique
        model.finds("shop.py", BUG, title="Division by zero", suggestion="    return total / count")
        pusher.publish({"shop.py": SHOP})
        self.git("switch", "-q", "-c", "feature")

    def _critique(self, request):
        self.released.wait(120)
        added = "\n".join(line for line in request.text.split("\n") if line.lstrip(" 0123456789")[:1] == "+")
        return {"findings": [defect for defect in self.model.defects if defect["quote"] in added]}

    def commit(self, files, *options, wait=None, passes=True, **env):
        self.project.stage(files)
        env |= {} if wait is None else {"GITHARNESS_HOOKS_WAIT": str(wait)}
        result = self.project.execute("git", "commit", "-q", "-m", "Change", *options, env=env)
        output = " ".join((result.stdout + result.stderr).split())
        assert (result.returncode == 0) == passes and "Internal error" not in output, output
        return output

    def commit_held(self, files, *options):
        """Commit while the model does not answer, and return once it has been asked."""
        asked = len(self.model.requests)
        self.released.clear()
        output = self.commit(files, *options, wait=0)
        eventually(lambda: len(self.model.requests) > asked)
        return output

    def listing(self, *arguments):
        return self.project.report(*arguments, command="findings")

    def open(self):
        return [(finding["path"], finding["line"]) for finding in self.listing("--wait")["findings"]]

    def workers(self):
        queue = json.loads((self.project.root / ".git/githarness/background.json").read_text())["queue"]
        return [
            psutil.Process(pid) for pid in {queued["process"][0] for queued in queue if not queued["result"]}
        ]
