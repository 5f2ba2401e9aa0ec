import os
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from dagger_envs import sensors, trackfile
from dagger_envs.circuit import NARROWEST, TIGHTEST, circuit
from dagger_envs.road import SPACING
from dagger_experts.pid import PID

HEADER = "# x_m,y_m,w_tr_right_m,w_tr_left_m"
DATA = Path(os.environ.get("DAGGER_DATA", "absent")) / "tracks"
REAL = sorted([*DATA.glob("*/tracks/*.csv"), *DATA.glob("*/*_centerline.csv")])
needs_data = pytest.mark.skipif(not REAL, reason="DAGGER_DATA names no folder with real circuits")


def ring(radius=100.0, count=120):
    """Anticlockwise, so the left is the inside."""
    return radius * np.exp(2j * np.pi * np.arange(count) / count)


def polygon(*corners):
    sides = zip(corners, [*corners[1:], corners[0]], strict=True)
    return np.concatenate([np.linspace(a, b, round(abs(b - a)), endpoint=False) for a, b in sides])


def table(centre, right=4.0, left=6.0):
    return "".join([f"{HEADER}\n", *(f"{z.real:.4f},{z.imag:.4f},{right},{left}\n" for z in centre)])


def line(road, name=""):
    return road[f"{name}x"] + 1j * road[f"{name}y"].astype(float)


def each_row(text, change):
    return "\n".join(change(row.split(",")) for row in text.splitlines())


def with_line(text, number, content):
    lines = text.splitlines()
    lines[number - 1] = content
    return "\n".join(lines)


def assert_edges_are_half_width_from_the_road(road):
    middle = line(road)
    for edge in (line(road, "left_"), line(road, "right_")):
        nearest = np.min([abs(edge - np.roll(middle, k)) for k in range(-20, 21)], axis=0)
        np.testing.assert_allclose(nearest, road["half_width"], atol=0.05)
        assert ((np.roll(edge, -1) - edge) / line(road, "tangent_")).real.min() > 0


def drive(track, cars, **settings):
    """The infos of the pid expert's episodes at their ends."""
    env = gym.make_vec("dagger_envs:Drive-v0", num_envs=cars, track=track, **settings).unwrapped
    env.reset(seed=0)
    live = np.ones(cars, bool)
    while live.any():
        _, _, terminated, truncated, info = env.step(PID()(env, np.arange(cars)), live)
        live &= ~(terminated | truncated)
    return info


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / f"track{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def test_the_road_is_centred_between_the_right_and_left_edges(save):
    road = circuit(save(table(ring()))).points
    for name, radius in {"": 99, "left_": 94, "right_": 104}.items():
        np.testing.assert_allclose(abs(line(road, name)), radius, atol=0.06)
    np.testing.assert_allclose(road["half_width"], 5)
    np.testing.assert_allclose(road["curvature"], -1 / 99, rtol=0.03)
    np.testing.assert_allclose(abs(np.diff(line(road))), SPACING, rtol=0.005)


def test_noise_in_the_survey_does_not_reach_the_curvature(save):
    noise = np.random.default_rng(0).normal(0, 0.03, (600, 2)) @ [1, 1j]
    road = circuit(save(table(ring(count=600) + noise))).points
    assert road["curvature"].std() < 0.002  # 0.07 between the points of the file


def test_utm_coordinates_lose_no_precision(save):
    far = 521_000 + 5_051_000j
    path = save(table(ring() + far))
    assert circuit(path).origin == (far.real, far.imag)
    np.testing.assert_allclose(line(circuit(path).points), line(circuit(save(table(ring()))).points), atol=1e-3)
    _, info = gym.make("dagger_envs:Drive-v0", track=path).reset(seed=0)
    assert abs(complex(*info["position"]) - far) == pytest.approx(99, abs=2)


def test_a_few_typed_points_make_a_smooth_road_through_them(save):
    corners = np.array([0, 200, 260 + 80j, 150 + 160j, -20 + 120j])
    atlas = circuit(save(table(corners, 5, 5)))
    middle = line(atlas.points) + complex(*atlas.origin)
    assert abs(middle[:, None] - corners).min(axis=0).max() < 1.2
    assert abs(atlas.points["curvature"]).max() < 1 / 15


def test_sharp_corners_are_eased_and_narrowed_so_that_no_edge_folds(save):
    path = save(table(polygon(0, 300, 300 + 100j, 150 + 100j, 20 + 200j), 11, 11))
    road = circuit(path).points
    assert abs(road["curvature"]).max() <= 1.001 / TIGHTEST
    assert NARROWEST / 2 <= road["half_width"].min() < 7
    assert road["half_width"][75] == pytest.approx(11)
    assert_edges_are_half_width_from_the_road(road)
    assert drive(path, 4, route="lap", traffic="empty")["is_success"].all()


def test_a_car_keeps_its_branch_and_its_sight_where_the_road_crosses_itself(save):
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    path = save(table(150 * np.sin(angle) + 70j * np.sin(2 * angle), 4, 4))
    env = gym.make("dagger_envs:Drive-v0", track=path, route="lap", traffic="empty").unwrapped
    _, info = env.reset(seed=0)
    done, sight = False, []
    while not done:
        before = info["distance"]
        obs, _, terminated, truncated, info = env.step(PID()(env, np.arange(1))[0])
        done = terminated or truncated
        assert 0 < info["distance"] - before < 1.5
        if np.hypot(*info["position"]) < 12:
            sight.append(sensors.NEAR / obs[sensors.RAYS // 2])
    assert info["is_success"]
    assert min(sight) > 30


def test_a_scale_model_is_enlarged_with_a_warning_every_time(save):
    path = save(table(ring(10), 1.1, 1.1))
    for _ in range(2):
        with pytest.warns(UserWarning, match="enlarged 10 times.*track_scale"):
            road = circuit(path).points
    np.testing.assert_allclose(abs(line(road)), 100, atol=0.06)
    np.testing.assert_allclose(road["half_width"], 11)


@pytest.mark.filterwarnings("error")
def test_a_given_scale_overrides_and_is_silent(save):
    np.testing.assert_allclose(circuit(save(table(ring(10), 1.1, 1.1)), 4).points["half_width"], 4.4)


@pytest.mark.parametrize("scale", [0, -1, float("nan"), float("inf"), "10"])
def test_a_scale_must_be_a_positive_number(save, scale):
    with pytest.raises(ValueError, match="positive number"):
        circuit(save(table(ring())), scale)


@pytest.mark.parametrize("text", [table(ring(), 2.5, 2.5), table(ring(15))], ids=["narrow", "short"])
def test_the_scale_that_a_refusal_suggests_works(save, text):
    path = save(text)
    with pytest.raises(ValueError, match="track_scale") as refusal:
        circuit(path)
    scale = float(re.search(r"track_scale=([\d.]+) or more", str(refusal.value))[1])
    assert circuit(path, scale).points["half_width"].min() >= NARROWEST / 2


def test_a_file_is_loaded_once_until_it_changes(save):
    path = save(table(ring()))
    assert circuit(path) is circuit(str(path))
    path.write_text(table(ring(), 10, 10))
    np.testing.assert_allclose(circuit(path).points["half_width"], 10)


CLEAN = table(ring() + 1050, 4.5, 6.5)
BODY = CLEAN.removeprefix(f"{HEADER}\n")
FIRST = BODY.splitlines()[0]
FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": BODY.replace(",", " ").replace(".", ","),
    "quoted decimal commas": each_row(CLEAN, lambda row: ",".join(f'"{c}"' for c in row).replace(".", ",")),
    "thousands": re.sub(r"(?m)^1(\d{3})", r"1.\1", CLEAN.replace(",", ";").replace(".", ",")),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.upper(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": f"Ring, 2024\nWidths to the left and right\n\n{CLEAN}",
    "units row": f"x,y,right,left\nm,m,m,m\n{BODY}",
    "units in cells": each_row(BODY, lambda row: ",".join(f"{cell} m" for cell in row)),
    "no header": BODY,
    "comments": with_line(CLEAN, 2, f"{FIRST} # start, 1\n# then left, then right"),
    "typographic minus": CLEAN.replace("-", "−"),
    "first point repeated": CLEAN + FIRST,
    "every point twice": each_row(BODY, lambda row: f"{','.join(row)}\n{','.join(row)}"),
    "columns reversed": each_row(CLEAN, lambda row: ",".join(row[::-1])),
    "left before right": "X (m) Y (m) Left width Right width\n"
    + each_row(BODY, lambda row: " ".join(row[k] for k in (0, 1, 3, 2))),
    "extra columns": "n,x,y,z,widthRight,widthLeft,note\n"
    + each_row(BODY, lambda row: f"7,{row[0]},{row[1]},0.5,{row[2]},{row[3]},fast"),
    "widths in centimetres": "x_m,y_m,right_cm,left_cm\n" + BODY.replace("4.5,6.5", "450,650"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_road(save, form):
    expected, got = circuit(save(CLEAN)), circuit(save(FORMS[form]))
    assert got.origin == expected.origin
    np.testing.assert_array_equal(got.points, expected.points)


REFUSALS = {
    "race line": (each_row(CLEAN, lambda row: ",".join(row[:2])), "line 1: .*race line"),
    "race line without a header": (each_row(BODY, lambda row: ",".join(row[:2])), "line 1: .*race line"),
    "race line of four columns": (f"# id\n# x_m; y_m; psi_rad; vx_mps\n{BODY}", "line 2: .*race line"),
    "one width": (each_row(CLEAN, lambda row: ",".join(row[:3])), "line 1: .*left width"),
    "two names for a column": (f"x,x_old,right,left\n{BODY}", "line 1: 'x' and 'x_old'"),
    "open path": (table(ring()[:80]), "line 81: the path is open"),
    "there and back": (table(np.array([0, 100, 200, 300, 200, 100])), "line [2-7]: the path doubles back"),
    "three points": (table(ring(count=3)), "line 4: .*at least 4 different points, and it has 3"),
    "one point": (table(np.zeros(5)), "at least 4 different points, and it has 1"),
    "not a number": (with_line(CLEAN, 9, "1,nan,4,4"), "line 9: the y is 'nan'"),
    "text": (with_line(CLEAN, 2, "1,2,wide,4"), "line 2: the right width is 'wide'"),
    "spreadsheet error": (with_line(CLEAN, 9, "#REF!,2,4,4"), "line 9: the x is '#REF!'"),
    "short row": (with_line(CLEAN, 9, "1,2,4"), "line 9: the left width is empty"),
    "negative width": (with_line(CLEAN, 9, "1,2,-4,4"), "line 9: the right width is -4.*negative"),
    "no width": (with_line(CLEAN, 2, "1150,0,0,0"), "line 2: the road has no width"),
    "huge number": (with_line(CLEAN, 9, "1e300,2,4,4"), "line 9: .*too large"),
    "stray point": (with_line(CLEAN, 9, "900000,2,4,4"), "line (9|10): .*limit is 100 km"),
    "degrees": (table(ring(0.005) + 9.28 + 45.62j), "not in degrees"),
    "commas for both": (CLEAN.replace(".", ","), "line 2: .*decimal marks"),
    "commas for both without a header": (BODY.replace(".", ","), "line 1: .*decimal marks"),
    "decimals or thousands": (with_line(CLEAN, 9, '"1,140",2,4,4'), "line 9: .*decimals or thousands"),
    "empty": ("", "no rows of numbers"),
    "prose": ("Monza is a circuit\nin Italy.", "line 1: .*no rows of numbers"),
    "picture": (b"\x89PNG\r\n\x1a\n\0\0", "line 1: .*not UTF-8"),
    "zeros": (bytes(100), "line 1: .*binary"),
    "too many lines": ("1,2,4,4\n" * 100_001, "more than 100,000 lines"),
    "one endless line": ("1" * 200_000, "line 1: .*too long"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_file_that_is_no_track_is_refused_with_its_name_line_and_cause(save, case):
    content, cause = REFUSALS[case]
    path = save(content)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{cause}"):
        circuit(path)


def test_a_file_past_the_size_limit_is_refused(save):
    with pytest.raises(ValueError, match="limit is 10,000,000"):
        circuit(save(bytes(trackfile.MOST_BYTES + 1)))


@pytest.mark.parametrize(("name", "cause"), [("tset", "no such file"), (".", "a folder")])
def test_a_path_that_is_no_file_is_refused_with_the_generated_sets(tmp_path, name, cause):
    with pytest.raises(ValueError, match=f"{cause}.*'train' or 'test'"):
        circuit(tmp_path / name)


@needs_data
@pytest.mark.filterwarnings("ignore:.*scale model")
@pytest.mark.parametrize("path", REAL, ids=[path.stem for path in REAL])
def test_a_real_circuit_keeps_its_length_and_can_be_driven(path):
    x, y, right, left = np.loadtxt(path, delimiter=",").T * (10 if "centerline" in path.name else 1)
    road = circuit(path).points
    assert len(road) * SPACING == pytest.approx(np.hypot(x - np.roll(x, 1), y - np.roll(y, 1)).sum(), rel=0.005)
    assert np.median(road["half_width"]) == pytest.approx(np.median(right + left) / 2, rel=0.01)
    assert_edges_are_half_width_from_the_road(road)
    assert drive(path, 4, route="lap", traffic="empty")["is_success"].all()


@needs_data
def test_real_race_lines_are_refused():
    for path in [*DATA.glob("*/racelines/*.csv"), *DATA.glob("*/*_raceline.csv")]:
        with pytest.raises(ValueError, match=r"line [13]: .*race line"):
            circuit(path)
