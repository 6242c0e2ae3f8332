"""Scores the rice canopy on simulated fields, whose every grain is known."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.metrics import figure
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import CANOPY_STATES, Result

SEEN_SHARE = 1 / 2000
"""Depth saw a cell if this share of the image's pixels measured a point in it: a patch of 16 by 16 at 960x540."""

UNDER_THE_GRAIN_M = 0.3
"""Depth that gets only this far under a standing cell's top saw the ground or the stems, and not the crop."""
SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1))

Cell = tuple[int, int]


def heights_seen(frame: RgbdFrame, cell_m: float) -> dict[Cell, float]:
    """For each cell that depth saw, the greatest height at or over which it saw enough of it."""
    assert frame.depth_m is not None and frame.camera is not None and frame.pose is not None
    step = 2
    depth_m = frame.depth_m[::step, ::step]
    rows, columns = np.nonzero(depth_m)
    points_m = frame.camera.rays(np.column_stack([columns, rows]) * step) * depth_m[rows, columns, None]
    points_m = points_m @ frame.pose[:3, :3].T + frame.pose[:3, 3]
    cells = np.floor(points_m[:, :2] / cell_m).astype(int)
    order = np.lexsort((points_m[:, 2], *cells.T))
    cells, z_m, enough = cells[order], points_m[order, 2], math.ceil(SEEN_SHARE * depth_m.size)
    # Sorted by cell and height, a point is topped by enough others if the one that many places on is in its cell.
    topped = np.flatnonzero((cells[enough:] == cells[: len(cells[enough:])]).all(axis=1))
    return dict(zip(map(tuple, cells[topped].tolist()), z_m[topped].tolist(), strict=True))


class CanopyTally:
    """Frames must come with their true pose. A cell counts if depth saw it, or if the grid gives it a state."""

    plotted = ("grain bottom", "grain top")

    def __init__(self) -> None:
        self.values: defaultdict[str, list[float]] = defaultdict(list)
        self._before: dict[Cell, tuple[str, float]] = {}
        self._scene = None

    def add(self, frame: RgbdFrame, record: dict[str, Any], result: Result) -> None:
        if "canopy" not in record:  # Simulated before fields had this truth.
            return
        cell_m, values = record["canopy"]["cell_m"], self.values
        truth = {(column, row): rest for column, row, *rest in record["canopy"]["cells"]}
        found: dict[Cell, tuple[str, float, float]] = {}
        if (canopy := result.canopy) is not None:
            if canopy.cell_m != cell_m:
                raise PerceptionError(f"the simulated truth has cells of {cell_m} m: set canopy_cell to that")
            cells = np.floor(canopy.centres_xy_m / cell_m).astype(int).tolist()
            for (column, row), state, bottom_m, top_m in zip(
                cells, canopy.states, canopy.bottoms_m, canopy.tops_m, strict=True
            ):
                if CANOPY_STATES[state] != "unknown":
                    found[column, row] = (CANOPY_STATES[state], bottom_m, top_m)
        before = self._before if record["scene"] == self._scene else {}
        seen = heights_seen(frame, cell_m)
        for cell in seen.keys() | found.keys():
            true_state, true_bottom_m, true_top_m = truth.get(cell, ("cut", None, None))
            state, bottom_m, top_m = found.get(cell, ("unknown", np.nan, np.nan))
            values["right, glimpsed too"].append(state == true_state)
            glimpsed = true_state == "standing" and seen.get(cell, 0) < (true_top_m or 0) - UNDER_THE_GRAIN_M
            if glimpsed and state == "unknown":
                continue
            values["right"].append(state == true_state)
            if all(truth.get((cell[0] + x, cell[1] + y), ["cut"])[0] == true_state for x, y in SIDES):
                values["right, inside"].append(state == true_state)
            values[true_state].append(state == true_state)
            if true_bottom_m is not None:
                values["has heights"].append(np.isfinite(bottom_m))
                if np.isfinite(bottom_m):
                    values["grain bottom"].append(1000 * abs(bottom_m - true_bottom_m))
                    values["grain top"].append(1000 * abs(top_m - true_top_m))
                    values["too high"].append(1000 * (bottom_m - true_bottom_m))
            if cell in before and cell in found:
                values["changed"].append(state != before[cell][0])
                if np.isfinite(step_m := abs(bottom_m - before[cell][1])):
                    values["step"].append(1000 * step_m)
        self._before, self._scene = {cell: each[:2] for cell, each in found.items()}, record["scene"]

    def figures(self) -> dict[str, float | None]:
        values = self.values
        return {
            "cells rightly called": figure(values["right"]),
            "the same, with cells seen only under their grain": figure(values["right, glimpsed too"]),
            "the same, away from borders between states": figure(values["right, inside"]),
            **{f"{state} cells rightly called": figure(values[state]) for state in ("standing", "lodged", "cut")},
            "cells with grain that get its heights": figure(values["has heights"]),
            "grain bottom error, median mm": figure(values["grain bottom"], 50),
            "grain bottom error, 95% mm": figure(values["grain bottom"], 95),
            "grain bottom too high, 95% mm": figure(values["too high"], 95),
            "grain top error, median mm": figure(values["grain top"], 50),
            "grain bottom change a frame, 95% mm": figure(values["step"], 95),
            "cells that change state in a frame": figure(values["changed"]),
        }
