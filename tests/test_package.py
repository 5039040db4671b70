"""What a newcomer sees first: `dir`, `help` and `python -m fastgd --help`."""

import inspect
import os
import pydoc
import re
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


def test_dir_lists_the_public_names_and_the_estimators():
    public = [name for name in dir(fastgd) if not name.startswith("_")]
    estimators = "GDClassifier", "GDClassifierCV", "GDRegressor", "GDRegressorCV"
    assert public == sorted([*fastgd.__all__, *estimators])
    assert "__version__" in dir(fastgd)


def test_help_has_a_short_signature_and_every_parameter(descent):
    page = pydoc.render_doc(descent, renderer=pydoc.plaintext)
    signature = re.search(rf"^{descent.__name__}\(.*?DescentResult'?$", page, re.M | re.S).group()
    assert len(" ".join(signature.split())) < 900
    described = re.findall(r"^ {4}(\w+) : \S.*\n {8}\S", page, re.M)
    assert described == list(inspect.signature(descent).parameters)


@pytest.mark.parametrize(
    "setup",
    ['sys.modules["sklearn"] = None', "import sklearn.utils; del sklearn.utils.Tags"],
    ids=["missing", "too old"],
)
@pytest.mark.slow_if(lambda setup: "Tags" in setup)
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


@pytest.mark.slow
def test_the_demo_refuses_an_unknown_option(tmp_path):
    done = python("-m", "fastgd", "--rows=5", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "--rows=5" in done.stderr


@pytest.mark.slow
def test_the_demo(tmp_path):
    done = python("-m", "fastgd", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert "y = 3.7232 + 3.0558x" in next(line for line in lines if line.startswith("batch"))
    assert sum(line.endswith("x") and " ms" in line for line in lines) == 3
    assert (tmp_path / "fastgd-paths.png").read_bytes().startswith(b"\x89PNG")
