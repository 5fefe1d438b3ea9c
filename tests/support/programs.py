import shutil
import subprocess

import pytest


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def output_of(name, *arguments, **options):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
