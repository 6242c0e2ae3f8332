"""An arm's whole cycle, crashes and a second camera, against one graph whose simulated camera holds still.

The camera is 1 m up and looks along y, at fruit 0.8 m away.
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import command
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_msgs.msg import Header, String
from std_srvs.srv import SetBool, Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from rgbd_perception.messages.decoding import decode_color, decode_depth
from rgbd_perception.messages.poses import BODY_FROM_OPTICAL
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.launching.dds import PROFILE_VARIABLES
from rgbd_perception.settings import COLOR_TOPIC, DEPTH_TOPIC

ARGUMENTS = ("source:=sim", "crops:=tomato", "mount_frame:=base", "fixed_frame:=base", "reach:=3", "max_age:=60")
ARGUMENTS += ("seed:=503", "gripper_margin:=0.005")
MOUNT_POSE = "mount_pose:=0 0 1 0 0 1.5707963"
TARGETS, GRASPS, DETECTIONS, MAP = "tomato_pick_targets", "tomato_grasps", "tomato_detections", "tomato_map"


def enable(robot, running=True):
    assert robot.call("perception/enable", SetBool, SetBool.Request(data=running)).success


def fruit(message):
    return {detection.id: detection for detection in message.detections}


def centres(message):
    return np.array([(p.x, p.y, p.z) for p in (detection.bbox.center.position for detection in message.detections)])


def child(pid, name):
    return int(subprocess.check_output(["pgrep", "-P", str(pid), "-f", name]))


@pytest.fixture(scope="module")
def live(shared_robot):
    for topic in (TARGETS, GRASPS, DETECTIONS):
        shared_robot.listen(topic, Detection3DArray)
    shared_robot.listen(MAP, Detection3DArray, LATCHED)
    shared_robot.listen("perception/processed", Header)
    return shared_robot.live(*ARGUMENTS, MOUNT_POSE)


@pytest.fixture
def robot(shared_robot, live):
    """With a fresh map, once there is something to grasp."""
    before = shared_robot.next_on(DETECTIONS, fruit)
    assert shared_robot.call("perception/clear_map", Trigger, Trigger.Request()).success
    shared_robot.next_on(GRASPS, lambda message: fruit(message) and not fruit(message).keys() & fruit(before))
    return shared_robot


def test_grasps_are_pick_targets_that_point_away_from_the_camera(robot):
    grasps = robot.next_on(GRASPS, fruit)
    targets = robot.until(lambda: [message for message in robot.heard[TARGETS] if message.header == grasps.header])[0]
    assert grasps.header.frame_id == "base" and fruit(grasps).keys() <= fruit(targets).keys()
    for grasp in grasps.detections:
        centre, turn = grasp.bbox.center.position, grasp.bbox.center.orientation
        assert centre == fruit(targets)[grasp.id].bbox.center.position
        assert 0.5 < centre.y < 1.2 and 0.4 < centre.z < 1.6
        assert (
            Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).apply([0, 0, 1]) @ [centre.x, centre.y, centre.z - 1]
            > 0
        )


def test_obstacles_leave_out_what_is_offered(robot):
    robot.listen("perception/obstacles", PointCloud2, 1)
    cloud, targets = robot.next_on("perception/obstacles"), robot.next_on(TARGETS, fruit)
    assert cloud.header.frame_id == f"{robot.namespace[1:]}/camera_color_optical_frame"
    to_base = Rotation.from_euler("z", np.pi / 2).as_matrix() @ BODY_FROM_OPTICAL[:3, :3]
    points = np.frombuffer(cloud.data, np.float32).reshape(-1, 3) @ to_base.T + (0, 0, 1)
    assert len(points) > 1000
    assert np.linalg.norm(points - centres(targets)[0], axis=1).min() > targets.detections[0].bbox.size.x / 2


def test_a_fruit_that_failed_twice_is_given_up_and_the_map_and_diagnostics_say_so(robot):
    name = robot.next_on(GRASPS, fruit).detections[0].id
    failures = robot.node.create_publisher(String, "tomato_pick_failed", 10)
    robot.until(failures.get_subscription_count)
    robot.spin(0.5)
    for text in ("no such fruit", "", name):
        failures.publish(String(data=text))
    robot.spin(0.5)
    assert name in fruit(robot.next_on(TARGETS))
    failures.publish(String(data=name))
    robot.until(lambda: robot.figures().get("why_not: failed") == "1")
    assert name not in fruit(robot.next_on(TARGETS)) and name in fruit(robot.next_on(DETECTIONS))
    robot.next_on(MAP, lambda message: fruit(message)[name].results[-1].hypothesis.class_id == "failed")


def test_the_map_waits_for_a_late_subscriber_and_is_emptied_even_in_a_pause(robot):
    seen = fruit(robot.next_on(TARGETS, fruit))
    robot.next_on(MAP, lambda message: seen.keys() <= fruit(message).keys())
    enable(robot, False)
    robot.spin(1)
    late = []
    robot.node.create_subscription(Detection3DArray, MAP, late.append, LATCHED)
    assert robot.until(lambda: late)[0].header.frame_id == "base" and seen.keys() <= fruit(late[0]).keys()
    robot.call("perception/clear_map", Trigger, Trigger.Request())
    robot.until(lambda: not late[-1].detections)
    enable(robot)


def test_the_map_outlives_the_process_that_publishes_it(robot, live):
    seen = fruit(robot.next_on(TARGETS, fruit))
    os.kill(child(child(live.pid, "perception_node"), "map_node"), signal.SIGKILL)
    robot.spin(0.3)
    assert seen.keys() <= fruit(robot.next_on(MAP)).keys()


@pytest.mark.parametrize(
    ("name", "value", "as_before", "reason"),
    [("min_ripeness", 1.0, "none", "unripe"), ("workspace", "-1 -1 0 1 0.1 2", "", "outside workspace")],
)
def test_limits_change_while_running(robot, name, value, as_before, reason):
    assert robot.set_parameter(name, value)
    robot.until(lambda: robot.figures().get("offered") == "0" and f"why_not: {reason}" in robot.figures())
    assert not fruit(robot.next_on(TARGETS))
    assert robot.set_parameter(name, as_before)
    robot.until(lambda: robot.figures().get("offered", "0") != "0")


def test_the_example_arm_tries_a_fruit_and_reports_its_failure(robot):
    no_profile = [word for name in PROFILE_VARIABLES for word in ("-u", name)]
    example = Path(__file__).parents[2] / "examples/arm.py"
    arm = robot.start("env", *no_profile, sys.executable, example, "--ros-args", "-r", f"__ns:={robot.namespace}")
    robot.until(lambda: "why_not: failed" in robot.figures())
    assert robot.stop(arm) == 0
    outside, centre = (
        np.array(re.search(rf"{verb} to (\S+) (\S+) (\S+) in base", robot.output).groups(), float)
        for verb in ("approach", "reach")
    )
    assert np.linalg.norm(centres(robot.next_on(DETECTIONS)) - centre, axis=1).min() < 0.005
    assert np.linalg.norm(outside - centre) == pytest.approx(0.15, abs=0.01)


def test_compressed_images_are_the_same_images(robot):
    topics = {COLOR_TOPIC: Image, DEPTH_TOPIC: Image}
    topics |= {f"{COLOR_TOPIC}/compressed": CompressedImage, f"{DEPTH_TOPIC}/compressedDepth": CompressedImage}
    subscriptions = [robot.node.create_subscription(kind, t, robot.heard[t].append, 1) for t, kind in topics.items()]
    color, depth, jpeg, png = (robot.next_on(topic) for topic in topics)
    for subscription in subscriptions:
        robot.node.destroy_subscription(subscription)
    np.testing.assert_array_equal(decode_depth(png), decode_depth(depth))
    assert np.abs(decode_color(jpeg).astype(int) - decode_color(color)).mean() < 4
    assert len(jpeg.data) + len(png.data) < (len(color.data) + len(depth.data)) / 4


def test_made_up_fruit_are_called_so(robot):
    robot.until(lambda: "simulated" in robot.status("sim"))
    assert f"the camera is simulated: the fruit on {robot.namespace}/{TARGETS}" in robot.output


def test_a_pause_and_a_tightened_reach_survive_a_crash(robot, live):
    before = fruit(robot.next_on(DETECTIONS))
    assert robot.set_parameter("reach", 0.1)
    enable(robot, False)
    os.kill(child(live.pid, "perception_node"), signal.SIGKILL)
    robot.until(lambda: "goes on as it was left: paused, reach=0.1" in robot.output)
    robot.heard[TARGETS].clear()
    for _ in range(10):
        robot.next_on("perception/processed")
    assert not robot.heard[TARGETS]
    enable(robot)
    robot.until(lambda: "why_not: out of reach" in robot.figures() and "why_not: unsteady" not in robot.figures())
    assert not any(map(fruit, robot.heard[TARGETS]))
    assert not before.keys() & fruit(robot.next_on(DETECTIONS))
    assert robot.set_parameter("reach", 3)


def test_a_fruit_that_was_given_up_stays_so_after_a_crash(robot, live):
    name = robot.next_on(GRASPS, fruit).detections[0].id
    failures = robot.node.create_publisher(String, "tomato_pick_failed", 10)
    robot.until(failures.get_subscription_count)
    robot.spin(0.5)
    for _ in range(2):
        failures.publish(String(data=name))
    robot.until(lambda: robot.figures().get("why_not: failed") == "1")
    os.kill(child(live.pid, "perception_node"), signal.SIGKILL)

    def failed(message):
        return [key for key, each in fruit(message).items() if each.results[-1].hypothesis.class_id == "failed"]

    (renamed,) = failed(robot.next_on(MAP, lambda message: failed(message) and name not in fruit(message)))
    assert renamed not in fruit(robot.next_on(TARGETS))


def test_a_second_camera_has_frames_of_its_own_and_may_start_paused(robot):
    robot.listen(f"far/{DETECTIONS}", Detection3DArray)
    robot.listen("far/perception/processed", Header)
    robot.listen("/tf_static", TFMessage, QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL))
    moved = MOUNT_POSE.replace("=0 ", "=0.5 ")
    far = robot.live(*ARGUMENTS, moved, f"namespace:={robot.namespace}/far", "start_paused:=true")
    for _ in range(5):
        robot.next_on("far/perception/processed")
    assert not robot.heard[f"far/{DETECTIONS}"]
    robot.call("far/perception/enable", SetBool, SetBool.Request(data=True))
    here, there = (centres(robot.next_on(topic, fruit)) for topic in (DETECTIONS, f"far/{DETECTIONS}"))
    assert np.median(there, axis=0) - np.median(here, axis=0) == pytest.approx([0.5, 0, 0], abs=0.02)
    mounts = {link.child_frame_id for message in robot.heard["/tf_static"] for link in message.transforms}
    assert {f"{robot.namespace[1:]}/camera_link", f"{robot.namespace[1:]}/far/camera_link"} <= mounts
    assert robot.stop(far, signal.SIGTERM) == 0


def test_a_second_mount_for_the_same_frame_ends_3d_results_and_doctor_hears_why(robot, live, capsys):
    """This ends the graph, so it comes last."""
    rival = f"camera_frame:={robot.namespace[1:]}/camera_link"
    robot.live("source:=topics", "perception:=false", "mount_frame:=base", "mount_pose:=2 0 1 0 0 0", rival)
    robot.until(lambda: "also places" in robot.status())
    robot.spin(0.3)
    robot.heard[DETECTIONS].clear()
    assert command("doctor", "--running") == 1
    assert f"{robot.namespace}/perception: {robot.status()}" in capsys.readouterr().out
    robot.spin(0.3)
    assert not robot.heard[DETECTIONS] and robot.status() in robot.output
    assert robot.stop(live) == 0
    assert "Traceback" not in robot.output
