import json
import subprocess
import sys
from pathlib import Path

import imageio_ffmpeg
import pytest
from toys import Lane, centre, train

import dagger
from dagger.cli import main
from dagger.config import Config, Driving

SMALL = ["--rounds", "1", "--labels-per-round", "64", "--steps", "5", "--eval-episodes", "2"]


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "dagger", *arguments], capture_output=True, text=True)


def test_train_then_eval_with_a_module_in_the_current_folder_that_prints():
    Path("mine.py").write_text(
        "import os, toys\ndef env(length):\n os.write(1, b'hello')\n return toys.Lane(length)\ndriver = toys.centre"
    )
    trained = run(
        "train", "--env", "mine:env", "--env-kwargs", '{"length": 9}', "--expert", "mine:driver", *SMALL, "--json"
    )
    result = json.loads(trained.stdout)
    assert result["history"][0]["labels"] == 64
    assert json.loads(run("eval", result["out"], "--episodes", "3", "--json").stdout)["steps"] == [9, 9, 9]
    assert json.loads(run("eval", result["out"], "--env-kwargs", "length=4", "--json").stdout)["steps"][0] == 4


def test_the_same_command_resumes_and_another_gets_its_own_folder(capsys):
    def out_of(*more):
        assert main(["train", *SMALL, "--json", *more]) == 0
        result = json.loads(capsys.readouterr().out)
        return result["out"], len(result["history"])

    first = out_of()[0]
    assert out_of("--rounds", "2") == (first, 2)
    assert out_of("--beta", "0.5")[0] != first


def test_flags_overrule_a_toml_file_however_it_was_saved():
    text = 'Env = "toys:Lane"\r\nexpert = "toys:centre"\r\nlabels-per-round = 30\r\nbeta = [1, 0.5]\r\nout = "a"\r\n'
    Path("run.toml").write_text(text + "[env_kwargs]\r\nlength = 5\r\n", encoding="utf-8-sig")
    assert main(["train", "run.toml", "--rounds", "1", "--steps", "5", "--no-mirror", "--out", "b"]) == 0
    settings = dagger.load("b").settings
    expected = {"labels_per_round": 30, "beta": [1, 0.5], "env_kwargs": {"length": 5}, "mirror": False}
    assert {name: settings[name] for name in expected} == expected


@pytest.mark.parametrize("name", ["drive.mp4", "drive.gif"])
def test_a_video_lasts_as_long_as_the_first_episode(name, capsys):
    main(["eval", "--expert", "pid", "--env-kwargs", "route=100", "--episodes", "2", "--video", name, "--json"])
    assert imageio_ffmpeg.count_frames_and_secs(name)[1] == pytest.approx(
        json.loads(capsys.readouterr().out)["steps"][0] / 20, abs=0.15
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --round 3", "Did you mean '--rounds'"),
        ("train --rounds many", "rounds is 'many'"),
        ("train --env-kwargs {track:test}", "track=test"),
        ("train --env-kwargs track=missing.csv", "missing.csv"),
        ("train --env-kwargs trak=test", "takes track"),
        ("train --expert pdi", "Did you mean 'pid'"),
        ("train --expert-kwargs sped=3", "speed"),
        ("train --env CartPole-v1", "needs an expert"),
        ("train --env CartPole-v1 --expert pid", "drives only"),
        ("train --env CartPole-v1 --expert toys:privileged", "toys.py"),
        ("train --env CartPole-v1 --expert toys:privileged --workers 2", "toys.py"),
        ("train --env CartPole-v1 --expert broken:driver", "broken.py"),
        ("train --env CartPole-v1 --expert missing.zip", "missing.zip"),
        ("train absent.toml", "absent.toml"),
        ("train broken.py", "not valid TOML"),
        ("train --out broken.py", "broken.py"),
        ("eval", "Name either"),
        ("eval nowhere", "no such folder"),
        ("eval --expert pid --video drive.avi", ".mp4"),
        ("eval --expert toys:centre --env toys:Lane --video drive.mp4", "rgb_array"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(capsys, monkeypatch, arguments, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("broken.py").write_text("def driver(:")
    assert main(arguments.split()) == 2
    said = capsys.readouterr()
    assert message in said.err
    assert ("Traceback" in said.err, said.out) == (False, "")


def test_a_run_on_a_lambda_asks_for_its_env(out, capsys):
    train(out, lambda: Lane(), rounds=1)
    assert main(["eval", str(out)]) == 2
    assert "Pass --env" in capsys.readouterr().err
    assert main(["eval", str(out), "--env", "toys:Lane"]) == 0


def test_help_loads_nothing_heavy():
    program = "import sys, dagger.cli; dagger.cli.parser(); print({'numpy', 'gymnasium', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[1] / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [name for name in Config.model_fields if f"`{name}`" not in manual] == []
    manual += (Path(__file__).parents[1] / "docs" / "driving.md").read_text(encoding="utf-8")
    assert [name for name in Driving.model_fields if f"`{name}`" not in manual] == []


def test_check_reports_a_sound_pair(capsys):
    assert main(["check", "--env", "toys:Lane", "--expert", "toys:centre", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["ok"], report["advice"], report["snapshots"]["replay"]) == (True, [], "faithful")
    assert report["expert"]["success_rate"] == 1
    assert report["expert"]["mean_return"] > report["random_driver"]["mean_return"]


def test_check_says_what_to_fix():
    class Unseeded(Lane):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    advice = " ".join(dagger.check(Unseeded, lambda obs: -centre(obs)).advice)
    assert all(words in advice for words in ("super().reset(seed=seed)", "get_state()", "no better than random"))
    assert main(["check", "--env", "CartPole-v1", "--expert", "toys:centre"]) == 2
