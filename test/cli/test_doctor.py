"""`doctor` on recordings. test/ros has its checks of the computer and of running nodes."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import command
from scipy.spatial.transform import Rotation

from rgbd_perception.export.bag_writer import BagWriter, messages, write_bag
from rgbd_perception.frame import OPTICAL_FRAME, RgbdFrame
from rgbd_perception.messages.poses import BODY_FROM_OPTICAL
from rgbd_perception.ros.launching.mount_pose import pose_matrix, pose_text
from rgbd_perception.simulator.renderer import Renderer
from rgbd_perception.simulator.sensor import KINECT_V2, sense_color, sense_depth
from rgbd_perception.simulator.tomato_row import tomato_row

TRUE_MOUNT, MEASURED_MOUNT = "0.05 0 0.1 0 0.3 0.2", "0.07 -0.02 0.12 0.03 0.26 0.25"
STAMPS_LATE_S = 0.05


def tf(*links):
    return messages.make("tf2_msgs/TFMessage", transforms=[messages.transform(*link) for link in links])


def record_a_waving_wrist(path):
    rng = np.random.default_rng(503)
    scene = tomato_row(rng, distance_m=0.7)
    renderer, camera = Renderer(scene), KINECT_V2.resized(480, 270)

    def camera_pose(seconds):
        wave = np.eye(4)
        wave[:3, :3] = Rotation.from_rotvec(0.2 * np.sin(np.array([2.3, 3.1, 1.7]) * seconds)).as_matrix()
        wave[:3, 3] = 0.08 * np.sin(np.array([2.9, 1.9, 2.4]) * seconds + 1)
        return scene.pose @ wave

    with closing(BagWriter(path)) as bag:
        mount = (pose_matrix(MEASURED_MOUNT), "tool0", "camera_link"), (BODY_FROM_OPTICAL, "camera_link", OPTICAL_FRAME)
        bag.write({"tf_static": tf(*mount)}, 10**9)
        for seconds in np.arange(0, 3, 0.1):
            stamp_ns = round(1e9 * (1 + seconds))
            tool = camera_pose(seconds) @ np.linalg.inv(pose_matrix(TRUE_MOUNT) @ BODY_FROM_OPTICAL)
            view = renderer.render(camera, camera_pose(seconds - STAMPS_LATE_S))
            frame = RgbdFrame(sense_color(rng, view.color)[0], sense_depth(rng, view.depth_m, camera), camera, stamp_ns)
            bag.write({"tf": tf((tool, "odom", "tool0", stamp_ns))} | messages.camera_topics(frame), stamp_ns)


def test_a_wrong_mount_and_late_stamps_are_corrected(tmp_path, capsys):
    record_a_waving_wrist(tmp_path / "bag")
    assert command("doctor", tmp_path / "bag", "--fixed-frame", "odom") == 1
    text = capsys.readouterr().out
    assert re.search("FAIL +Targets .* fruit moved", text)
    printed = re.search(r'mount_frame:=tool0 camera_frame:=camera_link mount_pose:="(.*)"', text)[1]
    errors = np.array(printed.split(), float) - np.array(TRUE_MOUNT.split(), float)
    assert np.linalg.norm(errors[:3]) < 0.01 and np.linalg.norm(errors[3:]) < 0.015
    assert float(re.search(r"add (\S+) ms", text)[1]) == pytest.approx(-1000 * STAMPS_LATE_S, abs=10)


def test_a_straight_pass_is_healthy_but_cannot_show_the_mount(bag, capsys):
    assert command("doctor", bag, "--fixed-frame", "world") == 0
    text = capsys.readouterr().out
    assert "10 of 10 frames can give 3D results" in text
    assert "this motion cannot show the position along the camera's x axis" in text


def test_the_reason_for_no_3d_is_printed(shots, tmp_path, capsys):
    write_bag(tmp_path / "bag", (replace(shot.frame, depth_m=0 * shot.frame.depth_m) for shot in shots[:2]))
    assert command("doctor", tmp_path / "bag") == 1
    assert re.search("FAIL +Input +2 of 2 frames give no 3D results: the depth image is empty", capsys.readouterr().out)


def test_options_of_a_recording_need_one(capsys):
    assert command("doctor", "--fixed-frame", "odom") == 2
    assert "--fixed-frame needs a recording" in capsys.readouterr().err


def test_a_printed_mount_pose_reads_back_as_the_same_pose():
    numbers = np.random.default_rng(0).uniform(-3, 3, (20, 6))
    numbers[0, 4] = np.pi / 2  # Looking straight down.
    for pose in (pose_matrix(" ".join(map(str, row))) for row in numbers):
        np.testing.assert_allclose(pose_matrix(pose_text(pose)), pose, atol=2e-4)
