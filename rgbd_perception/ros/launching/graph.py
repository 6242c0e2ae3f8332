"""The one description of which nodes run, and with what. The launch file and `live` both start it."""

from __future__ import annotations

import fnmatch
import json
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource, weights_path
from rgbd_perception.settings import (
    WEIGHTS_SETTINGS,
    KinectSettings,
    LaunchSettings,
    MountSettings,
    PerceptionSettings,
    ReplaySettings,
    Settings,
    SimulatorSettings,
    TopicSettings,
)
from rgbd_perception.sources.calibration import read_kinect2_bridge
from rgbd_perception.sources.kinect.device import import_driver
from rgbd_perception.sources.recordings import open_recording
from rgbd_perception.yaml_files import read_yaml, validated

PACKAGE = "rgbd_perception"
FINISHED, REFUSED = 0, 2
"""Exit codes that end the graph: the work is done, or a user must mend something. After any other, a node restarts."""
RESTART_DELAY_S = 1.0
NODES: dict[str, type[Settings]] = {
    "perception": PerceptionSettings,
    "kinect": KinectSettings,
    "sim": SimulatorSettings,
    "replay": ReplaySettings,
    "mount": MountSettings,
}


@dataclass(frozen=True)
class Process:
    package: str
    executable: str
    arguments: list[str]


def describe_graph(arguments: Mapping[str, str]) -> list[Process]:
    """From the launch arguments that the user gave. What can be checked is checked here, before anything starts."""
    if unknown := sorted(set(arguments) - set(LaunchSettings.model_fields)):
        raise PerceptionError(
            f"there is no launch argument {unknown[0]}; there are {', '.join(LaunchSettings.model_fields)}"
        )
    given = validated(LaunchSettings, arguments, "launch arguments")
    if not re.fullmatch(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*)?/?", given.namespace, re.ASCII):
        raise PerceptionError(f"namespace '{given.namespace}' must be names of letters, digits and _, parted by /")
    namespace = "/" + given.namespace.strip("/")
    from_file = _read_parameters(Path(given.params_file).expanduser(), namespace) if given.params_file else {}
    settings = validated(LaunchSettings, from_file | dict(arguments), given.params_file)
    _check_weights(settings)
    if "mount_pose" in settings.model_fields_set and not settings.mount_frame:
        raise PerceptionError("mount_pose needs mount_frame, the robot's frame that it is measured in")

    camera = {"kinect": "kinect", "sim": "sim", "topics": "mount"}.get(settings.source, "replay")
    if camera == "kinect":
        import_driver()
        if settings.calibration:
            read_kinect2_bridge(Path(settings.calibration).expanduser())
    if camera == "replay":
        open_recording(Path(settings.source).expanduser(), settings)
    common = ["--ros-args", "-r", f"__ns:={namespace}"]
    common += ["-p", f"use_sim_time:={json.dumps(settings.use_sim_time or camera == 'replay')}"]

    def node(name: str, leave_out: set[str]) -> Process:
        values = settings.model_dump(include=set(NODES[name].model_fields) - leave_out, exclude_unset=True)
        pairs = (("-p", f"{key}:={json.dumps(value, ensure_ascii=False)}") for key, value in values.items())
        return Process(PACKAGE, f"{name}_node", [*common, *(word for pair in pairs for word in pair)])

    # Our own camera nodes publish under the default names, whatever a bag calls its topics.
    graph = [node("perception", set() if settings.source == "topics" else set(TopicSettings.model_fields))]
    if camera != "mount" or settings.mount_frame:
        graph.append(node(camera, set()))
    if settings.rviz:
        if not shutil.which("rviz2"):
            raise PerceptionError(
                "rviz:=true needs rviz2, which is not installed: sudo apt install ros-$ROS_DISTRO-rviz2"
            )
        fixed_frame = ["-f", settings.target_frame] if settings.target_frame else []
        graph.append(Process("rviz2", "rviz2", ["-d", str(resource("config/harvester.rviz")), *fixed_frame, *common]))
    return graph


def _check_weights(settings: LaunchSettings) -> None:
    for network, setting in WEIGHTS_SETTINGS.items():
        if not (path := weights_path(getattr(settings, setting), network)).is_file():
            raise PerceptionError(f"weights file {path} does not exist")


def _read_parameters(path: Path, namespace: str) -> dict[str, Any]:
    """The parameters that a ROS parameter file gives to any of our nodes."""
    full_names = [f"{namespace.rstrip('/')}/{name}" for name in NODES]
    found: list[dict[str, Any]] = []

    def visit(section: Any, name: str) -> None:
        for key, value in section.items() if isinstance(section, dict) else ():
            if key != "ros__parameters":
                visit(value, f"{name}/{str(key).strip('/')}")
            elif isinstance(value, dict) and (
                name[1:] in NODES or fnmatch.filter(full_names, name.replace("/**", "*"))
            ):
                found.append(value)

    visit(read_yaml(path), "")
    if not found:
        raise PerceptionError(f"{path} has no ros__parameters under /** or under any of {', '.join(full_names)}")
    return {key: value for section in found for key, value in section.items()}


def main() -> None:
    """The launch file's way in. It prints the graph for launch arguments given as JSON; without any, what there is."""
    if len(sys.argv) == 1:
        fields = LaunchSettings.model_fields.items()
        arguments = {name: {"default_value": str(f.default), "description": f.description} for name, f in fields}
        print(
            json.dumps({"arguments": arguments, "final_codes": [FINISHED, REFUSED], "restart_delay_s": RESTART_DELAY_S})
        )
        return
    try:
        print(json.dumps([asdict(process) for process in describe_graph(json.loads(sys.argv[1]))]))
    except PerceptionError as error:
        sys.exit(str(error))
