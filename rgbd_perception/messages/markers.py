"""A result as markers for RViz and Foxglove."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rgbd_perception.overlay import CANOPY_COLORS, MATURITY_COLORS, SPIKE_COLOR, WHITE
from rgbd_perception.results import Canopy, Result, Tomatoes

# visualization_msgs/Marker's numbers for these types, and for that action.
ARROW, CUBE, SPHERE, SPHERE_LIST = 0, 1, 2, 7
DELETE_ALL = 3
LIFETIME_S = 2
"""Markers go when no more come, but outlast the gap between two frames of a slow camera."""
SPIKE_DOT_M = 0.02
ARROW_LENGTH_M = 0.1
ARROW_SHAPE_M = (0.005, 0.012, 0.02)
"""The shaft's diameter, the head's diameter and the head's length."""
THINNEST_CELL_M = 0.01


def canopy_boxes(canopy: Canopy) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's centre and size, from the bottom of its grain to the top. A cell without grain is flat, at z = 0."""
    centres_m = np.column_stack([canopy.centres_xy_m, np.nan_to_num((canopy.bottoms_m + canopy.tops_m) / 2)])
    sizes_m = np.full((len(canopy), 3), canopy.cell_m)
    sizes_m[:, 2] = np.nan_to_num(canopy.tops_m - canopy.bottoms_m)
    return centres_m, sizes_m


class _Markers:
    def __init__(self, make: Callable[..., Any], header: Any) -> None:
        self._make, self._header = make, header
        self.all = [make("visualization_msgs/Marker", header=header, action=DELETE_ALL)]

    def add(self, namespace: str, kind: int, scale_m: Any, color: tuple[int, ...], alpha: float = 1.0) -> Any:
        marker = self._make("visualization_msgs/Marker", header=self._header, ns=namespace, id=len(self.all), type=kind)
        marker.color.r, marker.color.g, marker.color.b, marker.color.a = *(level / 255 for level in color), alpha
        marker.scale.x, marker.scale.y, marker.scale.z = np.broadcast_to(scale_m, 3).tolist()
        marker.lifetime.sec = LIFETIME_S
        self.all.append(marker)
        return marker

    def points(self, points_m: np.ndarray) -> list[Any]:
        return [self._make("geometry_msgs/Point", x=x, y=y, z=z) for x, y, z in points_m.tolist()]

    def add_fruit(self, tomatoes: Tomatoes) -> None:
        for row, (maturity, centre) in enumerate(
            zip(tomatoes.maturities, self.points(tomatoes.positions_m), strict=True)
        ):
            alpha = 1.0 if tomatoes.offered[row] else 0.4
            ball = self.add("tomatoes", SPHERE, tomatoes.diameters_m[row], MATURITY_COLORS[maturity], alpha)
            ball.pose.position = centre

    def add_grasps(self, grasps: Tomatoes) -> None:
        tips_m = grasps.positions_m - grasps.approaches * grasps.diameters_m[:, None] / 2
        for ends_m in np.stack([tips_m - ARROW_LENGTH_M * grasps.approaches, tips_m], axis=1):
            self.add("grasps", ARROW, ARROW_SHAPE_M, WHITE).points = self.points(ends_m)

    def add_canopy(self, canopy: Canopy) -> None:
        centres_m, sizes_m = canopy_boxes(canopy)
        for centre, size_m, state in zip(self.points(centres_m), sizes_m, canopy.states, strict=True):
            self.add("canopy", CUBE, size_m.clip(THINNEST_CELL_M), CANOPY_COLORS[state], 0.5).pose.position = centre


def result_markers(make: Callable[..., Any], result: Result, header: Any) -> Any:
    """A ball a fruit, see-through unless it is offered; an arrow a grasp; a dot a spike; a box a cell of the canopy."""
    markers = _Markers(make, header)
    if result.tomatoes:
        markers.add_fruit(result.tomatoes[result.tomatoes.located])
    if result.grasps:
        markers.add_grasps(result.grasps)
    if result.spikes:
        markers.add("spikes", SPHERE_LIST, SPIKE_DOT_M, SPIKE_COLOR).points = markers.points(result.spikes.centres_m)
    if result.canopy:
        markers.add_canopy(result.canopy)
    return make("visualization_msgs/MarkerArray", markers=markers.all)
