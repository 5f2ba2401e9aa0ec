import car_racing
import highway
import own_env
import own_selector
import pytest
import sb3_expert

import dagger

SMALL = {"rounds": 2, "labels_per_round": 40, "eval_episodes": 0, "steps": 5, "progress": False}


def test_own_env_is_learned_from_all_three_keys():
    run = own_env.main(episodes=1, rounds=3, progress=False, eval_episodes=0)
    assert dagger.evaluate(run.policy, own_env.LaneEnv).success_rate >= 0.9


def test_own_selector_gives_each_teacher_its_situations():
    data = own_selector.main(episodes=1, **SMALL | {"labels_per_round": 4000}).dataset
    assert set(data["teacher"]) == {0, 1, 2}


def test_car_racing_runs(capsys):
    run = car_racing.main(episodes=1, **SMALL)
    assert run.dataset["obs"].shape == (80, 96, 96, 3)
    assert "1 episode: 0.0% success" in capsys.readouterr().out


@pytest.mark.parametrize("task", highway.TASKS)
def test_highway_runs(task):
    assert highway.main(task, episodes=1, num_envs=2, **SMALL).history[-1]["labels"] == 80


def test_the_sb3_example_runs_and_resumes(out):
    sb3_expert.main(timesteps=512, episodes=1, out=out, **SMALL)
    assert len(sb3_expert.main(timesteps=512, episodes=1, out=out, **SMALL | {"rounds": 3}).history) == 3
