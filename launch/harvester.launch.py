"""Starts a camera and the perception node. `ros2 launch rgbd_perception harvester.launch.py -s` lists the arguments.

`ros2` runs under the system's Python, which lacks this package's libraries. So this file imports none of them, and asks
an installed program, which runs under the nodes' Python, to describe the graph.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

from ament_index_python import get_package_prefix
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction, Shutdown
from launch_ros.actions import Node

PACKAGE = "rgbd_perception"


def ask(*arguments: str) -> Any:
    program = Path(get_package_prefix(PACKAGE), "lib", PACKAGE, "describe_graph")
    answer = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if answer.returncode:
        raise RuntimeError(answer.stderr.strip())
    return json.loads(answer.stdout)


def generate_launch_description() -> LaunchDescription:
    rules = ask()

    def end_or_restart(event: Any, context: LaunchContext) -> Shutdown | None:
        return Shutdown() if event.returncode in rules["final_codes"] and not context.is_shutdown else None

    def start_nodes(context: LaunchContext) -> list[Node]:
        given = {name: value for name, value in context.launch_configurations.items() if name in rules["arguments"]}
        supervised = {"respawn": True, "respawn_delay": rules["restart_delay_s"], "on_exit": end_or_restart}
        return [
            Node(**process, output="screen", **(supervised if process["package"] == PACKAGE else {}))
            for process in ask(json.dumps(given))
        ]

    arguments = [DeclareLaunchArgument(name, **about) for name, about in rules["arguments"].items()]
    # The nodes come first, so that they see only what the user gave, and no default overrides params_file.
    # The group keeps the defaults from looking like the user's words when a second camera includes this file.
    return LaunchDescription([OpaqueFunction(function=start_nodes), GroupAction(arguments)])
