"""harvester.launch.py under the real `ros2 launch`, where there is one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from vision_msgs.msg import Detection3DArray

from rgbd_perception.ros.flavour import installed
from rgbd_perception.settings import LaunchSettings

pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and installed("rgbd_perception")), reason="needs `ros2 launch` and a colcon-built package"
)
LAUNCH = ("ros2", "launch", "rgbd_perception", "harvester.launch.py")
TWO_CAMERAS = """
<launch>
  <include file="$(find-pkg-share rgbd_perception)/launch/harvester.launch.py">
    <arg name="namespace" value="{namespace}/left"/> <arg name="source" value="sim"/> <arg name="pan" value="false"/>
    <arg name="crops" value="tomato"/>
  </include>
  <include file="$(find-pkg-share rgbd_perception)/launch/harvester.launch.py">
    <arg name="namespace" value="{namespace}/right"/> <arg name="source" value="sim"/> <arg name="pan" value="false"/>
    <arg name="crops" value="tomato"/>
  </include>
</launch>
"""


def test_every_argument_is_listed():
    listing = subprocess.check_output([*LAUNCH, "--show-args"], text=True)
    assert [name for name in LaunchSettings.model_fields if f"'{name}':" not in listing] == []


def test_the_default_source_is_the_kinect(robot, tmp_path):
    robot.listen("tomato_detections", Detection3DArray)
    (tmp_path / "plug").touch()
    path = os.pathsep.join([str(Path(__file__).parents[1] / "fake_driver"), os.environ["PYTHONPATH"]])
    launch = robot.start(*LAUNCH, f"namespace:={robot.namespace}", FAKE_KINECT=str(tmp_path / "plug"), PYTHONPATH=path)
    result = robot.next_on("tomato_detections")
    assert result.header.frame_id == f"{robot.namespace[1:]}/camera_color_optical_frame"
    robot.until(lambda: robot.status("kinect") == "ok")
    assert robot.stop(launch) == 0
    assert "Traceback" not in robot.output


def test_a_robots_launch_file_may_include_it_once_for_each_camera(robot, tmp_path):
    (tmp_path / "robot.launch.xml").write_text(TWO_CAMERAS.format(namespace=robot.namespace))
    launch = robot.start("ros2", "launch", tmp_path / "robot.launch.xml")
    for side in ("left", "right"):
        robot.listen(f"{side}/tomato_detections", Detection3DArray)
        result = robot.next_on(f"{side}/tomato_detections", lambda message: message.detections)
        assert result.header.frame_id == f"{robot.namespace[1:]}/{side}/camera_color_optical_frame"
    assert robot.stop(launch) == 0
    assert "Traceback" not in robot.output
