"""Camera input gives the right position, or none and the reason."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CAMERA, header, image_message, info_message
from scipy.spatial.transform import Rotation

from rgbd_perception.export.bag_writer import messages
from rgbd_perception.messages.assembly import Assembler
from rgbd_perception.messages.lenses import decode_camera
from rgbd_perception.messages.poses import BODY_FROM_OPTICAL
from rgbd_perception.messages.transforms import RecordedTf
from rgbd_perception.settings import PerceptionSettings

LENS = CAMERA.resized(96, 54)
OPTICAL = "cam_optical"
PERIOD_NS = 33_333_333


def pixels(seed):
    rng = np.random.default_rng(seed)
    return rng.integers(256, size=(54, 96, 3), dtype=np.uint8), rng.integers(700, 900, (54, 96), dtype=np.uint16)


RGB, DEPTH_MM = pixels(0)


def stamped(message, frame_id=OPTICAL, stamp_ns=10**9, **changes):
    vars(message).update(changes, header=header(stamp_ns, frame_id))
    return message


def info(camera=LENS, frame_id=OPTICAL, **changes):
    projection = np.column_stack([camera.matrix, np.zeros(3)]).ravel()
    return stamped(info_message(camera), frame_id, **{"p": projection} | changes)


def depth(values=DEPTH_MM, frame_id=OPTICAL):
    return stamped(image_message(values, "16UC1" if values.dtype == np.uint16 else "32FC1"), frame_id)


def color(frame_id=OPTICAL):
    return stamped(image_message(RGB, "rgb8"), frame_id)


def pose(xyz=(0, 0, 0), rpy_deg=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", rpy_deg, degrees=True).as_matrix(), xyz
    return matrix


def assembler(static=(), moving=(), topic="/cam/image_raw", live=False, **settings):
    """Links are (pose, parent, child), and moving ones have a stamp too."""
    links = [(messages.transform(*link), True) for link in static]
    links += [(messages.transform(*link), False) for link in moving]
    return Assembler(RecordedTf(iter(links)), PerceptionSettings(**settings), (topic, ""), in_image_frame=live)


HALF_SIZE_K = CAMERA.resized(48, 27).matrix.ravel()
OTHER_LENS = replace(LENS, fx=39)


@pytest.mark.parametrize(
    ("depth", "info", "depth_info", "reason"),
    [
        (depth(), info(), info(), None),
        (depth(DEPTH_MM[::2, ::2]), info(), info(CAMERA.resized(48, 27)), None),
        (depth(frame_id=f"/{OPTICAL}"), info(frame_id=""), None, None),
        # Aligned depth needs no CameraInfo, so a broken one is no obstacle.
        (depth(), info(), info(k=np.zeros(9)), None),
        (depth(), info(), info(k=np.zeros(9), p=np.zeros(12), width=0, height=0), None),
        (depth(), info(), info(k=np.full(9, np.nan), p=np.full(12, np.nan)), None),
        (depth(), info(), info(k=HALF_SIZE_K, p=np.zeros(12)), None),
        (depth(), info(), info(d=[0.1], distortion_model="?"), None),
        (depth(), info(), info(OTHER_LENS.resized(84, 48)), None),
        (depth(), info(), info(OTHER_LENS), "focal length of 39 px and colour 54"),
        (None, info(), None, "no depth image"),
        (depth(0 * DEPTH_MM), info(), None, "empty"),
        (depth(np.full_like(DEPTH_MM, 65535)), info(), None, "empty"),
        (depth(DEPTH_MM.astype(np.float32)), info(), None, "over 20 m.*depth unit"),
        (depth(DEPTH_MM.astype(np.float32) / 10), info(), None, "over 20 m.*depth unit"),
        (depth(DEPTH_MM // 700), info(), None, "under 0.02 m.*depth unit"),
        (depth(np.where(DEPTH_MM > 720, 100, 1).astype(np.float32)), info(), None, None),  # Mostly a far sky.
        (depth(), None, None, "no camera calibration"),
        (depth(), info(k=np.zeros(9)), None, "not calibrated"),
        (depth(), info(k=HALF_SIZE_K), None, "centre of an image of about 48x27, not of 96x54"),
        (depth(), info(CAMERA), None, "calibration is for 960x540"),
        (depth(), info(frame_id="ir_optical"), None, "CameraInfo is for the frame 'ir_optical'"),
        (depth(frame_id="ir"), info(), None, "'ir'.*depth has no CameraInfo"),
        (depth(frame_id="ir"), info(), info(frame_id="ir"), "because TF does not connect"),
        (depth(frame_id="ir"), info(), info(frame_id="ir", k=HALF_SIZE_K), "is for another size"),
        (depth(DEPTH_MM[:42, :51]), info(), None, "must be aligned"),
        (stamped(image_message(DEPTH_MM, "rgb8")), info(), None, "depth encoding"),
    ],
)
def test_3d_is_given_or_refused_with_its_reason(depth, info, depth_info, reason):
    frame = assembler()(color(), depth, info, depth_info)
    assert np.array_equal(frame.color, RGB)
    assert re.search(reason, frame.blindness) if reason else frame.blindness is None


@pytest.mark.parametrize(("apart_m", "located"), [(0, True), (0.015, False)])
def test_a_camera_info_of_another_frame_serves_only_if_both_are_in_one_place(apart_m, located):
    assemble = assembler([(pose((apart_m, 0, 0)), OPTICAL, "other_optical")])
    assert (assemble(color(), depth(), info(frame_id="other_optical"), None).fault is None) == located


@pytest.mark.parametrize(
    ("model", "sent", "meant"),
    [
        ("plumb_bob", [-0.03, 0.035, 0.001, 0.002, -0.012, 0, 0, 0], [-0.03, 0.035, 0.001, 0.002, -0.012]),
        ("plumb_bob", [0.4, -2.7, 0, 0, 1.6, 0.3, -2.5, 1.5], None),
        ("rational_polynomial", [0.1, -0.05, 0, 0, 0.01], None),
        ("rational_polynomial", [0.1, -0.2, 0, 0, 0.1, 0.05, -0.1, 0.1, 0.002, 0, 0.001, 0, 0.01, -0.01], None),
        ("plumb_bob", [0.1, 0, 0, 0, 0, 0], [0.1, 0, 0, 0, 0]),
        ("equidistant", [0.17, -0.03, 0, 0, 0.02, -0.01, 0, 0], [0.17, -0.03, 0.02, -0.01]),
        ("equidistant", [0.17, -0.03, 0.02, -0.01, 0], [0.17, -0.03, 0.02, -0.01]),
        ("equidistant", [0, 0, 0, 0], None),
        ("", [], [0, 0, 0, 0]),
    ],
)
def test_distortion_as_drivers_send_it(model, sent, meant):
    camera = decode_camera(info(CAMERA, d=sent, distortion_model=model))
    points = np.array([[[0.6, -0.35, 1], [-0.3, 0.1, 1]]])
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    seen = project(points, np.zeros(3), np.zeros(3), CAMERA.matrix, np.array(meant or sent, float))[0]
    np.testing.assert_allclose(camera.rays(seen.reshape(-1, 2)), points[0], atol=2e-4)


def test_binning_and_a_region_of_interest_in_a_corner():
    camera = decode_camera(info_message(binning=2, roi=(100, 40, 400, 300)))
    assert (camera.width, camera.height, camera.fx, camera.cx, camera.cy) == (200, 150, 270, 189.75, 114.75)
    assert decode_camera(info_message(roi=(0, 0, 480, 270))).fault is None


@pytest.mark.parametrize(
    ("topic", "rectified"),
    [
        ("/direct/image_raw", False),
        ("/camera/camera/color/image_rect_raw", False),
        ("/camera/camera/color/image_rect_raw/compressed", False),
        ("/rgb/image_rect_color", True),
        ("/hd/image_color_rect/compressed", True),
        ("/zed/zed_node/rgb/color/rect/image", True),
        ("/camera/color/image_undistorted", True),
    ],
)
@pytest.mark.parametrize("model", ["plumb_bob", "equidistant"])
def test_a_rectified_topic_uses_the_projection_matrix(topic, rectified, model):
    sent = info(replace(LENS, fx=50), k=LENS.matrix.ravel(), d=(0.1, 0, 0, 0), distortion_model=model)
    camera = assembler(topic=topic)(color(), None, sent, None).camera
    assert (camera.fx, camera.distorts) == ((50, False) if rectified else (54, True))


MOUNT = pose((0.2, 0, 0.5), (0, 25, 90))
TILT = pose(rpy_deg=(-6, 0, 0))
ON_ITS_SIDE = pose(rpy_deg=(90, 0, 0))
TOOL = MOUNT @ BODY_FROM_OPTICAL


@pytest.mark.parametrize(
    ("links", "frame_axes", "expected"),
    [
        # Gazebo's link: refused, unless the user or an optical frame in the same place says what it is.
        ([(MOUNT, "base", "cam_link")], "auto", None),
        ([(np.eye(4), "base", "camera")], "auto", None),
        ([(pose(rpy_deg=(0, 90, 0)), "base", "robot/head/rgbd")], "auto", None),
        ([(pose((0.1, 0, 0)) @ BODY_FROM_OPTICAL, "cam_link", OPTICAL), (MOUNT, "base", "cam_link")], "auto", None),
        ([(MOUNT, "base", "cam_link")], "body", TOOL),
        ([(BODY_FROM_OPTICAL, "cam_link", OPTICAL), (MOUNT, "base", "cam_link")], "auto", TOOL),
        ([(TOOL, "base", OPTICAL), (MOUNT, "base", "cam_link")], "auto", TOOL),
        ([(TOOL, "base", OPTICAL)], "body", TOOL),
        # Optical frames with other names: an Azure Kinect on its side, and hand-eye calibrations.
        (
            [
                (ON_ITS_SIDE, "base", "camera_base"),
                (BODY_FROM_OPTICAL @ TILT, "camera_base", "depth_camera_link"),
                (TILT.T, "depth_camera_link", "rgb_camera_link"),
            ],
            "auto",
            ON_ITS_SIDE @ BODY_FROM_OPTICAL,
        ),
        ([(TOOL, "base", "rgb_camera_link")], "auto", TOOL),
        ([(TOOL, "base", "tool0"), (np.eye(4), "tool0", "camera_link")], "auto", TOOL),
        ([(pose(rpy_deg=(180, 0, 0)), "base", "camera_link")], "auto", pose(rpy_deg=(180, 0, 0))),
        ([(np.eye(4), "base", "looking_up")], "optical", np.eye(4)),
    ],
)
def test_an_x_forward_frame_is_turned_or_refused(links, frame_axes, expected):
    name = links[-1][2]
    assemble = assembler(links, target_frame="base", frame_axes=frame_axes)
    frame = assemble(color(name), depth(frame_id=name), info(frame_id=name), None)
    if expected is None:
        assert f"'{name}', which TF shows with x forward" in frame.fault
    else:
        assert frame.fault is None
        np.testing.assert_allclose(frame.pose, expected, atol=1e-9)


def test_results_that_are_stamped_with_an_x_forward_frame_take_its_axes():
    sent = color("cam_link"), depth(frame_id="cam_link"), info(frame_id="cam_link"), None
    assert np.array_equal(assembler(live=True, frame_axes="body")(*sent).pose, BODY_FROM_OPTICAL)
    assert "x forward" in assembler([(MOUNT, "base", "cam_link")], live=True)(*sent).fault
    assert assembler(live=True)(*sent).fault is None


def test_each_named_frame_gets_its_pose():
    links = [(pose((5, 0, 0)), "odom", "base"), (pose((0, 1, 0)), "base", "arm"), (TOOL, "base", OPTICAL)]
    assemble = assembler(links, target_frame="base", fixed_frame="odom", reach_frame="arm")
    frame = assemble(color(), depth(), info(), None)
    origins = [frame.pose[:3, 3], frame.fixed_pose[:3, 3], frame.reach_pose[:3, 3]]
    np.testing.assert_allclose(origins, [(0.2, 0, 0.5), (5.2, 0, 0.5), (0.2, -1, 0.5)], atol=1e-9)
    assert "to 'map'" in assembler(links, fixed_frame="map")(color(), depth(), info(), None).fault


def faults(assemble, color_seeds, depth_seeds, numbers):
    """Of a sequence. Equal seeds give equal images."""
    found = []
    for color_seed, depth_seed, number in zip(color_seeds, depth_seeds, numbers, strict=True):
        stamp_ns = 10**9 + number * PERIOD_NS
        rgb = stamped(image_message(pixels(color_seed)[0], "rgb8"), stamp_ns=stamp_ns)
        depth_mm = np.full_like(DEPTH_MM, 800) if depth_seed is None else pixels(depth_seed)[1]
        found.append(assemble(rgb, stamped(depth(depth_mm), stamp_ns=stamp_ns), info(), None).fault)
    return found


FRESH, SAME, THAWING = [0, 1, 2, 3, 4], [0] * 5, [0, 0, 0, 0, 4]
DRIVING, TURNING = [pose((0.007 * n, 0, 0)) for n in FRESH], [pose(rpy_deg=(0, 0.4 * n, 0)) for n in FRESH]


@pytest.mark.parametrize("settings", [{}, {"target_frame": "base"}, {"fixed_frame": "odom"}])
@pytest.mark.parametrize(
    ("colors", "depths", "link", "poses", "frozen"),
    [
        (THAWING, THAWING, ("odom", "base"), DRIVING, "colour"),
        (THAWING, FRESH, ("odom", "base"), TURNING, "colour"),
        (FRESH, THAWING, ("base", OPTICAL), DRIVING, "depth"),
        (FRESH, FRESH, ("odom", "base"), DRIVING, None),
        (FRESH, [None] * 5, ("odom", "base"), DRIVING, None),
        (SAME, SAME, ("odom", "base"), [pose((0.001 * (n % 2), 0, 0)) for n in FRESH], None),
        (SAME, SAME, ("map", "odom"), DRIVING, None),
    ],
)
def test_an_image_that_stands_still_while_the_camera_moves(colors, depths, link, poses, frozen, settings):
    static = [(np.eye(4), *other) for other in (("map", "odom"), ("odom", "base"), ("base", OPTICAL)) if other != link]
    moving = [(step, *link, 10**9 + n * PERIOD_NS) for n, step in enumerate(poses)]
    found = faults(assembler(static, moving, **settings), colors, depths, FRESH)
    assert [fault is not None for fault in found] == [False, False, bool(frozen), bool(frozen), False]
    assert not frozen or f"repeats one {frozen} image" in found[2]


@pytest.mark.parametrize(
    ("seeds", "numbers", "refused"),
    [
        (FRESH, SAME, [1, 2, 3, 4]),
        (FRESH, [0, 0, 30, 30, 60], [1, 2, 3, 4]),  # Whole seconds.
        (FRESH, [0, 0, 2, 3, 4], [1, 2]),
        (SAME, SAME, []),  # One frame, replayed in a loop.
    ],
)
def test_stamps_that_do_not_change_prove_no_pair(seeds, numbers, refused):
    found = faults(assembler(), seeds, seeds, numbers)
    assert [n for n, fault in enumerate(found) if fault] == refused
    assert all("their stamps do not" in found[n] for n in refused)
