from dataclasses import replace

import numpy as np
import pytest
from helpers import CAMERA

from rgbd_perception.results import SPIKE, STRAW
from rgbd_perception.simulator.renderer import Renderer
from rgbd_perception.simulator.scene import Fruit, Light, Scene
from rgbd_perception.simulator.sensor import sense_depth
from rgbd_perception.simulator.sequences import panning_views, passes
from rgbd_perception.simulator.shapes import Surfaces, sheet, unit_sphere


def test_labels_of_a_scene_with_known_answers():
    """Three 80 mm balls at 0.6 m: one free, one half behind a card, and one cut in half by the image's edge."""
    centres = np.array([[0.1, 0.1, 0.6], [0, -0.1, 0.6], [-0.6 * 480 / 540, 0, 0.6]])
    skin = Surfaces(centres[:, None, None] + 0.04 * unit_sphere(30, 50), np.array([0.8, 0.1, 0.1]), gloss=1)
    card = Surfaces(sheet((0, -0.3, 0.5), (0.2, 0, 0), (0, 0.3, 0)), np.full(3, 0.5), STRAW)
    light = replace(Light.random(np.random.default_rng(0)), towards_sun=np.array([0, 0, -1.0]))
    fruit = Fruit(skin, centres, np.full(3, 0.08), np.array([0.29, 0.31, 0.71]), np.tile([0, -1.0, 0], (3, 1)))
    scene = Scene([card], light, np.eye(4), fruit)
    view = Renderer(scene).render(CAMERA, np.eye(4))
    assert view.hidden == pytest.approx([0, 0.5, 0.5], abs=0.04)
    assert view.tomatoes.classes.tolist() == [0, 3, 5]
    assert view.tomatoes.boxes_xyxy[1] == pytest.approx([444, 143, 480, 216], abs=1.5)
    assert view.depth_m[360, 570] == pytest.approx(0.6 * (1 - 0.04 / np.linalg.norm(centres[0])), abs=5e-4)
    assert (view.depth_m[view.labels == STRAW] == pytest.approx(0.5, abs=1e-5)) and view.depth_m[0, 0] == 0
    gleam = view.color.astype(int) - view.clean
    assert gleam.min() == 0 < gleam[330:390, 540:600].max()
    assert not gleam[view.labels == STRAW].any()


def test_fruit_stand_still_in_the_world_while_the_camera_moves(shots):
    first, last = shots[0], shots[-1]
    assert last.frame.pose[0, 3] - first.frame.pose[0, 3] == pytest.approx(0.2 * 9 / 30)
    _, *rows = np.intersect1d(first.truth.tomatoes.ids, last.truth.tomatoes.ids, return_indices=True)
    before, after = (
        shot.truth.tomatoes.positions_m[row] @ shot.frame.pose[:3, :3].T + shot.frame.pose[:3, 3]
        for shot, row in zip((first, last), rows, strict=True)
    )
    assert len(before) > 5
    np.testing.assert_allclose(before, after, atol=1e-9)


def test_rice_has_all_three_classes(rice_shot):
    assert set(np.unique(rice_shot.truth.labels)) == {0, SPIKE, STRAW}


def test_a_seed_gives_the_same_frame():
    one, again, other = (next(passes("tomato", 1, 1, seed, (96, 54), 0)).frame for seed in (3, 3, 4))
    assert np.array_equal(one.color, again.color) and np.array_equal(one.depth_m, again.depth_m)
    assert not np.array_equal(one.color, other.color)


def test_the_depth_sensor_has_a_kinects_limits():
    truth = np.full((540, 960), 1.0, np.float32)
    truth[:100], truth[-100:], truth[200:300, 400:500] = 0.4, 5, 0.6
    depth_m = sense_depth(np.random.default_rng(0), truth, CAMERA)
    for part in (depth_m[:95], depth_m[-95:], depth_m[:, :50], depth_m[:, -100:], depth_m[205:295, 502:514]):
        assert not part.any()  # Too near, too far, outside its view on both sides, and in the near object's shadow.
    wall = depth_m[320:420, 200:700]
    assert 0.9 < np.mean(wall > 0) < 1
    assert 0.001 < wall[wall > 0].std() < 0.003


def test_the_live_camera_pans():
    first, last = panning_views("tomato", 1, (192, 108), count=2)
    shift = min(
        range(-25, 26), key=lambda x: np.abs(np.roll(first.color, x, 1).astype(int) - last.color)[:, 70:120].sum()
    )
    assert shift == pytest.approx(0.16 * first.camera.fx, abs=1.5)


def test_workers_change_nothing():
    alone, together = (list(passes("tomato", 2, 2, 3, (96, 54), 0.2, workers)) for workers in (1, 2))
    for first, second in zip(alone, together, strict=True):
        assert np.array_equal(first.frame.color, second.frame.color)
        assert np.array_equal(first.frame.depth_m, second.frame.depth_m)
