import os
from pathlib import Path

import pytest
import toys

ROOT = Path(__file__).parents[1]
os.environ["PYTHONPATH"] = os.pathsep.join(str(ROOT / folder) for folder in ("tests", "examples"))


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(toys.Trouble, "steps", 0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
