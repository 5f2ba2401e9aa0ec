"""Pads, wheels, profiles and calibration, through pygame's own joystick code; and controls into envs' actions."""

from contextlib import closing, suppress
from pathlib import Path

import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium import spaces
from seat import LT, RB, RT, STICK, Road
from virtual_pad import WHEEL, VirtualPad

from dagger import DaggerError
from dagger.live import console
from dagger_experts.human import profiles
from dagger_experts.human.controls import Panel
from dagger_experts.human.devices import Devices
from dagger_experts.human.hands import Hands
from dagger_experts.human.screen import Screen
from dagger_experts.human.wiring import true_hz, wiring_for

LEFT, RIGHT, THROTTLE, BRAKE = np.eye(4)


@pytest.fixture
def screen():
    with closing(Screen("test")) as screen:
        Devices()
        yield screen


@pytest.fixture
def plug(screen):
    pads = []
    yield lambda **kind: pads.append(VirtualPad(**kind)) or pads[-1]
    for pad in pads:
        with suppress(ValueError):
            pad.unplug()


def wheel(plug, **kind):
    return plug(**{"kind": WHEEL, "name": "A wheel"} | kind)


def profile(text):
    Path("profile.toml").write_text(text, encoding="utf-8")
    return Path("profile.toml")


def amounts(hands):
    hands.poll()
    return list(hands.amounts.values())


def press(panel, key):
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=key))
    return panel.update()


def test_a_standard_pad_needs_no_set_up(plug):
    pad, hands = plug(), Hands()
    assert amounts(hands) == [0, 0, 0, 0] and hands.name == "Virtual pad"
    pad.axis(STICK, -1), pad.axis(RT, 1), pad.axis(LT, 0.03)
    assert amounts(hands) == pytest.approx([1, 0, 1, 0.5], abs=0.02)
    pad.axis(STICK, 0.05), pad.button(RB, True)
    assert {console.HELD, console.PRESS} <= hands.poll() and hands.amounts["right"] == 0


def test_a_trigger_that_reads_zero_until_touched_is_at_rest(plug):
    pad, hands = wheel(plug), Hands(profile('throttle = { input = "axis 5", rest = -1 }'))
    for _ in range(30):
        assert not hands.poll() & {console.MOVE, console.TOUCH} and hands.amounts["throttle"] == 0
    for value, throttle in ((-0.98, 0), (1, 1), (0, 0.5)):
        pad.axis(5, value)
        assert amounts(hands)[2] == pytest.approx(throttle, abs=0.01)


@pytest.mark.parametrize(
    ("mapping", "throttle", "left"),
    [
        ({"righttrigger": "a5", "leftx": "a0"}, ("axis 5", -1, 1), ("axis 0", 0, -1)),
        ({"righttrigger": "-a2", "leftx": "a3~"}, ("axis 2", 0, -1), ("axis 3", 0, 1)),
        ({"righttrigger": "a4~", "-leftx": "h0.8"}, ("axis 4", 1, -1), ("hat 0 left", 0, 1)),
        ({"righttrigger": "b7", "leftx": "+a1"}, ("button 7", 0, 1), ("axis 1", 0.5, 0)),
    ],
)
def test_each_form_of_sdls_mappings(mapping, throttle, left):
    bindings = profiles.standard("pad", mapping).bindings
    assert [(one.input, one.rest, one.full) for one in (bindings["throttle"], bindings["left"])] == [throttle, left]


def test_a_profile_serves_buttons_hats_and_two_pedals_on_one_axis(plug):
    pad = wheel(plug, hats=1)
    hands = Hands(
        profile('left = "hat 0 left"\nright = "button 3"\nthrottle = "axis 1"\nbrake = { input = "axis 1", full = -1 }')
    )
    pad.hat(0, 8), pad.axis(1, -1)
    assert amounts(hands) == [1, 0, 0, 1]
    pad.hat(0, 0), pad.button(3, True), pad.axis(1, 1)
    assert amounts(hands) == [0, 1, 1, 0]


def test_calibration_binds_what_moved_and_its_profile_is_found_again(screen, plug):
    pad = wheel(plug, rest={0: 0.5, 1: 1, 2: -1, 5: -1})
    pedals = wheel(plug, name="Pedals", axes=2, buttons=0)
    panel = Panel(screen, Devices())
    assert panel.report() == (
        [
            "A wheel has no profile yet: press C in dagger controls.",
            "Pedals has no profile yet: press C in dagger controls.",
        ],
        True,
    )
    press(panel, pygame.K_c)
    for device, axis, values in [
        (pad, 0, [0.2, -1, 0.5]),
        (pad, 0, [-1, 0.5]),  # the wrong way
        (pad, 0, [1, 0.51]),
        (pad, 1, [-1, *[1, 0.997] * 5]),
        (pedals, 1, [0, -0.98, 1, -1]),  # it read 0 until it was touched
    ]:
        for value in [None, *values]:
            value is None or device.axis(axis, value)
            panel.update(), panel.paint()
        press(panel, pygame.K_RETURN)
    for down in (False, True, False) * 2:
        pad.button(4, down)
        panel.update()
    assert panel._calibration.remark == "Button 4 already works take_over. Try again."
    for _ in profiles.COMMANDS:
        press(panel, pygame.K_RETURN)
    assert panel.report() == ([f"Saved {profiles.saved_path('A wheel')}", "A wheel: every control works."], False)

    hands = Hands()
    pad.axis(0, 0.5), pad.axis(1, 0.997)
    assert amounts(hands) == [0, 0, 0, 0] and hands.name == "A wheel"
    pad.axis(0, 1), pad.axis(1, -1), pedals.axis(1, 1), pad.button(4, True)
    assert console.HELD in hands.poll() and amounts(hands) == [0, 1, 1, 1]
    pedals.unplug()
    assert console.UNPLUGGED in hands.poll()
    assert hands.devices.faults() == ["brake is on axis 1 of Pedals, which is not there."]


def test_the_check_names_a_control_that_never_moves(screen, plug):
    pad = wheel(plug)
    panel = Panel(screen, Devices(profile('right = "axis 0"\nthrottle = "axis 3"')))
    pad.axis(0, 1)
    assert panel.update() and not press(panel, pygame.K_ESCAPE)
    assert panel.report()[0] == ["A wheel: never moved: throttle (axis 3)."]


def test_a_pad_that_is_announced_twice_and_plugged_in_again_is_one_device(plug):
    hands, pad = Hands(), plug()
    pygame.event.post(pygame.Event(pygame.JOYDEVICEADDED, device_index=0))
    assert console.UNPLUGGED not in hands.poll() and len(hands.devices.plugged) == 1
    pad.unplug()
    again = plug()
    assert console.UNPLUGGED in hands.poll() and list(hands.devices.plugged) == [again.instance_id]


def test_losing_the_focus_matters_only_to_the_keyboard(plug):
    hands = Hands()
    pygame.event.post(pygame.Event(pygame.WINDOWFOCUSLOST))
    assert console.UNFOCUSED in hands.poll()
    pad = plug()
    hands.poll()
    pygame.event.post(pygame.Event(pygame.WINDOWFOCUSLOST))
    pad.axis(RT, 1)
    assert console.UNFOCUSED not in hands.poll() and hands.amounts["throttle"] == 1


def test_a_profile_as_people_type_it():
    clean = profiles.read(profile('throttle = { input = "axis 2", rest = 1, full = -1 }\ntake_over = "button 4"'))
    typed = '\ufeff\r\nTake-Over = " Button4"\r\n[Throttle]\r\nInput = "AXIS_2"\r\nRest = "1"\r\nfull = -1.0\r\n'
    assert profiles.read(profile(typed)) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('trottle = "axis 1"', "Did you mean 'throttle'"),
        ('left = "stick"', "left's input is 'stick'"),
        ('left = { input = "axis 0", full = -32768 }', "left's full is -32768"),
        ('left = { input = "axis 0", rest = 1 }', "could never move"),
        ('left = "axis 0"\nright = "axis 0"', "same input and direction"),
        ('pause = "button 0"', "binds none"),
    ],
)
def test_a_faulty_profile_is_named(text, cause):
    with pytest.raises(DaggerError, match=cause):
        profiles.read(profile(text))


def acting_in(space):
    env = Road()
    env.action_space = space
    return env


@pytest.mark.parametrize(
    ("space", "controls", "rest", "left", "brake"),
    [
        (spaces.Box(-1, 1, (2,)), ["pedal", "steer"], [0, 0], [0, -1], [-1, 0]),
        (
            spaces.Box(np.float32([-30, 0, 0]), np.float32([30, 100, 1])),
            ["-steer", "brake", "0.5"],
            [0, 0, 0.5],
            [30, 0, 0.5],
            [0, 100, 0.5],
        ),
        (spaces.MultiDiscrete([5, 3]), ["steer", "pedal"], [2, 1], [0, 1], [2, 0]),
        (spaces.MultiBinary(3), ["left", "right", "brake"], [0, 0, 0], [1, 0, 0], [0, 0, 1]),
        (spaces.Discrete(4, start=1), ["unused", "brake", "none", "left+throttle"], 3, 4, 2),
    ],
)
def test_declared_controls_reach_every_kind_of_action(space, controls, rest, left, brake):
    wiring = wiring_for(acting_in(space), controls)
    actions = [wiring.action(pressed) for pressed in (np.zeros(4), LEFT, BRAKE)]
    assert [action.tolist() for action in actions] == [rest, left, brake] and all(map(space.contains, actions))
    assert wiring.gauges(actions[1])[0] == -1 and wiring.gauges(actions[2]).tolist() == [0, -1]


def test_controls_are_never_guessed():
    for env, controls, cause in [
        (gym.wrappers.TransformAction(Road(), np.flip, None), [], "not known what works"),
        (Road(), ["steer"], "1 entries, but there are 2"),
        (Road(), ["steer", "petal"], "Did you mean 'pedal'"),
        (acting_in(spaces.Discrete(2)), ["steer", "none"], "no control of a discrete action 'steer'"),
        (acting_in(spaces.Box(-np.inf, np.inf, (1,))), ["steer"], "finite bounds"),
    ]:
        with pytest.raises(DaggerError, match=cause):
            wiring_for(env, controls)


def heading(env):
    """Counter-clockwise, as the picture shows it."""
    env = env.unwrapped
    if hasattr(env, "vehicle"):
        return -env.vehicle.heading
    if hasattr(env, "car"):
        return env.car.hull.angle
    return np.arctan2(env.world.cars["heading_y"][0], env.world.cars["heading_x"][0])


@pytest.mark.parametrize(
    ("name", "kwargs", "steps"),
    [
        ("dagger_envs:Drive-v0", {}, 5),
        ("CarRacing-v3", {}, 15),
        ("CarRacing-v3", {"continuous": False}, 15),
        ("highway_env:racetrack-v0", {}, 1),
        ("highway_env:highway-fast-v0", {"config": {"initial_lane_id": 1}}, 1),
        ("highway_env:highway-fast-v0", {"config": {"action": {"type": "ContinuousAction"}, "policy_frequency": 5}}, 1),
        ("highway_env:highway-fast-v0", {"config": {"action": {"type": "DiscreteAction"}, "policy_frequency": 5}}, 1),
    ],
)
def test_left_is_left_in_each_ready_mapping(name, kwargs, steps):
    env, turns = gym.make(name, **kwargs), []
    wiring = wiring_for(env, [])
    for pressed in (LEFT, RIGHT):
        env.reset(seed=0)
        before = heading(env)
        for amounts in [THROTTLE] * (steps - 1) + [pressed] * steps:
            env.step(wiring.action(amounts))
        turns.append(np.sin(heading(env) - before))
    assert turns[0] > 0 > turns[1]
    assert true_hz(env) == (env.unwrapped.config["policy_frequency"] if "highway" in name else None)
