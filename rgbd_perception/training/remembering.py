"""Keeps a trained network from forgetting what a user's photos and labels do not show."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from torch import nn

from rgbd_perception.datasets.source import DataSource
from rgbd_perception.export.simulated import write_frame_folder
from rgbd_perception.training.recipe import Recipe

REHEARSED_SHARE = 0.3
STEPS_A_SCENE, MOST_SCENES = 20, 40
RATE_FACTOR, WARM_UP_STEPS = 0.4, 100
SEED, SIZE, ZOOM = 9, (640, 360), (0.7, 1.6)
VIEWS: dict[str, dict[str, dict[str, Any]]] = {
    "tomato": {"rows": {"variety": "mixed"}, "wrist": {"variety": "mixed", "wrist": True}},
    "rice": {"fields": {}},
}
"""The simulator's options for each. Without close-ups, photos from one distance undo what was learned of the others."""
CREDIT = "rgbd_perception simulator (simulated)"


def has_simulator() -> bool:
    return find_spec("embreex") is not None


def rehearsal(recipe: Recipe, folder: Path) -> list[DataSource]:
    """Simulated scenes to train on beside the user's photos. They have depth, occlusion and every kind of fruit."""
    if not has_simulator():
        return []
    from rgbd_perception.simulator.sequences import passes

    crop = "rice" if recipe.network == "convnext_cmffm" else "tomato"
    share = sum(source.share for source in recipe.data) * REHEARSED_SHARE / (1 - REHEARSED_SHARE) / len(VIEWS[crop])
    scenes, sources = min(1 + recipe.steps // STEPS_A_SCENE, MOST_SCENES) // len(VIEWS[crop]) or 1, []
    for view, options in VIEWS[crop].items():
        if not (folder / view).is_dir():
            partial = folder / f"{view}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            write_frame_folder(partial, passes(crop, scenes, 1, SEED, SIZE, 0, 1, **options))
            partial.rename(folder / view)
        sources.append(DataSource(path=folder / view, share=share, zoom=ZOOM, credit=CREDIT))
    return sources


def gentleness(step: int) -> float:
    """A factor on the learning rate. An optimizer's first steps are full-sized, however little there is to learn."""
    return RATE_FACTOR * min((step + 1) / WARM_UP_STEPS, 1)


def keep_statistics(network: nn.Module) -> None:
    """BatchNorm would fit itself to a few photos of one farm, and to depth that is all holes."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.eval()


def depth_weights(network: nn.Module) -> Sequence[nn.Parameter]:
    return [weight for name, weight in network.named_parameters() if name.startswith("depth")]
