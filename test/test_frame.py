from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CAMERA

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera, RgbdFrame, from_millimetres, to_millimetres
from rgbd_perception.results import Tomatoes

COLOR = np.zeros((2, 3, 3), np.uint8)


def test_depth_has_one_spelling_of_unknown():
    frame = RgbdFrame(COLOR, np.array([[np.nan, np.inf, -np.inf], [-1, 0, 1.5]]))
    assert frame.depth_m.dtype == np.float32
    assert frame.depth_m.tolist() == [[0, 0, 0], [0, 0, 1.5]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"color": COLOR.astype(float)}, "uint8"),
        ({"color": COLOR[..., 0]}, "height, width, 3"),
        ({"color": COLOR, "depth_m": np.ones((2, 3), np.uint16)}, "metres"),
        ({"color": COLOR, "depth_m": np.ones((3, 3))}, "aligned"),
        ({"color": COLOR, "camera": CAMERA}, "calibration is for 960x540"),
    ],
)
def test_bad_frames_are_refused(fields, message):
    with pytest.raises(PerceptionError, match=message):
        RgbdFrame(**fields)


def test_an_uncalibrated_camera_is_refused():
    with pytest.raises(PerceptionError, match="not calibrated"):
        Camera(640, 480, 0, 0, 0, 0)


def test_millimetres_survive_the_round_trip_and_do_not_wrap():
    every = np.arange(2**16, dtype=np.uint16)
    assert (to_millimetres(from_millimetres(every)) == every).all()
    assert to_millimetres(np.array([66.0])).tolist() == [0]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("model", "terms"), [("plumb_bob", 5), ("rational_polynomial", 8), ("equidistant", 4)])
def test_rays_undo_projection(seed, model, terms):
    rng = np.random.default_rng(seed)
    camera = replace(CAMERA, distortion=tuple(rng.normal(0, 0.02, terms)), distortion_model=model)
    points = np.column_stack([rng.uniform(-0.5, 0.5, (20, 2)), np.ones(20)])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    pixels = project(points[None], np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0]
    np.testing.assert_allclose(camera.rays(pixels.reshape(-1, 2)), points, atol=1e-4)


def test_a_resized_camera_keeps_its_image_corners():
    small = CAMERA.resized(320, 270)
    np.testing.assert_allclose(small.rays(np.array([319.5, -0.5])), CAMERA.rays(np.array([959.5, -0.5])))


def test_tomatoes_check_their_columns_and_name_the_papers_classes():
    with pytest.raises(ValueError, match="scores"):
        Tomatoes(np.zeros((2, 4)), np.zeros(3))
    fruit = Tomatoes(np.zeros((3, 4)), np.ones(3), np.eye(3), np.array([0.9, 0.1, 0.9]))
    assert fruit.classes.tolist() == [1, 2, 5]
    assert not fruit.located.any()
    assert len(fruit[fruit.located]) == 0
