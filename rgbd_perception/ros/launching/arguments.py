"""From launch arguments to settings. Arguments win over params_file, and that wins over the camera's file."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource
from rgbd_perception.settings import (
    KinectSettings,
    LaunchSettings,
    MountSettings,
    PerceptionNodeSettings,
    ReplaySettings,
    Settings,
    SimulatorSettings,
)
from rgbd_perception.yaml_files import read_yaml, validated

NODES: dict[str, type[Settings]] = {
    "perception": PerceptionNodeSettings,
    "kinect": KinectSettings,
    "sim": SimulatorSettings,
    "replay": ReplaySettings,
    "mount": MountSettings,
}


def parse_words(words: list[str]) -> dict[str, str]:
    """Launch arguments as typed on a command line."""
    if malformed := [word for word in words if ":=" not in word]:
        raise PerceptionError(f"'{malformed[0]}' is not of the form name:=value, such as source:=sim")
    return dict(word.split(":=", 1) for word in words)


def read_settings(arguments: Mapping[str, str]) -> LaunchSettings:
    """Their `namespace` is absolute, and their `model_fields_set` names what the user or a file gave."""
    if unknown := sorted(set(arguments) - set(LaunchSettings.model_fields)):
        raise PerceptionError(
            f"there is no launch argument {unknown[0]}; there are {', '.join(LaunchSettings.model_fields)}"
        )
    settings = validated(LaunchSettings, arguments, "launch arguments")
    values: dict[str, Any] = dict(arguments)
    if settings.params_file:
        path = Path(settings.params_file).expanduser()
        namespace = _absolute(arguments.get("namespace", _namespace_in(path)))
        values = _read_parameters(path, namespace) | values | {"namespace": namespace}
        settings = validated(LaunchSettings, values, path)
    values["namespace"] = _absolute(settings.namespace)
    if settings.camera:
        values = _read_parameters(_camera_file(settings.camera), values["namespace"]) | values
    if settings.fixed_frame and settings.mount_frame and not settings.reach_frame:
        values["reach_frame"] = settings.mount_frame  # The arm travels with its base, away from the fixed origin.
    if settings.fixed_frame:
        values.setdefault("pan", False)  # TF knows nothing of the simulator's pan, so its fruit would seem to move.
    return validated(LaunchSettings, values, f"the file of camera:={settings.camera}")


def _absolute(namespace: str) -> str:
    if not re.fullmatch(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*)?/?", namespace, re.ASCII):
        raise PerceptionError(f"namespace '{namespace}' must be names of letters, digits and _, parted by /")
    return "/" + namespace.strip("/")


def _camera_file(name: str) -> Path:
    files = {path.stem: path for path in sorted(resource("config/cameras").glob("*.yaml"))}
    if name not in files:
        raise PerceptionError(f"there is no camera '{name}'; there are {', '.join(files)}")
    return files[name]


def _sections(tree: Any, name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each ros__parameters of a parameter file, with the node name or pattern that it stands under."""
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key != "ros__parameters":
            yield from _sections(value, f"{name}/{str(key).strip('/')}")
        elif isinstance(value, dict):
            yield name, value


def _full_names(namespace: str) -> list[str]:
    return [f"{namespace.rstrip('/')}/{node}" for node in NODES]


def _is_for_us(name: str, namespace: str) -> bool:
    return name[1:] in NODES or bool(fnmatch.filter(_full_names(namespace), name.replace("/**", "*")))


def _namespace_in(path: Path) -> str:
    """The namespace that a parameter file gives, if any. It decides which of the file's sections apply."""
    found = {
        str(section["namespace"]).strip("/")
        for name, section in _sections(read_yaml(path))
        if "namespace" in section and _is_for_us(name, "/" + str(section["namespace"]).strip("/"))
    }
    if len(found) > 1:
        raise PerceptionError(f"{path} names the namespaces {', '.join(sorted(found))}: choose one with namespace:=")
    return found.pop() if found else ""


def _read_parameters(path: Path, namespace: str) -> dict[str, Any]:
    """The parameters that a ROS parameter file gives to any of our nodes."""
    found = [section for name, section in _sections(read_yaml(path)) if _is_for_us(name, namespace)]
    if not found:
        raise PerceptionError(
            f"{path} has no ros__parameters under /** or under any of {', '.join(_full_names(namespace))}"
        )
    parameters = {key: value for section in found for key, value in section.items()}
    if "params_file" in parameters:
        raise PerceptionError(f"{path} names another params_file, and only one is read: merge the two")
    return parameters
