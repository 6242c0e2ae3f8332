"""What an arm may assume, against one perception node that is fed by a best-effort camera on a moving wrist."""

import functools
import time
from dataclasses import replace

import numpy as np
import pytest
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from rgbd_perception.frame import OPTICAL_FRAME, to_millimetres
from rgbd_perception.messages.assembly import camera_info_topic
from rgbd_perception.messages.decoding import stamp_ns
from rgbd_perception.messages.registration import register
from rgbd_perception.results import CANOPY_STATES, TOMATO_CLASSES
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.nodes.camera import TOPICS
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC, PipelineSettings
from rgbd_perception.targets.spikes import find_spikes

IN_3D = {"tomato_detections", "tomato_pick_targets", "tomato_grasps", "rice_spikes", "perception/markers"}
RESULTS = {
    **dict.fromkeys(("tomato_detections", "tomato_pick_targets", "tomato_grasps", "rice_spikes"), Detection3DArray),
    **dict.fromkeys(("rice_mask", "perception/overlay", "perception/clean_image"), Image),
    "tomato_boxes": Detection2DArray,
    "perception/markers": MarkerArray,
}
MAX_AGE_S = 100
PERIOD_NS = 33_333_333


class Camera:
    def __init__(self, robot):
        self.robot, node = robot, robot.node
        self.outputs = {
            topic: node.create_publisher(kind, topic, qos_profile_sensor_data) for topic, kind in TOPICS.items()
        }
        self.tf = node.create_publisher(TFMessage, "/tf", 10)
        self.cut()

    def cut(self, age_s=0):
        """What follows is another scene."""
        self.stamp_ns = max(time.time_ns(), getattr(self, "stamp_ns", 0) + 10**9) - age_s * 10**9

    def show(self, frame, change=lambda messages: None, with_tf=True):
        """Sends a frame, and gives the messages that answer it."""
        self.stamp_ns += PERIOD_NS
        heard, messages = self.robot.heard, convert.camera_topics(frame)
        change(messages)
        for topic in (*RESULTS, "perception/processed"):
            heard[topic].clear()
        if with_tf:
            self.tf.publish(TFMessage(transforms=[convert.transform(frame.pose, "base", OPTICAL_FRAME, self.stamp_ns)]))
        for topic, message in messages.items():
            message.header.stamp = convert.time(self.stamp_ns)
            self.outputs[topic].publish(message)
            self.robot.spin(0.01)
        self.robot.until(lambda: heard["perception/processed"], seconds=30)
        self.robot.spin(0.15)
        return {topic: heard[topic][-1] for topic in RESULTS if heard[topic]}

    def until_status(self, text, frame, **options):
        self.robot.until(lambda: text in self.robot.status(), 20, lambda: self.show(frame, **options))


@pytest.fixture(scope="module")
def started(shared_robot):
    robot = shared_robot
    for topic, kind in (RESULTS | {"perception/processed": Header}).items():
        robot.listen(topic, kind)
    robot.live("source:=topics", "target_frame:=base", "reach:=5", f"max_age:={MAX_AGE_S}")
    robot.until(lambda: f"nothing publishes {robot.namespace}/{COLOR_TOPIC}" in robot.status())
    camera = Camera(robot)
    robot.until(lambda: all(output.get_subscription_count() for output in camera.outputs.values()))
    robot.spin(1)
    return camera


@pytest.fixture
def camera(started):
    started.cut()
    return started


def xyz(detections):
    return np.array(
        [(d.bbox.center.position.x, d.bbox.center.position.y, d.bbox.center.position.z) for d in detections]
    )


def ids(message):
    return {detection.id for detection in message.detections}


def test_results_are_in_the_robots_frame_at_the_images_stamp(camera, shots):
    for shot in shots[:5]:
        got = camera.show(shot.frame)
    assert set(got) == set(RESULTS)
    for topic in set(RESULTS) - {"perception/markers"}:
        assert stamp_ns(got[topic]) == camera.stamp_ns
        assert got[topic].header.frame_id == ("base" if topic in IN_3D else OPTICAL_FRAME)
    truth = shot.truth.tomatoes.positions_m @ shot.frame.pose[:3, :3].T + shot.frame.pose[:3, 3]
    targets = xyz(got["tomato_pick_targets"].detections)
    assert np.linalg.norm(targets[:, None] - truth, axis=2).min(axis=1).max() < 0.01
    assert (np.diff(np.linalg.norm(targets, axis=1)) >= 0).all()
    assert ids(got["tomato_pick_targets"]) < ids(got["tomato_detections"]) <= ids(got["tomato_boxes"])
    for fruit in got["tomato_detections"].detections:
        assert fruit.results[0].hypothesis.class_id in TOMATO_CLASSES
        assert fruit.results[0].pose.pose == fruit.bbox.center
        assert fruit.bbox.center.orientation.w == 1
        assert 0 < fruit.results[0].pose.covariance[14] < 0.02**2
    assert (got["rice_mask"].encoding, got["rice_mask"].width, got["rice_mask"].height) == ("mono8", 960, 540)
    assert sum(marker.ns == "tomatoes" for marker in got["perception/markers"].markers) == len(
        ids(got["tomato_detections"])
    )


def test_a_picked_fruit_is_gone_at_once_and_an_empty_array_says_so(camera, shots):
    assert [camera.show(shot.frame) for shot in shots[:4]][-1]["tomato_pick_targets"].detections
    got = camera.show(replace(shots[4].frame, color=np.full((540, 960, 3), 70, np.uint8)))
    assert [list(got[topic].detections) for topic in ("tomato_boxes", "tomato_detections", "tomato_pick_targets")] == [
        []
    ] * 3


def test_rice_gives_spikes_and_label_info(camera, rice_shot):
    spikes = camera.show(rice_shot.frame)["rice_spikes"].detections
    true_spikes = find_spikes(rice_shot.truth.labels, rice_shot.frame)
    assert np.mean(xyz(spikes)[:, 2]) == pytest.approx(true_spikes.centres_m[:, 2].mean(), abs=0.02)
    camera.robot.listen("rice_mask/label_info", LabelInfo, LATCHED)
    (info,) = camera.robot.until(lambda: camera.robot.heard["rice_mask/label_info"])
    assert [(c.class_id, c.class_name) for c in info.class_map] == [(0, "background"), (1, "spike"), (2, "straw")]


def test_the_canopy_is_a_grid_in_the_robots_frame(camera, rice_shot):
    camera.robot.listen("rice_canopy", Detection3DArray)
    show = functools.partial(camera.show, rice_shot.frame)
    canopy = camera.robot.until(lambda: camera.robot.heard["rice_canopy"], meanwhile=show)[-1]
    assert canopy.header.frame_id == "base" and len(canopy.detections) > 4
    assert {cell.bbox.size.x for cell in canopy.detections} == {PipelineSettings().canopy_cell}
    assert {cell.results[0].hypothesis.class_id for cell in canopy.detections} <= set(CANOPY_STATES)


def uncalibrate(messages):
    messages[CAMERA_INFO_TOPIC].k[:] = 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"with_tf": False}, "TF "),
        ({"change": uncalibrate}, "not calibrated"),
        ({"change": lambda messages: messages.pop(DEPTH_TOPIC)}, f"/{DEPTH_TOPIC}"),
        ({"change": lambda messages: setattr(messages[DEPTH_TOPIC], "header", Header(frame_id="ir"))}, "registered"),
    ],
    ids=["transform", "calibration", "depth", "unaligned"],
)
def test_when_blind_the_3d_topics_are_silent_and_diagnostics_say_why(camera, shots, options, reason):
    assert set(camera.show(shots[0].frame, **options)) == set(RESULTS) - IN_3D
    camera.until_status(reason, shots[0].frame, **options)
    assert set(camera.show(shots[0].frame)) == set(RESULTS)


def test_stamps_that_are_seconds_apart_are_named(camera, shots):
    def send_old_depth(messages):
        depth = messages.pop(DEPTH_TOPIC)
        depth.header = convert.header(camera.stamp_ns - 2 * 10**9, OPTICAL_FRAME)
        camera.outputs[DEPTH_TOPIC].publish(depth)

    camera.until_status("are 2 s apart", shots[0].frame, change=send_old_depth)


def test_unaligned_depth_is_registered_through_tf(camera, shots):
    frame, node, shift = shots[0].frame, camera.robot.node, np.eye(4)
    shift[0, 3] = 0.03
    lens = replace(frame.camera, width=848, height=480, fx=430, fy=430, cx=423.5, cy=239.5)
    depth_m = register(frame.depth_m, frame.camera, lens, np.linalg.inv(shift))
    info = node.create_publisher(CameraInfo, camera_info_topic(DEPTH_TOPIC), LATCHED)
    info.publish(convert.camera_info(lens, Header(frame_id="depth")))
    static = node.create_publisher(TFMessage, "/tf_static", LATCHED)
    static.publish(TFMessage(transforms=[convert.transform(shift, OPTICAL_FRAME, "depth")]))

    def unalign(messages):
        messages[DEPTH_TOPIC] = convert.image(to_millimetres(depth_m), Header(frame_id="depth"))

    found = xyz(camera.robot.until(lambda: camera.show(frame, unalign).get("tomato_detections"), 20).detections)
    info.publish(convert.camera_info(frame.camera, Header(frame_id=OPTICAL_FRAME)))
    camera.robot.spin(0.3)
    truth = shots[0].truth.tomatoes.positions_m @ frame.pose[:3, :3].T + frame.pose[:3, 3]
    assert len(found) > 10
    assert np.median(np.linalg.norm(found[:, None] - truth, axis=2).min(axis=1)) < 0.004


def test_a_message_that_cannot_be_deserialized_does_not_stop_the_node(camera, shots):
    data = serialize_message(convert.image(shots[0].frame.color[:8, :8], Header(frame_id="abcd")))
    camera.outputs[COLOR_TOPIC].publish(data.replace(b"abcd", b"\xff\xfe\xff\xfe"))
    camera.robot.spin(1)
    assert "tomato_detections" in camera.show(shots[0].frame)
    assert "restarting" not in camera.robot.output


def test_pause_and_resume(camera, shots):
    assert camera.robot.call("perception/enable", SetBool, SetBool.Request(data=False)).success
    assert camera.show(shots[0].frame) == {}
    camera.until_status("paused", shots[0].frame)
    camera.robot.call("perception/enable", SetBool, SetBool.Request(data=True))
    assert set(camera.show(shots[0].frame)) == set(RESULTS)


def test_an_old_frame_gives_no_pick_targets_and_ids_are_new_after_time_goes_back(camera, shots):
    before = camera.show(shots[0].frame)
    camera.cut(age_s=3 * MAX_AGE_S)
    got = [camera.show(shot.frame) for shot in shots[:5]][-1]
    assert got["tomato_detections"].detections and not got["tomato_pick_targets"].detections
    assert not got["tomato_grasps"].detections
    assert all(marker.color.a < 1 for marker in got["perception/markers"].markers if marker.ns == "tomatoes")
    assert not ids(before["tomato_boxes"]) & ids(got["tomato_boxes"])
    camera.until_status("max_age", shots[4].frame)
    assert camera.robot.figures()["offered"] == "0"


def test_float_depth_gives_the_same_positions(camera, shots):
    def as_float(messages):
        depth = messages[DEPTH_TOPIC]
        depth.encoding, depth.step = "32FC1", 4 * depth.width
        del depth.data[:]
        depth.data.frombytes(np.where(frame.depth_m > 0, frame.depth_m, np.nan).astype("<f4").tobytes())

    frame = shots[0].frame
    from_integers = xyz(camera.show(frame)["tomato_detections"].detections)
    camera.cut()
    np.testing.assert_allclose(
        xyz(camera.show(frame, as_float)["tomato_detections"].detections), from_integers, atol=0.001
    )


def test_a_corrupt_image_costs_one_frame(camera, shots):
    assert camera.show(shots[0].frame, lambda messages: setattr(messages[COLOR_TOPIC], "height", 9999)) == {}
    assert set(camera.show(shots[0].frame)) == set(RESULTS)


def test_thresholds_change_at_run_time_and_bad_values_are_refused(camera, shots):
    accepted = camera.robot.set_parameter
    assert not accepted("min_score", 7.0) and not accepted("engine", "torch")
    assert accepted("min_score", 1)
    assert not camera.show(shots[0].frame)["tomato_boxes"].detections
    assert accepted("min_score", PipelineSettings().min_score)
