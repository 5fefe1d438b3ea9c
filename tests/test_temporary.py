import subprocess
import tempfile
from pathlib import Path

from githarness.temporary import TemporaryFolder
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
