"""What a newcomer sees first: `dir`, `help` and `python -m fastgd --help`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastgd

ROOT = Path(__file__).parents[1]


def python(*args, cwd=ROOT):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(
        [sys.executable, *args], cwd=cwd, env=environment, capture_output=True, text=True
    )


def test_dir_lists_the_public_names_and_the_estimator():
    public = [name for name in dir(fastgd) if not name.startswith("_")]
    assert public == sorted([*fastgd.__all__, "GDRegressor"])
    assert "__version__" in dir(fastgd)


@pytest.mark.parametrize(
    "setup",
    ['sys.modules["sklearn"] = None', "import sklearn.utils; del sklearn.utils.Tags"],
    ids=["missing", "too old"],
)
def test_help_and_import_star_do_not_need_scikit_learn(setup):
    script = f"""
import sys
{setup}
import fastgd
from fastgd import *
assert "GDRegressor" not in dir(fastgd)
help(fastgd)
"""
    done = python("-c", script)
    assert done.returncode == 0, done.stderr
    assert "minibatch_descent(" in done.stdout


def test_the_demo_prints_help_and_runs_nothing(tmp_path):
    done = python("-m", "fastgd", "--help", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("usage: python -m fastgd")
    assert "speed-up" not in done.stdout
    assert not list(tmp_path.iterdir())


def test_the_demo_refuses_an_unknown_option(tmp_path):
    done = python("-m", "fastgd", "--rows=5", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--rows=5" in done.stderr
