import time
from contextlib import suppress
from typing import Annotated

import typer

from rgbd_perception.settings import LaunchSettings


def live(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME:=VALUE]...", help=f"Launch arguments: {', '.join(LaunchSettings.model_fields)}."),
    ] = None,
) -> None:
    """Start the graph of harvester.launch.py without `ros2 launch`."""
    from rgbd_perception.processes import interrupt_once
    from rgbd_perception.ros.launching.arguments import parse_words
    from rgbd_perception.ros.launching.environment import prepare
    from rgbd_perception.ros.launching.graph import describe_graph
    from rgbd_perception.ros.launching.supervisor import Supervisor

    graph = describe_graph(parse_words(arguments or []))
    prepare()
    interrupt_once()
    with suppress(KeyboardInterrupt), Supervisor(graph) as supervisor:
        while (code := supervisor.poll()) is None:
            time.sleep(0.2)
        raise typer.Exit(code)
