"""Each file in config/cameras, against a process that publishes as that camera's driver does."""

import functools
import subprocess
import sys
import time

import camera_drivers
import numpy as np
import pytest
from camera_drivers import DRIVERS, SPOT
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from rgbd_perception.resources import resource
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.launching.arguments import read_settings
from rgbd_perception.ros.launching.mount_pose import pose_matrix
from rgbd_perception.ros.nodes.frames import Frames
from rgbd_perception.ros.nodes.inputs import Inputs
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

MOUNTED = {"mount_frame": "cart", "mount_pose": "0.2 0.1 0.5 0 0.3 1.2", "target_frame": "cart"}


@pytest.fixture(scope="module")
def become(ros):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, camera_drivers.__file__], **options) as process:

        def become(name):
            print(name, file=process.stdin, flush=True)
            assert "publishing\n" in process.stdout

        yield become


class InputSide(Node):
    """The perception node's way from topics to a frame, without the networks."""

    every = WorkerNode.every

    def __init__(self, settings, remaps=()):
        super().__init__("input_side", cli_args=["--ros-args", *(word for rule in remaps for word in ("-r", rule))])
        self.settings = settings
        mount = convert.transform(pose_matrix(settings.mount_pose), "cart", settings.camera_frame)
        self.create_publisher(TFMessage, "/tf_static", LATCHED).publish(TFMessage(transforms=[mount]))

    def spot(self):
        """Where the red spot is, in the first frame that has no fault."""
        inputs, executor, fault = Inputs(self), SingleThreadedExecutor(), "no image came"
        frames, inputs.ready, deadline = Frames(self, inputs), True, time.monotonic() + 60
        executor.add_node(self)
        try:
            while fault:
                assert time.monotonic() < deadline, fault
                executor.spin_once(timeout_sec=0.05)
                if inputs.infos[0] and (pair := inputs.take(timeout_s=0)):
                    frame = frames.assemble(*pair)
                    fault = frame.blindness
        finally:
            executor.shutdown()
            self.destroy_node()
        red = frame.color[..., 0] == 255
        point = frame.camera.rays(np.argwhere(red)[:, ::-1].mean(axis=0)) * frame.depth_m[red].mean()
        return frame.pose[:3] @ (*point, 1)


def true_spot(name, settings):
    poses = [pose_matrix(settings.mount_pose), *(pose for pose, _, _ in DRIVERS[name].links)]
    return functools.reduce(np.matmul, poses)[:3] @ (*SPOT, 1)


def test_every_camera_file_has_a_driver():
    assert {path.stem for path in resource("config/cameras").glob("*.yaml")} == {name.split("/")[0] for name in DRIVERS}


@pytest.mark.parametrize("name", DRIVERS)
def test_a_mounted_camera_gives_the_right_position(become, name):
    become(name)
    settings = read_settings(MOUNTED | {"camera": name.split("/")[0]})
    np.testing.assert_allclose(InputSide(settings).spot(), true_spot(name, settings), atol=0.001)


def test_a_rectified_topic_that_is_connected_by_remapping_is_not_undistorted_again(become):
    become("oak")
    settings = read_settings(MOUNTED | {"source": "topics", "camera_frame": "oak-d-base-frame"})
    remaps = [
        f"{COLOR_TOPIC}:=/oak/rgb/image_rect",
        f"{DEPTH_TOPIC}:=/oak/stereo/image_raw",
        f"{CAMERA_INFO_TOPIC}:=/oak/rgb/camera_info",
    ]
    np.testing.assert_allclose(InputSide(settings, remaps).spot(), true_spot("oak", settings), atol=0.001)
