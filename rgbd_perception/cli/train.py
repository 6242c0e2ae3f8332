from pathlib import Path
from typing import Annotated

import typer

from rgbd_perception.cli.common import progress
from rgbd_perception.resources import resource
from rgbd_perception.yaml_files import read_model


def train(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or the name of one in config/recipes.")],
    out: Annotated[Path, typer.Option(help="The run's folder. Give the same one again to resume.")],
    data: Annotated[Path, typer.Option(help="The folder that the recipe's data paths start from.")] = Path(),
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's.")] = None,
    change: Annotated[list[str] | None, typer.Option(help="Add to the recipe's changes: fusion=sum")] = None,
) -> None:
    """Train one network from a recipe."""
    from rgbd_perception.training.comparison import compare, to_table
    from rgbd_perception.training.loop import Training
    from rgbd_perception.training.recipe import Recipe
    from rgbd_perception.training.validation import FEWEST_PHOTOS

    shipped = resource(f"config/recipes/{recipe}.yaml")
    file = shipped if shipped.is_file() else Path(recipe)
    plan = read_model(Recipe, file)
    plan.steps = steps or plan.steps
    plan.changes |= {name: value for name, _, value in (text.partition("=") for text in change or ())}
    for source in (*plan.data, *plan.validation):
        source.path = data / source.path.expanduser()
        source.depth = source.depth and data / source.depth.expanduser()
        source.stems = source.stems and file.parent / source.stems.expanduser()
    training = Training(plan, out)
    print(
        f"Training {plan.network} from step {training.step} to {plan.steps}; losses go to {out / 'log.jsonl'}",
        flush=True,
    )
    for _ in progress(training.run(), "Training", plan.steps, training.step):
        pass
    if training.fine_tunes:
        print(to_table(list(compare(plan.network, plan.start, str(training.weights), training.validation))))
        if not training.validation:
            print(f"There were no validation photos: give at least {FEWEST_PHOTOS}, or name some under `validation`")
    print(f"The weights are in {training.weights}")
