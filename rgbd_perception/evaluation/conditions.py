"""Harder forms of a data set, to evaluate on. Each is the same on every run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rgbd_perception.datasets.augmentation import compositing
from rgbd_perception.datasets.augmentation.augment import with_holes
from rgbd_perception.datasets.augmentation.light import LIGHTS
from rgbd_perception.datasets.augmentation.occluders import with_foliage
from rgbd_perception.datasets.samples import Sample, mosaic

FRAME, CELL = (960, 540), (240, 270)
LEAST_FRUIT_PX = 16


@dataclass(frozen=True)
class Conditions:
    add: Literal["depth", "foliage", "glare"] | None = None
    tiled: bool = False
    missing_depth: float = 0.0
    light: str | None = None
    """One of `light.LIGHTS`."""

    def apply(self, samples: Iterator[Sample]) -> Iterator[Sample]:
        changed = (self._changed(np.random.default_rng([77, index]), sample) for index, sample in enumerate(samples))
        return _tiled(changed) if self.tiled else changed

    def _changed(self, rng: np.random.Generator, sample: Sample) -> Sample:
        if self.add == "depth":
            sample = compositing.with_depth(rng, sample)
        elif self.add == "glare":
            sample = compositing.with_glare(rng, sample, share=0.8)
        elif self.add == "foliage" and sample.fruit is not None:
            # Only fruit that showed whole before are asked about, so that "occluded" is always the added leaf's doing.
            whole = sample.fruit.occluded == 0
            sample = with_foliage(rng, sample, share=0.8)
            assert sample.fruit is not None
            sample = replace(
                sample, fruit=replace(sample.fruit, occluded=np.where(whole, sample.fruit.occluded, np.nan))
            )
        if self.light:
            sample = replace(
                sample, frame=replace(sample.frame, color=LIGHTS[self.light].apply(rng, sample.frame.color))
            )
        if self.missing_depth and (depth_m := sample.frame.depth_m) is not None:
            sample = replace(sample, frame=replace(sample.frame, depth_m=with_holes(rng, depth_m, self.missing_depth)))
        return sample


def _tiled(samples: Iterator[Sample]) -> Iterator[Sample]:
    """Eight photos to a frame, which makes close-ups about as small as a Kinect sees fruit."""
    corners = list(itertools.product(range(0, FRAME[0], CELL[0]), range(0, FRAME[1], CELL[1])))
    while pieces := [
        (*corner, sample.shrunk(min(np.divide(CELL, sample.frame.size))))
        for corner, sample in zip(corners, samples, strict=False)
    ]:
        frame = mosaic(pieces, FRAME)
        if fruit := frame.fruit:
            tiny = (fruit.boxes_xyxy[:, 2:] - fruit.boxes_xyxy[:, :2]).prod(axis=1) < LEAST_FRUIT_PX**2
            frame = replace(frame, fruit=replace(fruit, ignored=fruit.ignored | tiny))
        yield frame
