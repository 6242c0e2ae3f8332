import numpy as np
import pytest
from helpers import CAMERA, blank_frame, tomatoes
from scipy.spatial.transform import Rotation

from rgbd_perception.targets.find import transformed
from rgbd_perception.targets.track import Tracker

PERIOD_NS = 33_333_333
FRUIT = np.array(
    [(x, y, 0.8 + 0.1 * np.sin(9 * x + 5 * y)) for x in np.arange(-0.4, 0.5, 0.13) for y in (-0.15, 0, 0.2)]
)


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
        assert [ids.setdefault(row, name) for row, name in zip(rows, found.ids, strict=True)] == list(found.ids)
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


def test_the_covariance_turns_with_the_position():
    fruit = tomatoes([[0, 0, 1, 1]], positions_m=np.array([[1.0, 2, 3]]), covariances_m2=np.diag([1.0, 2, 3])[None])
    moved = transformed(fruit, np.array([[0, 0, 1, 10], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]]))
    assert moved.positions_m.tolist() == [[13, -1, -2]]
    assert np.array_equal(moved.covariances_m2[0], np.diag([3, 1, 2]))
