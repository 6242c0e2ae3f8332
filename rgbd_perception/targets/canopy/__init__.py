"""The rice crop as a grid of cells. Begin at grid.py."""

from rgbd_perception.targets.canopy.grid import CanopyGrid

__all__ = ["CanopyGrid"]
