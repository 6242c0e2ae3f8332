from dataclasses import replace

import numpy as np
import pytest
from helpers import CAMERA, GREEN, ball, box_of, tomatoes
from scipy.spatial.transform import Rotation
from targets.scenes import Thing, render

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.simulator.sensor import sense_depth
from rgbd_perception.targets.locate import locate

CENTRE = np.array([0.2, 0.12, 0.7])
UNRIPE = (1, 0, 0)


def found(color, depth_m, visible, camera=CAMERA, **labels):
    return locate(tomatoes([box_of(visible)], **labels), RgbdFrame(color, depth_m, camera))


@pytest.mark.parametrize("seed", range(12))
def test_the_centre_of_a_ball_anywhere_in_view(seed):
    rng = np.random.default_rng(seed)
    camera = replace(CAMERA, distortion=(0.1, -0.05, 0.002, 0.002, 0)) if seed % 3 == 0 else CAMERA
    centre, diameter = rng.uniform((-0.6, -0.35, 1), (0.6, 0.35, 1)) * rng.uniform(0.5, 1.5), rng.uniform(0.05, 0.09)
    color, depth_m, skin = ball(centre, diameter, camera, wall=2.5)
    depth_m = (depth_m + rng.normal(0, 0.002, skin.shape)) * (rng.uniform(size=skin.shape) > 0.2)
    fruit = found(color, depth_m, skin, camera)
    assert np.linalg.norm(fruit.positions_m[0] - centre) < 0.003
    assert fruit.diameters_m[0] == pytest.approx(diameter, rel=0.05)
    assert (np.linalg.eigvalsh(fruit.covariances_m2[0]) > 0).all()
    assert not fruit.occluded[0]


@pytest.mark.parametrize("maturity", [(0, 0, 1), UNRIPE])
@pytest.mark.parametrize("leaf", [np.s_[:, 630:], np.s_[352:372, :]], ids=["over one side", "across the middle"])
def test_a_leaf_in_front_is_not_the_fruit(leaf, maturity):
    color, depth_m, visible = ball(CENTRE)
    color[leaf], depth_m[leaf], visible[leaf] = GREEN, 0.62, False
    fruit = found(color, depth_m, visible, maturity=maturity, occluded=0.45)
    assert np.linalg.norm(fruit.positions_m[0] - CENTRE) < 0.006
    assert fruit.occluded[0]


def test_a_fruit_cut_by_the_images_edge():
    centre = np.array([0.1, 0.35, 0.7])
    fruit = found(*ball(centre), occluded=0.45)
    assert np.linalg.norm(fruit.positions_m[0] - centre) < 0.006
    assert fruit.occluded[0]


@pytest.mark.parametrize("maturity", [(0, 0, 1), UNRIPE])
@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda depth, skin: 0 * depth, id="no depth"),
        pytest.param(lambda depth, skin: np.where(skin, 0, 0.9), id="only the wall has depth"),
        pytest.param(lambda depth, skin: 0 * depth + 0.9, id="a picture of a fruit on a wall"),
        pytest.param(lambda depth, skin: np.indices(skin.shape)[1] * 0.001, id="a slanted leaf"),
        pytest.param(lambda depth, skin: depth * 4, id="the size of a football"),
        pytest.param(lambda depth, skin: depth / 1000, id="depth in the wrong unit"),
    ],
)
def test_no_position_is_better_than_a_wrong_one(spoil, maturity):
    color, depth_m, skin = ball(CENTRE)
    fruit = found(color, spoil(depth_m, skin), skin, maturity=maturity)
    assert len(fruit) == 1
    assert not fruit.located[0]
    assert np.isnan(fruit.positions_m).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_noisy_wall_is_never_a_fruit(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, (880, 460), (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 70, (60, 1))])
    depth_m = rng.normal(rng.uniform(0.5, 1.5), 0.002, (540, 960))
    frame = RgbdFrame(np.zeros((540, 960, 3), np.uint8), depth_m, CAMERA)
    assert not locate(tomatoes(boxes, UNRIPE), frame).located.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(10))
def test_garbage_depth_and_odd_boxes_raise_nothing(seed):
    rng = np.random.default_rng(seed)
    depth_m = np.exp(rng.normal(rng.uniform(-8, 5), rng.choice([0, 0.01, 9]), (540, 960)))
    corners = rng.uniform(0, (959, 539), (80, 2))
    boxes = np.hstack([corners, np.minimum(corners + np.exp(rng.uniform(0, 7, (80, 2))), (960, 540))])
    fruit = locate(tomatoes(boxes), RgbdFrame(np.full((540, 960, 3), (200, 0, 0), np.uint8), depth_m, CAMERA))
    assert np.isfinite(fruit.covariances_m2[fruit.located]).all()
    assert np.isfinite(fruit.occluded_probs).all()


@pytest.mark.parametrize("size", [(0.1, 0.1, 0.06), (0.045, 0.045, 0.075), (0.04, 0.04, 0.1)], ids=str)
def test_the_covariance_holds_an_oblong_fruit_at_any_angle(size):
    centre, errors_m, sigmas = np.array([0.03, 0.02, 0.4]), [], []
    for rotation in [np.eye(3), *Rotation.random(15, 0).as_matrix()]:
        frame, boxes, _ = render([Thing(centre, size, rotation=rotation)])
        fruit = locate(boxes, frame)
        error_m = fruit.positions_m[0] - centre
        errors_m.append(np.linalg.norm(error_m))
        sigmas.append(np.sqrt(error_m @ np.linalg.solve(fruit.covariances_m2[0], error_m)))
        assert not fruit.occluded[0]
    assert max(sigmas) < 2.8
    assert np.median(errors_m) < 0.005


def test_a_round_fruit_whose_rim_is_smeared_backwards_is_not_taken_for_a_long_one():
    color, depth_m, skin = ball(CENTRE)
    front_m, noise_m = depth_m.min(), np.random.default_rng(0).normal(0, 0.004, skin.shape)
    fruit = found(color, np.where(skin, front_m + 1.5 * (depth_m - front_m) + noise_m, depth_m), skin)
    assert np.linalg.norm(fruit.positions_m[0] - CENTRE) < 0.008
    assert fruit.diameters_m[0] == pytest.approx(0.065, rel=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_a_cherry_tomato_of_15_pixels_through_a_kinect(seed):
    centre = np.array([0.1, -0.05, 1.0])
    color, depth_m, skin = ball(centre, 0.028, wall=1.2)
    fruit = found(color, sense_depth(np.random.default_rng(seed), depth_m, CAMERA), skin)
    assert np.linalg.norm(fruit.positions_m[0] - centre) < 0.004


@pytest.mark.parametrize(
    ("curvature", "behind_m", "located"),
    [(0.25, 0.03, True), (0.25, 0.003, False), (0, 0.03, False)],
    ids=["smoothed by a stereo camera", "a bump on a leaf", "a flat tag"],
)
def test_a_small_fruit_needs_less_curvature_if_it_stands_out(curvature, behind_m, located):
    color, depth_m, skin = ball(np.array([0, 0, 0.4]), 0.027)
    front_m, noise_m = depth_m.min(), np.random.default_rng(0).normal(0, 0.0005, skin.shape)
    depth_m = front_m + np.where(skin, curvature * (depth_m - front_m), behind_m) + noise_m
    assert found(color, depth_m, skin).located[0] == located


def test_a_sliver_at_the_images_edge_gets_no_position():
    assert not found(*ball(np.array([0.1, 0.378, 0.7])), occluded=0.9).located[0]
