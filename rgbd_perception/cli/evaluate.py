import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rgbd_perception.cli.common import progress, require_unused, with_options
from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import WEIGHTS_SETTINGS, PipelineSettings
from rgbd_perception.yaml_files import validated


@with_options("min_score", "engine", "highlight_removal", "detail")
def evaluate(
    what: Annotated[
        Literal["rd_ssd", "convnext_cmffm", "hrgan", "targets"],
        typer.Argument(help="A network, or `targets` for the 3D results of the whole pipeline on simulated frames."),
    ],
    data: Annotated[Path, typer.Argument(help="A COCO file, YOLO data.yaml, Pascal VOC folder or frame folder.")],
    weights: Annotated[str, typer.Option(help="A checkpoint of that network, in place of the shipped one.")] = "",
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="What one of the data's classes may be: other=background,straw")
    ] = None,
    empty: Annotated[
        bool, typer.Option("--empty", help="The images hold nothing to find; count what is found.")
    ] = False,
    split: Annotated[str, typer.Option(help="Which images of a YOLO data.yaml.")] = "val",
    depth: Annotated[Path | None, typer.Option(help="A folder with a depth image NAME.png for each photo.")] = None,
    add: Annotated[
        Literal["depth", "foliage", "glare"] | None,
        typer.Option(help="Add made-up depth, leaves or highlights to labelled photos."),
    ] = None,
    tiled: Annotated[bool, typer.Option("--tiled", help="Shrink the photos, eight to a 960x540 frame.")] = False,
    missing_depth: Annotated[float, typer.Option(min=0, max=1, help="The share of depth to take away.")] = 0,
    stems: Annotated[Path | None, typer.Option(help="A CSV file of stem directions, to score the stems.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder for scores.json and plots.")] = None,
    **options: Any,
) -> None:
    """Score a network on labelled data, as `run` would run it."""
    # For targets the frames decide which network runs, and that one refuses a checkpoint of the other.
    for network in [what] if what in WEIGHTS_SETTINGS else ["rd_ssd", "convnext_cmffm"]:
        options[WEIGHTS_SETTINGS[network]] = weights
    settings = validated(PipelineSettings, options, "options")
    if malformed := [text for text in classes or () if "=" not in text]:
        raise PerceptionError(f"--class {malformed[0]} must be like other=background,straw")
    if (add or tiled or stems) and what != "rd_ssd":
        raise PerceptionError("--add, --tiled and --stems are for rd_ssd")
    if missing_depth and what == "targets":
        raise PerceptionError("--missing-depth is for a network, not for targets")
    if out:
        require_unused(out)
    from rgbd_perception.datasets.source import DataSource
    from rgbd_perception.evaluation.conditions import Conditions
    from rgbd_perception.evaluation.networks import EVALUATIONS, Evaluation
    from rgbd_perception.evaluation.plots import save_plots

    meanings = {name: ours.split(",") for name, ours in (text.rsplit("=", 1) for text in classes or ())}
    source = DataSource(path=data, classes=meanings, empty=empty, split=split, depth=depth, stems=stems)
    job = Evaluation(
        source,
        settings,
        Conditions(add, tiled, missing_depth),
        lambda items, total: progress(items, "Evaluating", total),
    )
    scores = EVALUATIONS[what](job)
    for name, figure in scores.figures.items():
        print(f"{name:<44}{'none' if figure is None else round(figure, 4)}")
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "scores.json").write_text(json.dumps(scores.figures, indent=1) + "\n")
        save_plots(scores, out)
