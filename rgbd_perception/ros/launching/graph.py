"""The one description of which nodes run, and with what. The launch file and `live` both start it."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import FINISHED, REFUSED
from rgbd_perception.resources import resource, weights_path
from rgbd_perception.ros.launching.arguments import NODES, read_settings
from rgbd_perception.ros.launching.dds import choose_profile, profile_variable
from rgbd_perception.settings import (
    BODY_FRAME,
    COLOR_TOPIC,
    COMPRESSED_COLOR,
    COMPRESSED_DEPTH,
    DEPTH_TOPIC,
    WEIGHTS_SETTINGS,
    LaunchSettings,
    ReplaySettings,
    TopicSettings,
)
from rgbd_perception.sources.calibration import read_kinect2_bridge
from rgbd_perception.sources.kinect.device import import_driver
from rgbd_perception.sources.recordings import open_recording

PACKAGE = "rgbd_perception"
RESTART_DELAY_S = 1.0
SOURCE_NODES = {"kinect": "kinect", "sim": "sim", "topics": "mount"}
"""The node that each source starts. Any other source is a path, and starts `replay`."""
ONE_SOURCES_SETTINGS = {"resolution", "serial", "calibration", "scene", "seed", "pan", "loop", "rate", "lockstep"}
ONE_SOURCES_SETTINGS |= {"compressed", *TopicSettings.model_fields}


@dataclass(frozen=True)
class Process:
    package: str
    executable: str
    arguments: list[str]
    additional_env: dict[str, str] = field(default_factory=dict)


def describe_graph(arguments: Mapping[str, str]) -> list[Process]:
    """From the launch arguments that the user gave. What can be checked is checked here, before anything starts."""
    settings = read_settings(arguments)
    camera = SOURCE_NODES.get(settings.source, "replay")
    _refuse_ignored(arguments, settings, camera)
    _check_inputs(settings, camera)
    body_frame = settings.camera_frame or BODY_FRAME
    if camera in ("kinect", "sim"):
        body_frame = settings.body_frame(settings.namespace)
    common = ["--ros-args", "-r", f"__ns:={settings.namespace}"]
    common += _parameters({"use_sim_time": settings.use_sim_time or camera == "replay"})

    graph = []
    if settings.perception:
        values = _values(settings, "perception") | ({"camera_frame": body_frame} if settings.mount_frame else {})
        if camera != "mount":  # Our own camera nodes publish under the default names, whatever a bag calls its topics.
            values = {name: value for name, value in values.items() if name not in TopicSettings.model_fields}
        elif settings.compressed:
            values["color_topic"] = _compressed(settings.color_topic or COLOR_TOPIC, COMPRESSED_COLOR)
            values["depth_topic"] = _compressed(settings.depth_topic or DEPTH_TOPIC, COMPRESSED_DEPTH)
        graph.append(Process(PACKAGE, "perception_node", common + _parameters(values)))
    if camera != "mount" or settings.mount_frame:
        profile = {} if settings.perception else {profile_variable(): str(choose_profile(for_network=True))}
        graph.append(Process(PACKAGE, f"{camera}_node", common + _parameters(_values(settings, camera)), profile))
    if not graph:
        raise PerceptionError("perception:=false with source:=topics leaves nothing to start")
    if settings.rviz:
        view = ["-d", str(resource("config/harvester.rviz"))]
        view += ["-f", settings.fixed_frame or settings.target_frame or body_frame]
        graph.append(Process("rviz2", "rviz2", view + common))
    return graph


def _compressed(topic: str, suffix: str) -> str:
    return topic.removesuffix(suffix) + suffix


def _values(settings: LaunchSettings, node: str) -> dict[str, Any]:
    return settings.model_dump(include=set(NODES[node].model_fields), exclude_unset=True, exclude_none=True)


def _parameters(values: Mapping[str, Any]) -> list[str]:
    """JSON is valid YAML, and its quotes keep a serial number from being read as a number."""
    pairs = (("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}") for name, value in values.items())
    return [word for pair in pairs for word in pair]


def _refuse_ignored(arguments: Mapping[str, str], settings: LaunchSettings, camera: str) -> None:
    """A file may hold the settings of several sources. An argument for another source is a mistake."""
    used = set(NODES[camera].model_fields) | (
        {*TopicSettings.model_fields, "compressed"} if camera == "mount" else set()
    )
    for name in sorted(set(arguments) & (ONE_SOURCES_SETTINGS - used)):
        if getattr(settings, name) != LaunchSettings.model_fields[name].default:
            raise PerceptionError(f"{name} does nothing with source:={settings.source}: leave it out, or change source")
    if "mount_pose" in settings.model_fields_set and not settings.mount_frame:
        raise PerceptionError("mount_pose needs mount_frame, the robot's frame that it is measured in")


def _check_inputs(settings: LaunchSettings, camera: str) -> None:
    for network, setting in WEIGHTS_SETTINGS.items():
        if settings.perception and not (path := weights_path(getattr(settings, setting), network)).is_file():
            raise PerceptionError(f"weights file {path} does not exist")
    if camera == "kinect":
        import_driver()
        if settings.calibration:
            read_kinect2_bridge(Path(settings.calibration).expanduser())
    if camera == "replay":
        open_recording(Path(settings.source).expanduser(), ReplaySettings(**_values(settings, "replay")))
    if settings.rviz and not shutil.which("rviz2"):
        raise PerceptionError("rviz:=true needs rviz2, which is not installed: sudo apt install ros-$ROS_DISTRO-rviz2")


def main() -> None:
    """The launch file's way in. It prints the graph for launch arguments given as JSON; without any, what there is."""
    if len(sys.argv) == 1:
        arguments = {
            name: {
                "default_value": "" if about.default is None else str(about.default),
                "description": about.description,
            }
            for name, about in LaunchSettings.model_fields.items()
        }
        print(
            json.dumps({"arguments": arguments, "final_codes": [FINISHED, REFUSED], "restart_delay_s": RESTART_DELAY_S})
        )
        return
    try:
        print(json.dumps([asdict(process) for process in describe_graph(json.loads(sys.argv[1]))]))
    except PerceptionError as error:
        sys.exit(str(error))
