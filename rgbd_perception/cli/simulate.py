from pathlib import Path
from typing import Annotated, Literal

import typer

from rgbd_perception.cli.common import DEFAULTS, parse_size, progress, require_unused
from rgbd_perception.errors import PerceptionError

FRAMES_A_WORKER = 4
"""Fewer are not worth the start of a process."""


def simulate(
    out: Annotated[Path, typer.Option(help="A new or empty folder.")],
    crop: Annotated[Literal["tomato", "rice"], typer.Option(help="What to grow.")] = "tomato",
    variety: Annotated[
        Literal["round", "cherry", "plum", "beef", "mixed"], typer.Option(help="Of tomato; mixed draws one a scene.")
    ] = "round",
    wrist: Annotated[bool, typer.Option("--wrist", help="View a tomato from 8 to 40 cm, as a wrist camera.")] = False,
    weather: Annotated[
        Literal["day", "low sun", "dusk", "dust"] | None,
        typer.Option(help="Over rice; by default each scene draws one."),
    ] = None,
    scenes: Annotated[int, typer.Option(min=1, help="How many different scenes.")] = 1,
    frames: Annotated[int, typer.Option(min=1, max=9000, help="Frames of each scene, at 30 Hz.")] = 30,
    speed: Annotated[float, typer.Option(min=0, max=2, help="Of the camera along the row, in m/s.")] = 0.2,
    seed: Annotated[int, typer.Option(min=0, help="Seeds 1 to 9 trained the shipped weights.")] = 0,
    size: Annotated[str, typer.Option(help="Of the images.")] = DEFAULTS.resolution,
    bag: Annotated[bool, typer.Option("--bag", help="Write a ROS 2 bag with TF, and no labels.")] = False,
) -> None:
    """Render labelled frames, or a bag."""
    image_size = parse_size(size)
    if crop == "rice" and (wrist or variety != "round"):
        raise PerceptionError("--variety and --wrist are for tomatoes")
    if crop == "tomato" and weather:
        raise PerceptionError("--weather is for rice")
    options = {"variety": variety, "wrist": wrist} if crop == "tomato" else {"weather": weather}
    require_unused(out)
    from rgbd_perception.export.bag_writer import write_bag
    from rgbd_perception.export.simulated import write_frame_folder
    from rgbd_perception.simulator.sequences import passes
    from rgbd_perception.simulator.workers import workers_for

    workers = workers_for(scenes * frames // FRAMES_A_WORKER)
    shots = progress(
        passes(crop, scenes, frames, seed, image_size, speed, workers, **options), "Rendering", scenes * frames
    )
    if bag:
        if out.exists():
            out.rmdir()  # It is empty, and the bag writer makes its own.
        write_bag(out, (shot.frame for shot in shots))
    else:
        write_frame_folder(out, shots)
    print(f"{scenes * frames} simulated frames are in {out}")
