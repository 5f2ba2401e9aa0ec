"""The commands in a real window, under Xvfb, with keys from xdotool."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import dagger

DAGGER = [sys.executable, "-m", "dagger"]
ROAD = ["drive", "--env", "seat:Road", "--method", "bc", "--env-kwargs", "length=5000", "--fit-steps", "10"]


@pytest.fixture(scope="module")
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "1100x700x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.fixture
def window(display, monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER")
    monkeypatch.setenv("DISPLAY", display)
    started = []

    def start(*arguments):
        started.append(
            subprocess.Popen([*DAGGER, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        xdotool(
            "search",
            "--sync",
            "--onlyvisible",
            "--pid",
            str(started[-1].pid),
            "--all",
            "--class",
            ".",
            "windowfocus",
            "--sync",
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def xdotool(*arguments):
    subprocess.run(["xdotool", *arguments], check=True, timeout=30, stdout=subprocess.DEVNULL)


def saved_steps(out, least):
    deadline = time.monotonic() + 30
    while (steps := len(dagger.load(out).dataset)) < least:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return steps


def test_the_keyboard_brakes_and_steers_smoothly(window, out):
    process = window(*ROAD, "--out", out)
    xdotool("keydown", "Down", "key", "Return")
    steps = saved_steps(out, 5)
    xdotool("keyup", "Down", "keydown", "Left")
    saved_steps(out, steps + 25)
    xdotool("keyup", "Left", "key", "Escape")
    assert "To score it" in process.communicate(timeout=60)[0] and process.returncode == 0
    data = dagger.load(out).dataset
    steer = data["label"][:, 0]
    assert (data["label"][:4] == [0, -1]).all() and data["obs"][4, 1] < data["obs"][0, 1]
    assert steer.min() == -1 and np.count_nonzero((steer < 0) & (steer > -1)) >= 3 and steer.max() == 0
    assert data.episodes["device"].tolist() == ["keyboard"]


def test_a_killed_sitting_keeps_its_labels_and_the_same_command_goes_on(window, out):
    process = window(*ROAD, "--out", out)
    xdotool("key", "Return")
    steps = saved_steps(out, 10)
    process.kill()
    process.wait()
    process = window(*ROAD, "--out", out, "--steps", "5")
    xdotool("key", "Return")
    assert process.wait(60) == 0
    run = dagger.load(out)
    first, second = run.dataset.episodes["steps"]
    assert first >= steps and second == 5 and run.history[-1]["labels"] == first + 5


def test_controls_says_that_there_is_no_device(window):
    process = window("controls")
    xdotool("key", "Escape")
    assert "will use the keyboard" in process.communicate(timeout=60)[0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("command", [["drive", "--out", "run"], ["controls"]])
def test_with_no_display_it_says_so(command):
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    done = subprocess.run([*DAGGER, *command], env=variables, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "no display" in done.stderr and "Traceback" not in done.stderr
    assert not Path("run").exists()
