"""Each message is written to a bag and read back. test/ros sends the same ones through rclpy."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from helpers import CAMERA, ball, box_of, tomatoes
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from rgbd_perception.export.bag_writer import BagWriter, messages
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.encoding import RESULT_TOPICS
from rgbd_perception.results import Canopy, FruitMap, Result

COLOR, DEPTH_M, SKIN = ball(np.array([0, 0, 0.5]), wall=0.8)
POSE = np.array([[0, 0, 1, 5], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])
FRAME = RgbdFrame(COLOR, DEPTH_M, CAMERA, pose=POSE)
FRUIT = tomatoes(
    [box_of(SKIN)],
    ids=np.array(["7"]),
    positions_m=np.array([[5.5, 0, 1]]),
    covariances_m2=1e-6 * np.eye(3)[None],
    diameters_m=np.array([0.065]),
    ripeness=np.array([0.83]),
    offered=np.array([True]),
    stems=np.array([[0.6, 0, 0.8]]),
    approaches=np.array([[1.0, 0, 0]]),
)
BOTTOMS_M = np.array([0.6, np.nan])
CANOPY = Canopy(0.25, np.array([[6, 0], [7, 0.0]]), BOTTOMS_M, BOTTOMS_M + 0.2, np.array([2, 0]), np.array([0.4, 0]))
RESULT = Result(FRUIT, FRUIT, grasps=FRUIT, canopy=CANOPY)
HEADER = messages.header(1, "camera")


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def named(detection):
    return [(result.hypothesis.class_id, result.hypothesis.score) for result in detection.results]


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    path = tmp_path_factory.mktemp("encoded") / "bag"
    with closing(BagWriter(path)) as bag:
        bag.write({topic: make() for topic, make in messages.result_topics(FRAME, RESULT, HEADER, "odom").items()}, 1)
    with AnyReader([path]) as reader:
        assert all(RESULT_TOPICS[c.topic[1:]] == c.msgtype.replace("/msg/", "/") for c in reader.connections)
        return {c.topic: reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()}


@pytest.mark.parametrize("topic", ["/tomato_detections", "/tomato_pick_targets", "/tomato_grasps", "/tomato_boxes"])
def test_ripeness_follows_the_class(topics, topic):
    (fruit,) = topics[topic].detections
    assert (fruit.id, named(fruit)) == ("7", [("mature_visible", 0.9), ("ripeness", 0.83)])


def test_a_grasp_has_z_along_the_approach_and_x_towards_the_stem(topics):
    (grasp,) = topics["/tomato_grasps"].detections
    for pose in (grasp.bbox.center, grasp.results[0].pose.pose):
        axes = Rotation.from_quat([*xyz(pose.orientation), pose.orientation.w]).as_matrix().T
        np.testing.assert_allclose(
            [xyz(pose.position), axes[2], axes[0]], [[5.5, 0, 1], [1, 0, 0], [0, 0, 1]], atol=1e-6
        )
    assert topics["/tomato_pick_targets"].detections[0].bbox.center.orientation.w == 1


def test_obstacles_are_seen_from_the_camera_and_leave_out_the_offered_fruit(topics):
    cloud = topics["/perception/obstacles"]
    assert cloud.header.frame_id == "camera"
    assert [(field.name, field.offset) for field in cloud.fields] == [("x", 0), ("y", 4), ("z", 8)]
    points_m = np.frombuffer(cloud.data.tobytes(), "<f4").reshape(cloud.width, 3)
    assert len(points_m) > 100
    np.testing.assert_allclose(points_m[:, 2], 0.8, atol=0.01)


def test_a_cell_spans_its_grain_and_is_flat_without(topics):
    lodged, unknown = topics["/rice_canopy"].detections
    assert (named(lodged), named(unknown)) == ([("lodged", 0.4)], [("unknown", 0)])
    boxes = [xyz(cell.bbox.center.position) + xyz(cell.bbox.size) for cell in (lodged, unknown)]
    np.testing.assert_allclose(boxes, [[6, 0, 0.7, 0.25, 0.25, 0.2], [7, 0, 0, 0.25, 0.25, 0]])


def test_a_grasp_is_drawn_as_an_arrow_that_ends_on_the_skin(topics):
    markers = topics["/perception/markers"].markers
    assert [marker.ns for marker in markers] == ["", "tomatoes", "grasps", "canopy", "canopy"]
    np.testing.assert_allclose([xyz(point) for point in markers[2].points], [[5.3675, 0, 1], [5.4675, 0, 1]])


def test_the_map_names_each_state_and_leaves_out_gone_fruit():
    four = FRUIT[np.zeros(4, int)]
    columns = four.positions_m, four.covariances_m2, four.diameters_m, four.ripeness, four.classes, four.scores
    message = messages.fruit_map(FruitMap(np.array(list("abcd")), *columns, states=np.arange(4)), HEADER)
    assert [(fruit.id, named(fruit)[-1][0]) for fruit in message.detections] == [
        ("a", "seen"),
        ("b", "unseen"),
        ("d", "failed"),
    ]


def test_without_depth_the_3d_topics_are_silent_but_for_fruit_kept_from_the_map():
    blind = replace(FRAME, depth_m=np.zeros_like(DEPTH_M))
    lost, kept = (
        set(messages.result_topics(blind, result, HEADER, "odom"))
        for result in (Result(tomatoes([[0, 0, 9, 9]])), RESULT)
    )
    assert lost == {"tomato_boxes", "perception/overlay"}
    assert kept - lost == {"tomato_detections", "tomato_pick_targets", "tomato_grasps"}
