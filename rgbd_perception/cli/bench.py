import resource
import time
from typing import Annotated

import typer

from rgbd_perception.cli.common import DEFAULTS, Crops, HighlightRemoval, option, parse_size
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.yaml_files import validated


def bench(
    engine: Annotated[list[str] | None, option("engine")] = None,
    crops: Crops = DEFAULTS.crops,
    highlight_removal: HighlightRemoval = DEFAULTS.highlight_removal,
    size: Annotated[str, typer.Option(help="Of the simulated frames.")] = DEFAULTS.resolution,
    frames: Annotated[int, typer.Option(min=1, help="How many to time.")] = 150,
) -> None:
    """Time each stage on simulated frames, arrays in to results out. Repeat --engine to compare."""
    values = {"crops": crops, "highlight_removal": highlight_removal}
    each = [validated(PipelineSettings, values | {"engine": name}, "options") for name in engine or [DEFAULTS.engine]]
    image_size = parse_size(size)
    import numpy as np

    from rgbd_perception.pipeline import Pipeline
    from rgbd_perception.simulator.sequences import panning_views
    from rgbd_perception.targets.track import Tracker

    sweep = list(panning_views("tomato" if "tomato" in crops else "rice", DEFAULTS.seed, image_size, count=20))
    views = sweep + sweep[::-1]
    for settings in each:
        start = time.perf_counter()
        pipeline, tracker, rows = Pipeline(settings), Tracker(), []
        pipeline.warm_up(image_size)
        print(f"{pipeline.engine} at {size}, ready in {time.perf_counter() - start:.1f} s")
        for index in range(frames):
            rows.append(pipeline.process(views[index % len(views)], tracker).stage_ms)
        print(f"  {'ms':<12}{'median':>8}{'95%':>8}")
        for stage in rows[0]:
            median, worst = np.percentile([row[stage] for row in rows], (50, 95))
            print(f"  {stage:<12}{median:8.1f}{worst:8.1f}")
    print(f"Peak memory, frames included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")
