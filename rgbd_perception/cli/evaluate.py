import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from rgbd_perception.cli.common import DEFAULTS, Engine, HighlightRemoval, progress, require_unused
from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.yaml_files import validated

WEIGHTS_SETTING = {"hrgan": "hrgan_weights", "convnext_cmffm": "segmenter_weights", "rd_ssd": "detector_weights"}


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
    engine: Engine = DEFAULTS.engine,
    highlight_removal: HighlightRemoval = DEFAULTS.highlight_removal,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder for scores.json and plots.")] = None,
) -> None:
    """Score a network on labelled data, through the same pipeline as `run`."""
    values = {"engine": engine, "highlight_removal": highlight_removal}
    if weights:
        values[WEIGHTS_SETTING.get(what, "detector_weights")] = weights
    settings = validated(PipelineSettings, values, "options")
    if malformed := [text for text in classes or () if "=" not in text]:
        raise PerceptionError(f"--class {malformed[0]} must be like other=background,straw")
    if out:
        require_unused(out)
    from rgbd_perception.report.plots import save_plots
    from rgbd_perception.training.evaluation import EVALUATIONS
    from rgbd_perception.training.recipe import DataSource

    meanings = {name: ours.split(",") for name, ours in (text.rsplit("=", 1) for text in classes or ())}
    source = DataSource(path=data, classes=meanings, empty=empty)
    scores = EVALUATIONS[what](source, settings, lambda items, total: progress(items, "Evaluating", total))
    for name, figure in scores.figures.items():
        print(f"{name:<44}{'none' if figure is None else round(figure, 4)}")
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "scores.json").write_text(json.dumps(scores.figures, indent=1) + "\n")
        save_plots(scores, out)
