import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from githarness.temporary import TemporaryFolder
from githarness.workspace.files import remove
from tests.support.gates import script


def test_a_killed_runs_folder_is_removed_and_a_living_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (other := tmp_path / "githarness-mine").mkdir()
    holds = script(
        "from githarness.temporary import *; a = TemporaryFolder(); print(a.name, flush=True); input()"
    )
    with subprocess.Popen(holds, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        theirs = Path(child.stdout.readline().strip())
        with TemporaryFolder():
            assert theirs.exists()
        child.kill()
        child.wait()
    with TemporaryFolder() as own:
        assert set(tmp_path.iterdir()) == {other, Path(own)}


@pytest.mark.parametrize("removal", [TemporaryFolder.cleanup, lambda folder: remove(Path(folder.name))])
def test_an_interrupt_while_a_tree_is_removed_stays_an_interrupt(monkeypatch, removal):
    folder, close = TemporaryFolder(), os.close
    Path(folder.name, "inner").mkdir()

    def close_and_interrupt(descriptor):
        monkeypatch.setattr(os, "close", close)
        close(descriptor)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "close", close_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        removal(folder)
    folder.cleanup()


def test_an_interrupt_while_a_finalizer_removes_a_tree_cancels_the_run(project):
    code = """
import signal, time, weakref
from githarness.git import selectors
from githarness.git.repository import Repository
from githarness.pipeline.run import running

with running(selectors.staged(Repository.find()), "review") as run:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    weakref.finalize(Repository.find(), signal.raise_signal, signal.SIGINT)
    import gc; gc.collect()
    time.sleep(20)
print(run.report.status)
"""
    result = project.execute(*script(code))
    assert (result.stdout, result.stderr) == ("CANCELED\n", "")
