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
        ({"color": COLOR, "pose": np.full((4, 4), np.nan)}, "pose must be a 4x4 matrix of finite"),
        ({"color": COLOR, "fixed_pose": np.eye(3)}, "fixed_pose must be a 4x4"),
        ({"color": COLOR, "reach_pose": np.zeros((4, 4))}, "reach_pose must be a rotation"),
        ({"color": COLOR, "pose": np.diag([1000, 1000, 1000, 1])}, "rotation"),
        ({"color": COLOR, "pose": np.diag([1, 1, -1, 1])}, "rotation"),
        ({"color": COLOR, "pose": np.eye(4) + np.eye(4, k=-3)}, "last row"),
    ],
)
def test_bad_frames_are_refused(fields, message):
    with pytest.raises(PerceptionError, match=message):
        RgbdFrame(**fields)


def test_an_uncalibrated_camera_is_refused():
    with pytest.raises(PerceptionError, match="not calibrated"):
        Camera(640, 480, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("camera", "reason"),
    [
        (Camera(960, 540, 270, 270, 239.5, 134.5), "about 480x270"),
        (Camera(960, 540, 1081, 1081, 959.5, 539.5), "about 1920x1080"),
        (Camera(1280, 720, 277, 277, 160, 120), "about 321x241"),  # Gazebo's defaults.
        (Camera(640, 480, 430, 430, 421.9, 239.4), "about 845x480"),
        (Camera(540, 960, 540, 540, 479.5, 269.5), "about 960x540"),  # The image was turned.
        (Camera(960, 540, 540, 540, 0, 0), "principal point"),
        (Camera(960, 540, 3.6, 3.6, 479.5, 269.5), "in pixels"),
        (Camera(640, 576, 504, 504, 325, 341), None),  # As far off centre as an Azure Kinect's depth camera.
        (Camera(960, 540, 540, 540, 540, 302), None),
        (Camera(960, 540, 540, 540, 350, 269.5), None),  # The centre of no likely image: a crop.
        (Camera(480, 270, 540, 540, 479.5, 269.5, cropped=True), None),
    ],
)
def test_intrinsics_of_another_size_give_no_3d(camera, reason):
    shape = camera.height, camera.width
    blindness = RgbdFrame(np.zeros((*shape, 3), np.uint8), np.ones(shape), camera).blindness
    assert reason in blindness if reason else blindness is None


@pytest.mark.parametrize(
    ("model", "terms"), [("omni", [0.1] * 4), ("plumb_bob", [0.1] * 3), ("equidistant", [0.1] * 5)]
)
def test_a_lens_that_cannot_be_known_is_refused(model, terms):
    with pytest.raises(PerceptionError, match=f"'{model}' with {len(terms)} terms"):
        replace(CAMERA, distortion=terms, distortion_model=model)


@pytest.mark.parametrize("roi", [(0, 0, 480, 270), (700, 400, 200, 100), (100, 0, 860, 540), (0, 0, 0, 0)])
def test_a_cropped_camera_can_be_described_again(roi):
    camera = CAMERA.windowed(roi, (1, 1))
    sensor, region = camera.on_sensor()
    again = replace(sensor, cropped=False).windowed(region, (0, 0))
    assert again == camera and again.fault is None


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
