import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rgbd_perception.cli.common import parse_classes, progress, require_unused, with_options
from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import WEIGHTS_SETTINGS, PipelineSettings
from rgbd_perception.yaml_files import validated

NETWORKS = ("rd_ssd", "convnext_cmffm", "hrgan")
APPLIES_TO = {
    **dict.fromkeys(("add", "light", "tiled", "stems"), ("rd_ssd",)),
    **dict.fromkeys(("classes", "empty", "split", "depth", "missing_depth"), NETWORKS),
    **dict.fromkeys(("min_score", "detail"), ("rd_ssd", "targets", "picking")),
    **dict.fromkeys(("rows", "seed", "gripper_margin"), ("picking",)),
}
"""An option that would do nothing is refused."""


@with_options("min_score", "engine", "highlight_removal", "detail", "gripper_margin")
def evaluate(
    context: typer.Context,
    what: Annotated[
        Literal["rd_ssd", "convnext_cmffm", "hrgan", "targets", "picking"],
        typer.Argument(
            help="A network; `targets` for the 3D results of the whole pipeline on simulated frames; "
            "or `picking` for a simulated arm that follows them."
        ),
    ],
    data: Annotated[
        Path | None,
        typer.Argument(help="A COCO file, YOLO data.yaml, Pascal VOC folder or frame folder. `picking` takes none."),
    ] = None,
    weights: Annotated[str, typer.Option(help="A checkpoint of that network, in place of the shipped one.")] = "",
    classes: Annotated[
        list[str] | None, typer.Option("--class", help="What one of the data's classes may be: other=background,straw")
    ] = None,
    empty: Annotated[
        bool, typer.Option("--empty", help="The images hold nothing to find; count what is found.")
    ] = False,
    split: Annotated[
        str, typer.Option(help="Which part of a data set that has several, such as train, val or test.")
    ] = "val",
    depth: Annotated[Path | None, typer.Option(help="A folder with a depth image NAME.png for each photo.")] = None,
    add: Annotated[
        Literal["depth", "foliage", "glare"] | None,
        typer.Option(help="Add made-up depth, leaves or highlights to labelled photos."),
    ] = None,
    light: Annotated[
        Literal["dusk", "led", "sodium", "blur"] | None,
        typer.Option(help="Show the photos as under this light, or with motion blur."),
    ] = None,
    tiled: Annotated[bool, typer.Option("--tiled", help="Shrink the photos, eight to a 960x540 frame.")] = False,
    missing_depth: Annotated[float, typer.Option(min=0, max=1, help="The share of depth to take away.")] = 0,
    stems: Annotated[Path | None, typer.Option(help="A CSV file of stem directions, to score the stems.")] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many rows of 1 m to pick, each of the next variety.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="The first row's seed. Each further row takes the next.")] = 3000,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder for scores.json and plots.")] = None,
    **options: Any,
) -> None:
    """Score a network on labelled data, as `run` would run it, or the whole pipeline on the simulator."""
    _refuse_idle_options(context, what)
    if (data is None) != (what == "picking"):
        raise PerceptionError(f"evaluate {what} " + ("grows its own rows, and takes no DATA" if data else "needs DATA"))
    # For targets the frames decide which network runs, and that one refuses a checkpoint of the other.
    for network in [what] if what in NETWORKS else ["rd_ssd", "convnext_cmffm"]:
        options[WEIGHTS_SETTINGS[network]] = weights
    settings = validated(PipelineSettings, options, "options")
    meanings = parse_classes(classes)
    if out:
        require_unused(out)
    from rgbd_perception.evaluation.plots import save_plots

    if data is None:
        from rgbd_perception.evaluation.picking import evaluate_picking

        scores = evaluate_picking(settings, range(seed, seed + rows), _progress)
    else:
        from rgbd_perception.datasets.source import DataSource
        from rgbd_perception.evaluation.conditions import Conditions
        from rgbd_perception.evaluation.networks import EVALUATIONS, Evaluation

        source = DataSource(path=data, classes=meanings, empty=empty, split=split, depth=depth, stems=stems)
        conditions = Conditions(add=add, tiled=tiled, missing_depth=missing_depth, light=light)
        scores = EVALUATIONS[what](Evaluation(source, settings, conditions, _progress))
    for name, figure in scores.figures.items():
        print(f"{name:<43} {'none' if figure is None else round(figure, 4)}")
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "scores.json").write_text(json.dumps(scores.figures, indent=1) + "\n")
        save_plots(scores, out)


def _progress(items: Iterable[Any], total: int) -> Iterable[Any]:
    return progress(items, "Evaluating", total)


def _refuse_idle_options(context: typer.Context, what: str) -> None:
    for option in context.command.params:
        kinds, value = APPLIES_TO.get(str(option.name), (what,)), context.params[str(option.name)]
        if what not in kinds and value not in (option.default, ()):
            raise PerceptionError(f"{option.opts[0]} is for {', '.join(kinds)}, not for {what}")
