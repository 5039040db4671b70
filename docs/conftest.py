"""The examples save their pictures in a temporary folder, or with REDRAW=1 in pictures/."""

import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _picture_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "pictures" if os.getenv("REDRAW") else tmp_path)
