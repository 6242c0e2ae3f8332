import pytest

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource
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
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_parameter_file_is_refused(text, message, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(PerceptionError, match=message):
        nodes(source="sim", params_file=str(tmp_path / "p.yaml"))


@pytest.mark.parametrize("arguments", [{"namespace": "2 arms"}, {"mount_pose": "1 2"}, {"mount_pose": "0 0 1 0 0 0"}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(PerceptionError, match=next(iter(arguments))):
        nodes(source="sim", **arguments)


@pytest.mark.parametrize("camera", ["realsense", "orbbec", "kinect2_bridge"])
def test_the_example_cameras_need_nothing_but_their_file(camera):
    (arguments,) = nodes(params_file=str(resource(f"config/cameras/{camera}.yaml"))).values()
    assert sum("_topic:=" in argument for argument in arguments) == 2
