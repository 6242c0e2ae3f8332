"""Keeps a trained network from forgetting what a user's photos and labels do not show."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from torch import nn

from rgbd_perception.datasets.source import DataSource
from rgbd_perception.export.simulated import write_frame_folder
from rgbd_perception.training.recipe import Recipe

REHEARSED_SHARE = 0.3
STEPS_A_SCENE, MOST_SCENES = 20, 40
RATE_FACTOR, WARM_UP_STEPS = 0.4, 100
SEED, SIZE = 9, (640, 360)


def has_simulator() -> bool:
    return find_spec("embreex") is not None


def rehearsal(recipe: Recipe, folder: Path) -> list[DataSource]:
    """Simulated scenes to train on beside the user's photos. They have depth, occlusion and every kind of fruit."""
    if not has_simulator():
        return []
    from rgbd_perception.simulator.sequences import passes

    if not folder.is_dir():
        crop, options = ("rice", {}) if recipe.network == "convnext_cmffm" else ("tomato", {"variety": "mixed"})
        scenes, partial = min(1 + recipe.steps // STEPS_A_SCENE, MOST_SCENES), folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        write_frame_folder(partial, passes(crop, scenes, 1, SEED, SIZE, 0, 1, **options))
        partial.rename(folder)
    share = sum(source.share for source in recipe.data) * REHEARSED_SHARE / (1 - REHEARSED_SHARE)
    return [DataSource(path=folder, share=share, zoom=(0.8, 1.6), credit="rgbd_perception simulator (simulated)")]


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
