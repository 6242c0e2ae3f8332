"""What a run saw in all."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.report.canopy_profile import CanopyProfile
from rgbd_perception.report.ripeness_strip import RipenessStrip
from rgbd_perception.results import FRUIT_STATES, MATURITIES, RICE_CLASSES, FruitMap, Result, Tomatoes

SLOWEST_KEPT = 5
LEAST_SIGHTINGS = 8
"""Without depth, a track that lasts for fewer frames is more often a mistake than a fruit."""
DENSITY_G_M3 = 1e6
"""That of water. Tomatoes are within a few percent of it, which is less than the error of a diameter cubed."""
SEEN, UNSEEN, GONE = (FRUIT_STATES.index(state) for state in ("seen", "unseen", "gone"))


def grams(fruit: FruitMap) -> np.ndarray:
    return DENSITY_G_M3 * np.pi / 6 * fruit.diameters_m**3


def maturities(fruit: FruitMap) -> np.ndarray:
    """Indices into MATURITIES."""
    return fruit.classes // 2


class _Sighting(NamedTuple):
    """The last one of a fruit that no map holds."""

    diameter_m: float
    ripeness: float
    tomato_class: int
    score: float
    frame: int
    times: int


class Census:
    """Fruit are counted by the tracker's map. Photos have no tracker and videos no positions, so boxes count there."""

    def __init__(self) -> None:
        self.frames = 0
        self.fruit_map: FruitMap | None = None
        """Set at the end of a tracked run."""
        self.slowest: list[tuple[float, str]] = []
        """Milliseconds, and the frame's name."""
        self.reasons: Counter[str] = Counter()
        """How many sightings of fruit were not offered, by reason."""
        self.strip, self.canopy = RipenessStrip(), CanopyProfile()
        self._cover = np.zeros(len(RICE_CLASSES))
        self._unmapped: dict[str, _Sighting] = {}
        self._tracked = False
        self._fault_counts: Counter[str] = Counter()
        self._fault_examples: dict[str, str] = {}

    def add(self, frame: RgbdFrame, result: Result) -> None:
        self.frames += 1
        if result.tomatoes:
            self._add_fruit(result.tomatoes)
            self.strip.add(frame.color, result.tomatoes)
        if result.rice_mask is not None:
            sample = result.rice_mask[::4, ::4].ravel()
            self._cover += np.bincount(sample, minlength=len(RICE_CLASSES)) / sample.size
        if result.canopy is not None:
            self.canopy.add(frame, result.canopy)
        is_plain_image = frame.depth_m is None and frame.camera is None and not frame.fault
        if not is_plain_image and (fault := frame.blindness or result.fault):
            kind = re.sub(r"[-+]?[\d.]+", "", fault)  # One fault's figures differ from frame to frame.
            self._fault_counts[kind] += 1
            self._fault_examples.setdefault(kind, fault)
        self.slowest = heapq.nlargest(SLOWEST_KEPT, [*self.slowest, (result.stage_ms["total"], frame.name)])

    def _add_fruit(self, tomatoes: Tomatoes) -> None:
        self._tracked = bool(tomatoes.ids[0])
        self.reasons.update(reason for reason in tomatoes.why_not.tolist() if reason and self._tracked)
        columns = tomatoes.diameters_m, tomatoes.ripeness, tomatoes.classes, tomatoes.scores
        for name, *values in zip(tomatoes.ids.tolist(), *(column.tolist() for column in columns), strict=True):
            key = name or str(len(self._unmapped))
            times = self._unmapped[key].times if key in self._unmapped else 0
            self._unmapped[key] = _Sighting._make([*values, self.frames, times + 1])

    @property
    def fruit(self) -> FruitMap:
        """Every fruit of the run, gone ones included. Only those of a map have positions."""
        if self.fruit_map:
            return self.fruit_map
        least = min(LEAST_SIGHTINGS, (self.frames + 1) // 2) if self._tracked else 1
        lasting = {name: sighting for name, sighting in self._unmapped.items() if sighting.times >= least}
        count = len(lasting)
        diameters_m, ripeness, classes, scores, last_frames, _ = np.reshape(
            list(lasting.values()), (count, len(_Sighting._fields))
        ).T
        return FruitMap(
            ids=np.array(list(lasting), str),
            positions_m=np.full((count, 3), np.nan),
            covariances_m2=np.full((count, 3, 3), np.nan),
            diameters_m=diameters_m,
            ripeness=ripeness,
            classes=classes.astype(int),
            scores=scores,
            states=np.where(last_frames == self.frames, SEEN, UNSEEN),
        )

    @property
    def hanging(self) -> FruitMap:
        fruit = self.fruit
        return FruitMap(*(getattr(fruit, column.name)[fruit.states != GONE] for column in fields(fruit)))

    @property
    def cover(self) -> dict[str, float]:
        """The mean share of the image, by rice class. Empty if nothing looked for rice."""
        return dict(zip(RICE_CLASSES, self._cover / self.frames, strict=True)) if self._cover.any() else {}

    @property
    def faults(self) -> list[str]:
        """A sentence for each cause that kept frames from giving 3D results or pick targets, the commonest first."""
        return [
            f"in {count} of {self.frames} frames, {self._fault_examples[kind]}"
            for kind, count in self._fault_counts.most_common()
        ]

    def __str__(self) -> str:
        fruit = self.fruit
        counts = np.bincount(maturities(fruit)[fruit.states != GONE], minlength=len(MATURITIES))
        parts = [f"{count} {name}" for count, name in zip(counts, MATURITIES, strict=True)]
        if gone := len(fruit) - counts.sum():
            parts.append(f"{gone} gone")
        return f"{self.frames} frame{'s' * (self.frames != 1)}" + (f"; tomatoes: {', '.join(parts)}" if fruit else "")
