"""Pictures of a run's own fruit at each step of ripeness, from which a grower chooses `min_ripeness`."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_perception.results import Tomatoes

STEPS = 24
PICTURE_PX = 96
PICTURE_SPAN = 1.25
"""A picture's side, in sides of the fruit's box."""


class Example(NamedTuple):
    ripeness: float
    clearness: float
    id: str
    picture: np.ndarray


class RipenessStrip:
    """Keeps the clearest fruit of each step, so its memory does not grow with the run. A tracked fruit shows once."""

    def __init__(self) -> None:
        self._by_step: dict[int, Example] = {}

    @property
    def examples(self) -> list[Example]:
        """Greenest first."""
        return [self._by_step[step] for step in sorted(self._by_step)]

    def add(self, color: np.ndarray, tomatoes: Tomatoes) -> None:
        corners = tomatoes.boxes_xyxy.reshape(-1, 2, 2)
        sides_px = np.ptp(corners, axis=1)
        clearness = sides_px.min(axis=1).clip(max=PICTURE_PX) * tomatoes.scores * (1 - tomatoes.occluded_probs / 2)
        for row in np.flatnonzero(np.isfinite(tomatoes.ripeness) & (sides_px.min(axis=1) >= 1)):
            ripeness, name = float(tomatoes.ripeness[row]), str(tomatoes.ids[row])
            step = min(int(ripeness * STEPS), STEPS - 1)
            rivals = [held for held, kept in self._by_step.items() if held == step or (name and kept.id == name)]
            if all(clearness[row] > self._by_step[held].clearness for held in rivals):
                for held in rivals:
                    del self._by_step[held]
                picture = _picture(color, corners[row].mean(axis=0), sides_px[row].max())
                self._by_step[step] = Example(ripeness, clearness[row], name, picture)


def _picture(color: np.ndarray, centre_px: np.ndarray, box_side_px: float) -> np.ndarray:
    side_px = round(PICTURE_SPAN * box_side_px)
    square = cv2.getRectSubPix(color, (side_px, side_px), centre_px.tolist())
    return cv2.resize(square, (PICTURE_PX, PICTURE_PX), interpolation=cv2.INTER_AREA)
