"""Starts a camera and the perception node. `ros2 launch rgbd_perception harvester.launch.py -s` lists the arguments."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from rgbd_perception.ros.graph import FINISHED, PACKAGE, REFUSED, RESTART_DELAY_S, describe_graph
from rgbd_perception.settings import LaunchSettings


def end_or_restart(event: ProcessExited, context: LaunchContext) -> Shutdown | None:
    return Shutdown() if event.returncode in (FINISHED, REFUSED) and not context.is_shutdown else None


def start_nodes(context: LaunchContext) -> list[Node]:
    given = {
        name: value for name, value in context.launch_configurations.items() if name in LaunchSettings.model_fields
    }
    supervised = {"respawn": True, "respawn_delay": RESTART_DELAY_S, "on_exit": end_or_restart}
    return [
        Node(
            package=process.package,
            executable=process.executable,
            arguments=process.arguments,
            output="screen",
            **(supervised if process.package == PACKAGE else {}),
        )
        for process in describe_graph(given)
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=str(field.default), description=field.description)
        for name, field in LaunchSettings.model_fields.items()
    ]
    # The nodes come first, so that they see only what the user gave, and no default overrides params_file.
    return LaunchDescription([OpaqueFunction(function=start_nodes), *arguments])
