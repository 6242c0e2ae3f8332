"""RGB-D perception for harvesting robots. docs/python.md describes the names that this module gives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rgbd_perception.errors import PerceptionError
    from rgbd_perception.frame import Camera, RgbdFrame
    from rgbd_perception.pipeline import Pipeline
    from rgbd_perception.results import Canopy, FruitMap, Result, Spikes, Tomatoes
    from rgbd_perception.settings import PipelineSettings
    from rgbd_perception.targets.grasp import grasp_rotations
    from rgbd_perception.targets.obstacles import obstacle_points
    from rgbd_perception.targets.track import Tracker

__all__ = [
    "Camera",
    "Canopy",
    "FruitMap",
    "PerceptionError",
    "Pipeline",
    "PipelineSettings",
    "Result",
    "RgbdFrame",
    "Spikes",
    "Tomatoes",
    "Tracker",
    "grasp_rotations",
    "obstacle_points",
]
_MODULES = ("errors", "frame", "results", "settings", "targets.grasp", "targets.obstacles", "targets.track", "pipeline")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `rgbd-perception --help` stays quick."""
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
