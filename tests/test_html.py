"""The tables that a notebook shows for results."""

import dataclasses
import pickle
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

import fastgd

from .cases import gaussian


def table(result):
    body = ElementTree.fromstring(result._repr_html_()).find("tbody")
    return {name.text: value.text for name, value in body}


def test_a_descent_lists_its_first_coefficients_under_escaped_names():
    X, y = gaussian(40, 12)
    frame = pd.DataFrame(X, columns=["<b>R&D</b>", *"abcdefghijk"])
    result = fastgd.batch_descent(frame, y, fit_intercept=True)
    rows = table(result)
    assert rows["coef[<b>R&D</b>]"] == f"{result.coef[0]:.6g}"
    assert rows["intercept"] == f"{result.intercept:.6g}"
    assert (rows["converged"], rows["solver"], rows["..."]) == ("True", result.solver, "2 more")
    assert "diverged" in table(dataclasses.replace(result, diverged=True))["converged"]


def test_several_outputs_share_a_row():
    X, _ = gaussian(40, 2)
    assert table(fastgd.batch_descent(X, X @ [[1, 2], [3, 4]]))["coef[1]"] == "[3, 4]"


def test_a_minimum():
    result = fastgd.minimize(lambda x: x**2, 1, learning_rate=0.25, n_iterations=2, history=True)
    rows = table(result)
    assert (rows["x"], rows["cost"], rows["history"]) == ("0.25", "0.0625", "3 points")


def test_a_penalty_path():
    rows = table(fastgd.penalty_path(*gaussian(40, 3), alphas=[100, 1e-4]))
    assert rows["alphas"] == "2, from 100 to 0.0001"
    assert rows["non-zero coefs"] == "from 0 to 3, of 3"


def test_a_result_from_the_first_version():
    result = pickle.loads((Path(__file__).parent / "stored" / "result-0.1.pickle").read_bytes())
    assert table(result)["method"] == result.method
    assert "solver" not in table(result)
