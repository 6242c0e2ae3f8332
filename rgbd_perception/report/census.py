"""What a run saw in all. A tracked fruit counts once, also if it is lost for a while and found again in its place."""

from __future__ import annotations

import heapq
from collections import Counter
from dataclasses import dataclass

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import MATURITIES, RICE_CLASSES, Result, Tomatoes

SLOWEST_KEPT = 5
LEAST_SIGHTINGS = 8
"""A track that lasts for fewer frames is more often a mistake than a fruit."""
SAME_PLACE = 0.7
"""In diameters. Two fruit cannot hang this close."""
RECENT_FRUIT = 2000


@dataclass
class Fruit:
    maturity: int = 0
    diameter_m: float = np.nan
    place_m: np.ndarray | None = None
    """In the frame of the first results, with the camera's travel since then taken out."""
    sightings: int = 0


class Census:
    def __init__(self) -> None:
        self.frames = 0
        self.slowest: list[tuple[float, str]] = []
        """Milliseconds, and the frame's name."""
        self._cover = np.zeros(len(RICE_CLASSES))
        self._fruit: dict[object, Fruit] = {}
        self._placed: list[Fruit] = []
        self._travel_m = np.zeros(3)
        self._tracked = False

    def add(self, frame: RgbdFrame, result: Result) -> None:
        self.frames += 1
        if result.tomatoes is not None and len(result.tomatoes):
            self._add_fruit(result.tomatoes)
        if result.rice_mask is not None:
            sample = result.rice_mask[::4, ::4].ravel()
            self._cover += np.bincount(sample, minlength=len(RICE_CLASSES)) / sample.size
        self.slowest = heapq.nlargest(SLOWEST_KEPT, [*self.slowest, (result.stage_ms["total"], frame.name)])

    def _add_fruit(self, tomatoes: Tomatoes) -> None:
        self._tracked = bool(tomatoes.ids[0])
        keys = tomatoes.ids.tolist() if self._tracked else [(self.frames, row) for row in range(len(tomatoes))]
        seen = [self._fruit.setdefault(key, Fruit()) for key in keys]
        if self._tracked:
            self._place(keys, seen, tomatoes)
        for fruit, maturity, diameter_m in zip(
            seen, tomatoes.maturities.tolist(), tomatoes.diameters_m.tolist(), strict=True
        ):
            fruit.maturity, fruit.sightings = maturity, fruit.sightings + 1
            fruit.diameter_m = fruit.diameter_m if np.isnan(diameter_m) else diameter_m

    def _place(self, keys: list[object], seen: list[Fruit], tomatoes: Tomatoes) -> None:
        """Fruit hang still, so those that have a place tell how far the camera has come."""
        rows = np.flatnonzero(tomatoes.steady).tolist()
        if known := [row for row in rows if seen[row].place_m is not None]:
            self._travel_m = np.median(
                np.array([seen[row].place_m for row in known]) - tomatoes.positions_m[known], axis=0
            )
        for row in sorted(set(rows) - set(known)):
            place_m, recent = tomatoes.positions_m[row] + self._travel_m, self._placed[-RECENT_FRUIT:]
            gaps_m = np.linalg.norm(np.reshape([fruit.place_m for fruit in recent], (-1, 3)) - place_m, axis=1)
            if recent and gaps_m.min() < SAME_PLACE * tomatoes.diameters_m[row]:
                seen[row] = self._fruit[keys[row]] = recent[gaps_m.argmin()]
            else:
                seen[row].place_m = place_m
                self._placed.append(seen[row])

    @property
    def fruit(self) -> list[Fruit]:
        least = min(LEAST_SIGHTINGS, (self.frames + 1) // 2) if self._tracked else 1
        return list({id(fruit): fruit for fruit in self._fruit.values() if fruit.sightings >= least}.values())

    @property
    def cover(self) -> dict[str, float]:
        """The mean share of the image, by rice class. Empty if nothing looked for rice."""
        return dict(zip(RICE_CLASSES, self._cover / self.frames, strict=True)) if self._cover.any() else {}

    def __str__(self) -> str:
        counts = Counter(fruit.maturity for fruit in self.fruit)
        fruit = ", ".join(f"{counts[index]} {name}" for index, name in enumerate(MATURITIES))
        return f"{self.frames} frame{'s' * (self.frames != 1)}" + (f"; tomatoes: {fruit}" if counts else "")
