import numpy as np
import pytest
from helpers import tomatoes
from targets.scenes import at

from rgbd_perception.errors import PerceptionError
from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.mount import PARTS, View, estimate_mount
from rgbd_perception.targets.track.motion import turn_of

MOUNT_ERROR = at(0.02, -0.015, 0.03, turn=(0.03, -0.05, 0.04))


def waving(t):
    turn = 0.25 * np.sin(np.array([1.3, 1.9, 0.9]) * t)
    return at(*(0.15 * np.sin(np.array([2.1, 1.1, 1.6]) * t + 1)), turn=turn)


def record(path, correction=MOUNT_ERROR, offset_s=0.0, scale=1.0, count=8):
    rng = np.random.default_rng(0)
    fruit = rng.uniform((-0.3, -0.2, 0.6), (0.3, 0.2, 0.9), (count, 3))
    for t in np.arange(0, 5, 1 / 15):
        seen = moved(fruit, np.linalg.inv(path(t + offset_s) @ correction)) + rng.normal(0, 0.0015, fruit.shape)
        seen[0] += 0.03 * (2 < t < 2.5)  # One fruit is pushed aside for a moment.
        columns = {
            "positions_m": seen / scale,
            "diameters_m": np.full(count, 0.06),
            "ids": np.arange(count).astype(str),
        }
        yield View(10**18 + round(t * 1e9), path(t), tomatoes(np.zeros((count, 4)), **columns))


@pytest.mark.parametrize(
    ("correction", "offset_s", "scale"),
    [(at(), 0, 1), (MOUNT_ERROR, 0.06, 1), (MOUNT_ERROR, -0.1, 0.9), (at(0.1, turn=(0, 0, np.pi / 2)), 0, 1)],
)
def test_a_camera_that_moves_and_turns_shows_everything(correction, offset_s, scale):
    estimate = estimate_mount(record(waving, correction, offset_s, scale))
    left = np.linalg.inv(estimate.correction) @ correction
    assert estimate.unobservable == []
    assert np.linalg.norm(left[:3, 3]) < 0.003 and np.degrees(np.linalg.norm(turn_of(left))) < 0.3
    assert estimate.time_offset_s == pytest.approx(offset_s, abs=0.004)
    assert estimate.depth_scale == pytest.approx(scale, abs=0.005)
    assert estimate.scatter_after_m < min(0.0035, estimate.scatter_before_m + 1e-4)


@pytest.mark.parametrize(
    ("path", "parts"),
    [
        pytest.param(lambda t: at(), range(8), id="still"),
        pytest.param(lambda t: at(0.1 * t), (0, 3, 4, 5, 6), id="along a rail at one speed"),
        pytest.param(lambda t: at(*waving(t)[:3, 3]), (3, 4, 5), id="no turn"),
        pytest.param(lambda t: at(*waving(t)[:3, 3], turn=(0, 0.3 * np.sin(t), 0)), (4,), id="turns about one axis"),
    ],
)
def test_what_the_motion_cannot_show_is_named_and_left_alone(path, parts):
    estimate = estimate_mount(record(path))
    assert estimate.unobservable == [PARTS[part] for part in parts]
    values = np.array([*turn_of(estimate.correction), *estimate.correction[:3, 3], estimate.time_offset_s])
    assert np.abs(values[[part for part in parts if part < 7]]).max() < 0.004


@pytest.mark.parametrize("views", [[], list(record(waving, count=2)), list(record(waving))[:3]])
def test_too_few_fruit_are_refused(views):
    with pytest.raises(PerceptionError, match="several fruit in clear view"):
        estimate_mount(views)
