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
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data-home"))  # where profiles are saved
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
