import time
from contextlib import suppress
from typing import Annotated

import typer

from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import LaunchSettings


def live(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME:=VALUE]...", help=f"Launch arguments: {', '.join(LaunchSettings.model_fields)}."),
    ] = None,
) -> None:
    """Start the graph of harvester.launch.py without `ros2 launch`."""
    from rgbd_perception.processes import interrupt_once
    from rgbd_perception.ros.launching.environment import prepare
    from rgbd_perception.ros.launching.graph import describe_graph
    from rgbd_perception.ros.launching.supervisor import Supervisor

    if malformed := [argument for argument in arguments or () if ":=" not in argument]:
        raise PerceptionError(f"'{malformed[0]}' is not of the form name:=value, such as source:=sim")
    graph = describe_graph(dict(argument.split(":=", 1) for argument in arguments or ()))
    prepare()
    interrupt_once()
    with suppress(KeyboardInterrupt), Supervisor(graph) as supervisor:
        while (code := supervisor.poll()) is None:
            time.sleep(0.2)
        raise typer.Exit(code)
