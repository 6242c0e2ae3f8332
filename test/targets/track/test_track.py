from dataclasses import replace

import helpers
import numpy as np
import pytest
from helpers import CAMERA, tomatoes
from scipy.spatial.transform import Rotation
from targets.scenes import GREEN, TURNING, Robot, Thing, at, leaf, row

from rgbd_perception.targets.track import Tracker

PERIOD_NS = 33_333_333
FRUIT = np.array(
    [(x, y, 0.8 + 0.1 * np.sin(9 * x + 5 * y)) for x in np.arange(-0.4, 0.5, 0.13) for y in (-0.15, 0, 0.2)]
)


def blank_frame(stamp_ns):
    return replace(helpers.blank_frame(stamp_ns), camera=CAMERA)


def detected(centres, **labels):
    pixels = centres[:, :2] / centres[:, 2:] * CAMERA.fx + (480, 270)
    half = CAMERA.fx * 0.03 / centres[:, 2:]
    count = len(centres)
    geometry = {"diameters_m": np.full(count, 0.06), "covariances_m2": np.tile(4e-6 * np.eye(3), (count, 1, 1))}
    return tomatoes(np.hstack([pixels - half, pixels + half]), positions_m=centres, **geometry, **labels)


def follow(tracker, frames, start=0):
    return [tracker.update(found, blank_frame((start + n) * PERIOD_NS)) for n, found in enumerate(frames)]


@pytest.mark.parametrize("seed", range(6))
def test_ids_hold_and_positions_smooth_without_lag_under_camera_motion(seed):
    rng = np.random.default_rng(seed)
    velocity, spin = rng.uniform(-0.3, 0.3, 3) * (1, 1, 0.5), rng.uniform(-0.3, 0.3, 3)
    tracker, ids, raw, smoothed = Tracker(), {}, [], []
    for n in range(30):
        truth = Rotation.from_rotvec(spin * n / 30).apply(FRUIT + velocity * n / 30)
        rows = rng.permutation(len(FRUIT))[:17]  # Each frame misses a few.
        noise = rng.normal(0, 0.002, (17, 3))
        found = tracker.update(detected(truth[rows] + noise), blank_frame(n * PERIOD_NS))
        assert [ids.setdefault(index, name) for index, name in zip(rows, found.ids, strict=True)] == list(found.ids)
        raw.append(noise), smoothed.append(found.positions_m - truth[rows])
    assert len(set(ids.values())) == len(FRUIT)
    assert np.std(smoothed[10:]) < 0.7 * np.std(raw[10:])
    assert np.abs(np.mean(smoothed[10:], axis=(0, 1))).max() < 0.0005


def test_a_hidden_fruit_is_not_published_and_gets_its_id_back():
    frames = [detected((FRUIT + np.array([0.007 * n, 0, 0]))[int(5 <= n < 15) :]) for n in range(16)]
    results = follow(Tracker(), frames)
    assert all(results[0].ids[0] not in result.ids for result in results[5:15])
    assert results[15].ids[0] == results[0].ids[0]


def test_a_fruit_that_loses_its_depth_keeps_its_id_but_not_its_position():
    boxes_only = tomatoes(detected(FRUIT).boxes_xyxy)
    *_, before, after = follow(Tracker(), [detected(FRUIT)] * 5 + [boxes_only])
    assert list(after.ids) == list(before.ids)
    assert before.steady.all()
    assert not after.located.any() and not after.steady.any()


@pytest.mark.parametrize("start", [0, 4, 100], ids=["time goes back", "time stands still", "a long gap"])
def test_no_id_is_used_again_after_a_reset(start):
    tracker = Tracker()
    before, after = follow(tracker, [detected(FRUIT)] * 5)[-1], follow(tracker, [detected(FRUIT)], start)[0]
    assert not set(before.ids) & set(after.ids)
    assert not after.steady.any()


def test_the_fruit_behind_a_picked_one_is_another_fruit():
    revealed = FRUIT.copy()
    revealed[0] *= 1.09
    before, after = follow(Tracker(), [detected(FRUIT), detected(revealed)])
    assert after.ids[0] not in before.ids
    assert list(after.ids[1:]) == list(before.ids[1:])


def test_one_odd_frame_does_not_change_maturity():
    frames = [detected(FRUIT, maturity=(0, 0.9, 0.1))] * 5 + [detected(FRUIT, maturity=(0, 0.05, 0.95))]
    assert (follow(Tracker(), frames)[-1].maturities == 1).all()


@pytest.mark.parametrize("fixed_frame", ["", "odom"])
@pytest.mark.parametrize("hidden_frames", [0, 1, 8, 20])
@pytest.mark.parametrize("ripeness", [GREEN, TURNING])
def test_an_unripe_fruit_in_a_picked_ones_place_is_never_offered(ripeness, hidden_frames, fixed_frame):
    others = [replace(thing, ripeness=GREEN) for thing in row(spacing=0.25)]
    robot = Robot(fixed_frame=fixed_frame)
    (ripe,) = robot.look([*others, Thing((0, 0, 0.55))], frames=12).pick_targets.ids
    if hidden_frames:
        robot.look([*others, leaf((0, 0, 0.4))], frames=hidden_frames)
    for _ in range(4):
        result = robot.look([*others, Thing((0.005, 0, 0.55), ripeness=ripeness)])
        assert not result.pick_targets
        assert ripeness == TURNING or ripe not in result.tomatoes.ids


@pytest.mark.parametrize("rate_hz", [30, 3])
@pytest.mark.parametrize("others", [[], row(spacing=0.25)], ids=["alone", "among others"])
def test_a_cherry_tomato_does_not_pass_its_id_to_the_one_behind(others, rate_hz):
    front, behind = Thing((0, 0, 0.4), 0.025), Thing((0.002, 0, 0.426), 0.025)
    robot = Robot(rate_hz)
    picked = robot.look([front, behind, *others], frames=4).tomatoes.ids[0]
    assert picked not in robot.look([behind, *others]).tomatoes.ids


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("fixed_frame", ["", "odom"])
def test_one_or_two_fruit_are_steady_only_if_they_hold_still(count, fixed_frame):
    def offers(depth_at):
        robot = Robot(fixed_frame=fixed_frame)
        views = ([Thing((0.15 * k, 0, depth_at(n))) for k in range(count)] for n in range(8))
        return sum(len(robot.look(view).pick_targets) for view in views)

    assert offers(lambda n: 0.5) == 6 * count
    assert offers(lambda n: 0.5 + 0.03 * (n % 2)) == 0


def test_a_lone_fruit_is_offered_to_a_camera_that_moves_smoothly_without_tf():
    robot = Robot()
    assert [robot.look([Thing((0, 0, 0.8))], at(0.01 * n, 0, 0.01 * n)) for n in range(8)][-1].pick_targets


@pytest.mark.parametrize("fixed_frame", ["", "odom"])
@pytest.mark.parametrize(
    ("rate_hz", "step"),
    [(1, at()), (0.2, at()), (1, at(0.2)), (3, at(0.07, turn=(0, 0.05, 0))), (30, at(turn=(0, 0.12, 0)))],
    ids=["1 Hz", "0.2 Hz", "1 Hz at 0.2 m/s", "3 Hz", "a fast pan"],
)
@pytest.mark.parametrize("size", [0.06, 0.03])
def test_an_id_names_one_fruit_however_slow_the_camera_or_fast_the_pan(rate_hz, step, size, fixed_frame):
    things, robot = row(7, -0.6, 1.4, size + 0.01, size), Robot(rate_hz, fixed_frame=fixed_frame)
    for n in (0, 0, 1, 2, 3, 4, 4):
        result = robot.look(things, np.linalg.matrix_power(step, n))
    names = [name for names in robot.ids.values() for name in names]
    assert len(set(names)) == len(names) <= 1.05 * sum(map(bool, robot.ids.values()))
    assert len(result.pick_targets) >= 5


def test_a_slow_cameras_track_outlives_a_missed_frame():
    robot, things = Robot(1), [Thing((0, 0, 0.6))]
    robot.look(things, frames=3)
    robot.look([leaf((0, 0, 0.4))])
    assert robot.look(things).pick_targets.ids.tolist() == [robot.id_of(0)]


def test_boxes_are_followed_without_depth_or_calibration():
    tracker, results = Tracker(), []
    for n in range(8):
        boxes = tomatoes(detected(FRUIT).boxes_xyxy + 35 * max(n - 2, 0) * np.array([1, 0, 1, 0]) - (90, 0, 90, 0))
        results.append(tracker.update(boxes, helpers.blank_frame(n * PERIOD_NS)).ids.tolist())
    assert results == 8 * results[:1]


def test_another_scene_gets_other_ids():
    robot = Robot()
    before, after = robot.look(row(1), frames=4), robot.look(row(2))
    assert not set(before.tomatoes.ids) & set(after.tomatoes.ids)
    assert "gone" not in robot.states.values()
