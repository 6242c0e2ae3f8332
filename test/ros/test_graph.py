from pathlib import Path

import pytest

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource
from rgbd_perception.ros.launching.arguments import read_settings
from rgbd_perception.ros.launching.graph import describe_graph


def nodes(**arguments):
    return {process.executable: set(process.arguments) for process in describe_graph(arguments)}


def test_each_source_starts_its_camera(bag):
    assert list(nodes(source="sim")) == ["perception_node", "sim_node"]
    assert list(nodes(source="topics")) == ["perception_node"]
    assert list(nodes(source="topics", mount_frame="base")) == ["perception_node", "mount_node"]
    replay = nodes(source=str(bag), loop="True", color_topic="/camera/color/image_raw")
    assert {"loop:=true", 'color_topic:="/camera/color/image_raw"'} <= replay["replay_node"]
    assert replay["perception_node"] == {"--ros-args", "-r", "__ns:=/", "-p", "use_sim_time:=true"}


def test_arguments_win_over_the_parameter_file():
    graph = nodes(source="sim", params_file=str(resource("config/params.yaml")), crops="tomato,rice")
    assert {'crops:="tomato,rice"', "reach:=1.4"} <= graph["perception_node"]
    assert 'mount_frame:="base_link"' in graph["sim_node"]


@pytest.mark.parametrize("section", ["perception", "/left/perception", "/**/perception", "/**"])
def test_a_parameter_file_may_name_the_node(section, tmp_path):
    (tmp_path / "p.yaml").write_text(
        f"{section}:\n  ros__parameters: {{reach: 2}}\narm:\n  ros__parameters: {{reach: 3}}"
    )
    assert (
        "reach:=2.0" in nodes(source="sim", namespace="left", params_file=str(tmp_path / "p.yaml"))["perception_node"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("reach: 2", "has no ros__parameters"),
        ("perception:\n  ros__parameters: {raech: 2}", "raech"),
        ("/**:\n  ros__parameters: {raech: 2}", "raech"),
        ("/**:\n  ros__parameters: {reach: -1}", "reach"),
        ("/**:\n  ros__parameters: {params_file: other.yaml}", "another params_file"),
        ("/**:\n  ros__parameters: {namespace: 2 arms}", "namespace"),
        ("perception:\n  ros__parameters: {namespace: a}\nsim:\n  ros__parameters: {namespace: b}", "a, b"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_parameter_file_is_refused(text, message, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(PerceptionError, match=message):
        nodes(source="sim", params_file=str(tmp_path / "p.yaml"))


@pytest.mark.parametrize(
    "arguments",
    [
        {"namespace": "2 arms"},
        {"mount_pose": "1 2"},
        {"mount_pose": "0 0 1 0 0 0"},
        {"camera": "../params"},
        {"min_ripeness": "80"},
        {"workspace": "0 0 0 1 1"},
        {"workspace": "1 0 0 0 1 1"},
        {"loop": "true"},
        {"color_topic": "/mine"},
        {"compressed": "true"},
    ],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(PerceptionError, match=next(iter(arguments))):
        nodes(source="sim", **arguments)


@pytest.mark.parametrize("section", ["/**", "perception", "/left/perception"])
def test_a_parameter_file_may_give_the_namespace(section, tmp_path):
    (tmp_path / "p.yaml").write_text(f"{section}:\n  ros__parameters: {{namespace: left, source: sim}}")
    assert all("__ns:=/left" in words for words in nodes(params_file=str(tmp_path / "p.yaml")).values())


def test_a_cameras_file_lies_beneath_the_parameter_file_and_the_arguments(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "/**:\n  ros__parameters: {camera: kinect2_bridge, color_topic: /a, depth_topic: /b}"
    )
    assert read_settings({"camera": "kinect2_bridge"}).color_topic.startswith("/kinect2/")
    settings = read_settings({"params_file": str(tmp_path / "p.yaml"), "depth_topic": "/c"})
    assert (settings.source, settings.color_topic, settings.depth_topic) == ("topics", "/a", "/c")


@pytest.mark.parametrize(
    ("arguments", "frame"),
    [
        ({"source": "sim"}, "camera_link"),
        ({"source": "sim", "namespace": "/rover/left"}, "rover/left/camera_link"),
        ({"source": "sim", "namespace": "left", "frame_prefix": "wrist_"}, "wrist_camera_link"),
        ({"source": "sim", "namespace": "left", "frame_prefix": "/"}, "camera_link"),
        ({"source": "sim", "namespace": "left", "frame_prefix": ""}, "camera_link"),
        ({"source": "sim", "namespace": "left", "camera_frame": "camera_link"}, "camera_link"),
        ({"source": "topics", "namespace": "left"}, "camera_link"),
        ({"source": "topics", "namespace": "left", "camera_frame": "oak"}, "oak"),
    ],
)
def test_only_frames_that_we_name_get_a_prefix_and_rviz_follows(arguments, frame, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    perception, _, rviz = describe_graph(arguments | {"mount_frame": "base", "rviz": "true"})
    assert f'camera_frame:="{frame}"' in perception.arguments
    assert rviz.arguments[rviz.arguments.index("-f") + 1] == frame


@pytest.mark.parametrize(
    ("arguments", "target_frame", "reach_frame"),
    [
        ({"mount_frame": "base"}, "", ""),
        ({"fixed_frame": "odom"}, "odom", ""),
        ({"fixed_frame": "odom", "mount_frame": "base"}, "odom", "base"),
        ({"fixed_frame": "odom", "mount_frame": "wrist", "reach_frame": "arm", "target_frame": "base"}, "base", "arm"),
    ],
)
def test_a_fixed_frame_gives_the_other_frames_their_defaults(arguments, target_frame, reach_frame):
    settings = read_settings(arguments)
    assert (settings.target_frame, settings.reach_frame) == (target_frame, reach_frame)


def test_two_computers_each_start_their_half():
    (camera,) = describe_graph({"source": "sim", "perception": "false"})
    assert [Path(profile).name for profile in camera.additional_env.values()] == ["fastdds_network.xml"]
    (perception,) = nodes(source="topics", compressed="true").values()
    assert 'color_topic:="camera/color/image_raw/compressed"' in perception
    assert 'depth_topic:="camera/aligned_depth_to_color/image_raw/compressedDepth"' in perception
